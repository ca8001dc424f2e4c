//! The SQL stores against real servers. Their transactions are tested in the `tests` crate.

mod coalescing;
mod conformance;
mod connecting;
mod load;
mod migrations;
mod mysql;
mod postgres;
mod sqlite;
mod support;
