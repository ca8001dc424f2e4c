//! The derives and the canonical encoding, as a user's crate sees them.

mod by_hand;
mod foreign;
mod generics;
mod hygiene;
mod keys;
mod laws;
mod limits;
mod options;
mod shapes;
mod std_types;
mod support;
mod through_serde;
mod vectors;
