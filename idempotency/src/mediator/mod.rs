//! Sends a request through a chain of behaviors to its handler.

mod kind;

pub use kind::{Guarded, Kind, Plain};
