//! Tests of the public API.

mod memory_store;
