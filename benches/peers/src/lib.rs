//! Other crates, each at its best on the same work, and the rows that compare with them.

pub mod idempotent;
pub mod kit;
pub mod medi;
pub mod rows;
