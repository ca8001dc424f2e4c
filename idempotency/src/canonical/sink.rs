//! Where encoded bytes go: into SHA-256, or into memory to be sorted or looked at.

use super::cbor::{Head, MAX_HEAD};
use super::hasher::{BLOCK, Hasher, MIN_PADDING};
use crate::IdempotencyError;

/// Most writes are a few bytes long. Gathering them makes each an inlined store, not a call.
const BUFFER: usize = 4 * BLOCK;

pub(super) struct Sink {
    buffer: [u8; BUFFER],
    buffered: usize,
    target: Target,
    /// The first failure. It is kept here so that no implementation can swallow it.
    error: Option<IdempotencyError>,
}

struct Target {
    hasher: Hasher,
    /// Takes the bytes instead of the hasher, when present.
    collected: Option<Vec<u8>>,
}

impl Target {
    fn take(&mut self, blocks: &[[u8; BLOCK]]) {
        match &mut self.collected {
            Some(collected) => collected.extend_from_slice(blocks.as_flattened()),
            None => self.hasher.update(blocks),
        }
    }
}

impl Sink {
    #[inline]
    pub(super) fn hashing() -> Self {
        Self::new(None)
    }

    pub(super) fn collecting() -> Self {
        Self::new(Some(Vec::new()))
    }

    #[inline]
    fn new(collected: Option<Vec<u8>>) -> Self {
        let target = Target { hasher: Hasher::NEW, collected };
        Self { buffer: [0; BUFFER], buffered: 0, target, error: None }
    }

    #[inline(always)]
    pub(super) fn head(&mut self, head: Head) {
        if self.buffered > BUFFER - MAX_HEAD {
            self.drain();
        }
        let start = self.buffered;
        self.buffered = start + head.write(&mut self.buffer[start..start + MAX_HEAD]);
    }

    #[inline(always)]
    pub(super) fn raw(&mut self, bytes: &[u8]) {
        let end = self.buffered + bytes.len();
        match self.buffer.get_mut(self.buffered..end) {
            Some(room) => {
                room.copy_from_slice(bytes);
                self.buffered = end;
            }
            None => self.overflow(bytes),
        }
    }

    /// Passes on the whole blocks in the buffer.
    #[inline(never)]
    fn drain(&mut self) {
        let (blocks, tail) = self.buffer[..self.buffered].as_chunks();
        self.target.take(blocks);
        let tail = self.buffered - tail.len()..self.buffered;
        self.buffered = tail.len();
        self.buffer.copy_within(tail, 0);
    }

    /// Fills the buffer and passes it on. The whole blocks of a long value are never copied.
    #[inline(never)]
    fn overflow(&mut self, bytes: &[u8]) {
        let (fitting, rest) = bytes.split_at(BUFFER - self.buffered);
        let (blocks, tail) = rest.as_chunks();
        self.buffer[self.buffered..].copy_from_slice(fitting);
        self.target.take(self.buffer.as_chunks().0);
        self.target.take(blocks);
        self.buffer[..tail.len()].copy_from_slice(tail);
        self.buffered = tail.len();
    }

    #[cold]
    pub(super) fn fail(&mut self, error: IdempotencyError) {
        self.error.get_or_insert(error);
    }

    #[inline]
    pub(super) fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    /// How many bytes a collecting sink has taken.
    #[inline]
    pub(super) fn position(&self) -> usize {
        self.target.collected.as_ref().map_or(0, Vec::len) + self.buffered
    }

    /// Ends a hashing sink. It takes a reference because moving the buffer shows in the time.
    #[inline]
    pub(super) fn digest(&mut self) -> Result<[u8; 32], IdempotencyError> {
        self.error.clone().map_or(Ok(()), Err)?;
        if self.buffered > BUFFER - MIN_PADDING {
            self.drain();
        }
        Ok(self.target.hasher.finish(&mut self.buffer, self.buffered))
    }

    /// Ends a collecting sink.
    pub(super) fn bytes(self) -> Result<Vec<u8>, IdempotencyError> {
        self.error.map_or(Ok(()), Err)?;
        let mut bytes = self.target.collected.unwrap_or_default();
        bytes.extend_from_slice(&self.buffer[..self.buffered]);
        Ok(bytes)
    }
}
