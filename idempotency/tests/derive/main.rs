//! The derives and the canonical encoding, as a user's crate sees them.

mod keys;
mod shapes;
mod support;
mod vectors;
