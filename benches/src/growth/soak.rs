//! A steady stream of new keys with a short retention, on three stores at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use idempotency::{Idempotency, Mediator, MemoryStore, Store};
use idempotency_stores::RedisStore;
use tokio::time::{MissedTickBehavior, interval};

use super::{PATIENCE, Table, resident_bytes};
use crate::charge::Payments;
use crate::measure::fill;
use crate::redis::Bare;
use crate::report::{self, median, verdict, whole};
use crate::server;

const TICK: Duration = Duration::from_millis(20);
const READINGS_A_QUARTER: u32 = 25;
const FLAT: f64 = 1.1;

const GAUGES: [&str; 5] = [
    "This process, resident KiB",
    "Memory store, records",
    "Redis, used KiB",
    "PostgreSQL, rows",
    "PostgreSQL, KiB with indexes",
];

/// Runs for `length`, and prints each gauge's median in each quarter of it.
pub async fn report(length: Duration) -> Result<()> {
    eprintln!("Soaking for {length:?}");
    let retention = Duration::from_secs(2).min(length / 10);
    let (memory, table) = (MemoryStore::new(), Table::create("soak").await?);
    let url = server("redis")?;
    let (redis, redis_store) = (Bare::connect(&url).await?, RedisStore::connect(&url).await?);

    let on_postgres = engine(table.store.clone(), retention)?;
    let purger = on_postgres.purger().interval(retention / 10);
    tokio::spawn(purger.run_until(tokio::time::sleep(length)));

    let watch = async {
        let (mut ticks, mut readings) = (interval(length / (4 * READINGS_A_QUARTER)), Vec::new());
        for _ in 0..4 * READINGS_A_QUARTER {
            ticks.tick().await;
            let (rows, bytes) = table.size().await?;
            let [process, redis, bytes] =
                [resident_bytes()?, redis.info("used_memory").await?, bytes].map(|n| n / 1024.0);
            readings.push([process, memory.len() as f64, redis, rows, bytes]);
        }
        Ok(readings)
    };
    let (readings, in_memory, in_redis, in_postgres) = tokio::try_join!(
        watch,
        stream(engine(memory.clone(), retention)?, 400, length),
        stream(engine(redis_store, retention)?, 40, length),
        stream(on_postgres, 20, length),
    )?;

    let rows = GAUGES.iter().enumerate().map(|(gauge, name)| {
        let mut quarters = readings.chunks(READINGS_A_QUARTER as usize);
        let [a, b, c, d] = std::array::from_fn(|_| {
            median(quarters.next().into_iter().flatten().map(|reading| reading[gauge]))
        });
        let result = format!("{:.2}×, {}", d / b, verdict(d <= FLAT * b));
        [(*name).to_owned(), whole(a), whole(b), whole(c), whole(d), result]
    });
    let last = format!("Last over second, at most {FLAT}×");
    let columns = ["Median of", "First quarter", "Second", "Third", "Last", &last];
    report::table(&format!("Soak of {length:?}, with a retention of {retention:?}"), columns, rows);
    println!(
        "\nIt sent {in_memory} keys to memory, {in_redis} to Redis and {in_postgres} to PostgreSQL."
    );
    Ok(())
}

fn engine(store: impl Store, retention: Duration) -> Result<Idempotency> {
    Ok(Idempotency::builder(store).retention(retention).store_timeout(PATIENCE).build()?)
}

/// The pace is fixed, since what a store holds follows its rate.
async fn stream(engine: Idempotency, each_tick: u64, length: Duration) -> Result<String> {
    let mediator = Arc::new(Mediator::new(Payments, engine));
    let (mut ticks, started, mut sent) = (interval(TICK), Instant::now(), 0);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    while started.elapsed() < length {
        ticks.tick().await;
        fill(&mediator, 20, each_tick).await?;
        sent += each_tick;
    }
    Ok(whole(sent as f64))
}
