//! SHA-256 over a buffer that the caller owns.
//!
//! `sha2::Sha256` would copy a short request into a second buffer and hash it a block at a time,
//! which is too slow for a command of a few fields. This pads in place and calls the same
//! compression function once.

use sha2::block_api::compress256;

pub(super) const BLOCK: usize = 64;

/// A one bit, in a byte of its own, and the message's length.
pub(super) const MIN_PADDING: usize = 9;

pub(super) struct Hasher {
    state: [u32; 8],
    hashed: u64,
}

impl Hasher {
    /// The initial value in FIPS 180-4, section 5.3.3.
    pub(super) const NEW: Self = Self {
        state: [
            0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab,
            0x5be0cd19,
        ],
        hashed: 0,
    };

    #[inline]
    pub(super) fn update(&mut self, blocks: &[[u8; BLOCK]]) {
        if !blocks.is_empty() {
            self.hashed += size_of_val(blocks) as u64;
            compress256(&mut self.state, blocks);
        }
    }

    /// Takes the first `len` bytes of `buffer` as the end of the message, and pads them there.
    #[inline]
    pub(super) fn finish(&mut self, buffer: &mut [u8], len: usize) -> [u8; 32] {
        let bits = ((self.hashed + len as u64) * 8).to_be_bytes();
        let padded = (len + MIN_PADDING).next_multiple_of(BLOCK);
        buffer[len] = 0x80;
        buffer[len + 1..padded].fill(0);
        buffer[padded - bits.len()..padded].copy_from_slice(&bits);
        self.update(buffer[..padded].as_chunks().0);

        let mut digest = [0; 32];
        for (bytes, word) in digest.as_chunks_mut().0.iter_mut().zip(self.state) {
            *bytes = word.to_be_bytes();
        }
        digest
    }
}
