//! The SQL stores against real servers. Their transactions are tested in the `tests` crate.

mod additions;
mod coalescing;
mod conformance;
mod connecting;
mod connections;
mod draining;
mod load;
mod migrations;
mod mysql;
mod open_index;
mod postgres;
mod purging;
#[allow(dead_code, unreachable_pub, reason = "other crates use the rest")]
#[path = "../../../../tests/src/server.rs"]
mod server;
mod sqlite;
mod support;
mod work;
#[path = "../../../../tests/src/writes.rs"]
mod writes;
