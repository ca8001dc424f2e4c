//! The rows against other crates.

use std::sync::Arc;

use anyhow::Result;
use idempotency_benches::contender::{ours, ours_in_memory};
use idempotency_benches::measure::{Bench, Load, Mode, Side, runtime};
use idempotency_benches::redis::Bare;
use idempotency_benches::report::Target;
use idempotency_benches::{http, server, unguarded};

use crate::kit::Kit;
use crate::{idempotent, medi};

/// An unguarded send.
pub fn mediator(bench: &mut Bench) -> Result<()> {
    let rival = ("`medi-rs`", Side::calling(medi::send()), Target::Time(2.0));
    bench.compare("Unguarded send, three behaviors", Side::calling(unguarded::send()), vec![rival])
}

/// A guarded send on each crate's memory store.
pub fn memory(bench: &mut Bench) -> Result<()> {
    for load in Load::each(&[1, 64]) {
        let least = if load.mode == Mode::Fresh { 3.0 } else { 2.0 };
        let rivals = vec![
            ("`idempotent`", Side::in_process(load, idempotent::in_memory), Target::Rate(least)),
            ("`idempotency-kit`", Side::in_process(load, Kit::default), Target::None),
        ];
        bench.compare(
            &format!("Memory, {load}"),
            Side::in_process(load, ours_in_memory),
            rivals,
        )?;
    }
    Ok(())
}

/// The time that each crate's layer adds to a router.
pub fn layer(bench: &mut Bench) -> Result<()> {
    for load in Load::each(&[1]) {
        bench.compare_beyond(
            Some(Side::in_process(Load::fresh(1), http::bare)),
            &format!("HTTP layer's added time, {}", load.mode),
            Side::in_process(load, http::ours),
            vec![("`idempotent`", Side::in_process(load, idempotent::layer), Target::Time(0.5))],
        )?;
    }
    Ok(())
}

/// A guarded send on Redis.
pub fn redis(bench: &mut Bench) -> Result<()> {
    let (url, load) = (server("redis")?, Load::fresh(64));
    let ours = Arc::new(ours(runtime().block_on(idempotency_stores::RedisStore::connect(&url))?));
    let theirs = Arc::new(runtime().block_on(idempotent::on_redis(&url))?);
    let bare = Arc::new(runtime().block_on(Bare::connect(&url))?);
    let rivals = vec![
        ("`idempotent`", Side::on_server(load, &theirs), Target::Rate(1.2)),
        ("two bare `SET`s", Side::on_server(load, &bare), Target::Rate(0.5)),
    ];
    bench.compare(&format!("Redis, {load}"), Side::on_server(load, &ours), rivals)
}
