//! The benchmark's workloads, baselines and reports. `benches/run` is the way in.
//!
//! The programs are in `benches/peers`, with the rows that need another crate.

pub mod charge;
pub mod contender;
pub mod fingerprint;
pub mod growth;
pub mod http;
pub mod measure;
pub mod redis;
pub mod report;
pub mod round_trips;
pub mod scratch;
pub mod sql;
pub mod unguarded;

use anyhow::{Context, Result};

/// The URL of the server that `benches/run` started under `name`.
pub fn server(name: &str) -> Result<String> {
    let variable = format!("IDEMPOTENCY_BENCH_{}_URL", name.to_uppercase());
    std::env::var(&variable).with_context(|| format!("{variable} is not set; use benches/run"))
}
