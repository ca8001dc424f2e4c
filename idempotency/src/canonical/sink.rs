//! Where encoded bytes go: into SHA-256, or into memory to be sorted or looked at.

use std::convert::Infallible;
use std::mem;

use cbor4ii::core::enc::{Encode, Write};
use cbor4ii::core::types::{Array, Map};
use sha2::{Digest, Sha256};

use crate::IdempotencyError;

/// Most writes are a few bytes long. Gathering them makes each an inlined store, not a call.
const BUFFER: usize = 128;

pub(super) struct Sink {
    buffer: [u8; BUFFER],
    buffered: usize,
    hasher: Sha256,
    /// Takes the bytes instead of the hasher, when present.
    collected: Option<Vec<u8>>,
    /// The first failure. It is kept here so that no implementation can swallow it.
    error: Option<IdempotencyError>,
}

impl Sink {
    #[inline]
    pub(super) fn hashing() -> Self {
        Self {
            buffer: [0; BUFFER],
            buffered: 0,
            hasher: Sha256::new(),
            collected: None,
            error: None,
        }
    }

    pub(super) fn collecting() -> Self {
        Self { collected: Some(Vec::new()), ..Self::hashing() }
    }

    // These three drop a `Result` whose only error is the writer's, which is `Infallible`.

    #[inline]
    pub(super) fn item(&mut self, item: impl Encode) {
        let _ = item.encode(self);
    }

    #[inline]
    pub(super) fn array_head(&mut self, len: usize) {
        let _ = Array::bounded(len, self);
    }

    #[inline]
    pub(super) fn map_head(&mut self, len: usize) {
        let _ = Map::bounded(len, self);
    }

    #[inline]
    pub(super) fn raw(&mut self, bytes: &[u8]) {
        match self.buffer.get_mut(self.buffered..self.buffered + bytes.len()) {
            Some(room) => {
                room.copy_from_slice(bytes);
                self.buffered += bytes.len();
            }
            None => self.overflow(bytes),
        }
    }

    #[inline(never)]
    fn overflow(&mut self, bytes: &[u8]) {
        // Filling the buffer first hands the hasher whole blocks, which it need not copy.
        let (head, rest) = bytes.split_at(BUFFER - self.buffered);
        let (blocks, tail) = rest.split_at(rest.len() - rest.len() % BUFFER);
        self.buffer[self.buffered..].copy_from_slice(head);
        match &mut self.collected {
            Some(collected) => {
                collected.extend_from_slice(&self.buffer);
                collected.extend_from_slice(blocks);
            }
            None => {
                self.hasher.update(self.buffer.as_slice());
                self.hasher.update(blocks);
            }
        }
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
        self.collected.as_ref().map_or(0, Vec::len) + self.buffered
    }

    /// Ends a hashing sink. It takes a reference because moving the buffer shows in the time.
    pub(super) fn digest(&mut self) -> Result<[u8; 32], IdempotencyError> {
        self.error.take().map_or(Ok(()), Err)?;
        self.hasher.update(&self.buffer[..self.buffered]);
        Ok(self.hasher.finalize_reset().into())
    }

    /// Ends a collecting sink.
    pub(super) fn bytes(&mut self) -> Result<Vec<u8>, IdempotencyError> {
        self.error.take().map_or(Ok(()), Err)?;
        let mut bytes = self.collected.take().unwrap_or_default();
        bytes.extend_from_slice(&self.buffer[..mem::take(&mut self.buffered)]);
        Ok(bytes)
    }
}

impl Write for Sink {
    type Error = Infallible;

    #[inline]
    fn push(&mut self, bytes: &[u8]) -> Result<(), Infallible> {
        self.raw(bytes);
        Ok(())
    }
}
