//! Fingerprints, against the hash alone and against hashing JSON.

use std::hint::black_box;

use anyhow::Result;
use idempotency::IdempotentRequest;
use sha2::{Digest, Sha256};

use crate::charge::Charge;
use crate::measure::{Bench, Side};
use crate::report::Target;

/// Four fields that encode to 1,024 bytes, names included.
#[derive(IdempotentRequest)]
#[idempotency(scope = "payments.annotate")]
struct Annotate {
    #[idempotency(key)]
    key: u64,
    cents: u64,
    currency: &'static str,
    account: &'static str,
    memo: String,
}

/// Fingerprints a command of 1 KiB.
pub fn large_command() -> impl Fn() {
    let memo = "m".repeat(971);
    let command = Annotate { key: 1, cents: 9995, currency: "USD", account: "acct_1032d82e", memo };
    move || _ = black_box(black_box(&command).fingerprint().expect("it has a fingerprint"))
}

/// Hashes 1 KiB.
pub fn raw_hash() -> impl Fn() {
    let bytes = vec![b'm'; 1024];
    move || _ = black_box(Sha256::digest(black_box(&bytes)))
}

/// Fingerprints four small fields.
pub fn small_command() -> impl Fn() {
    let charge = Charge::new(1, 9895, 1);
    move || _ = black_box(black_box(&charge).fingerprint().expect("it has a fingerprint"))
}

/// Hashes the JSON of the same fields.
pub fn json_hash() -> impl Fn() {
    let terms = Charge::new(1, 9895, 1).terms();
    move || {
        black_box(Sha256::digest(serde_json::to_vec(black_box(&terms)).expect("it is JSON")));
    }
}

/// Adds the rows.
pub fn compare(bench: &mut Bench) -> Result<()> {
    let raw = ("SHA-256 of 1 KiB", Side::calling(raw_hash()), Target::Time(1.2));
    bench.compare("Fingerprint, 1 KiB command", Side::calling(large_command()), vec![raw])?;
    let json = ("`serde_json` and SHA-256", Side::calling(json_hash()), Target::Time(0.75));
    bench.compare("Fingerprint, four small fields", Side::calling(small_command()), vec![json])
}
