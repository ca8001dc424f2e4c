//! The derives of the `idempotency` crate, which re-exports and documents them.
