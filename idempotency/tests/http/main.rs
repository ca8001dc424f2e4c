//! The HTTP layer, on the memory store. The tests of `payments-api` add SQL and a second process.

mod callers;
mod failures;
mod fingerprints;
mod handlers;
mod json;
mod keys;
mod limits;
mod problems;
mod replays;
mod routes;
mod sockets;
mod stored_format;
mod support;
mod tower_contract;
