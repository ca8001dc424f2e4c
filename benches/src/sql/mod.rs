//! The SQL stores, against the protocol that teams write by hand.

mod baseline;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use idempotency::Store;
use idempotency_stores::{MySqlStore, PostgresStore, SqliteStore};
use sqlx::sqlite::{SqliteJournalMode, SqliteSynchronous};

pub(crate) use self::baseline::Baseline;
pub use self::transaction::compare as transactions;
pub(crate) use self::transaction::{Books, InCallers, InHandlers, Unguarded};
use crate::contender::{Contender, ours};
use crate::measure::{Bench, Load, Mode, Side, runtime};
use crate::report::Target;
use crate::server;

/// Adds the rows for PostgreSQL.
pub fn postgres(bench: &mut Bench) -> Result<()> {
    let store = runtime().block_on(PostgresStore::connect(&server("postgres")?))?;
    let baseline = runtime().block_on(Baseline::postgres(store.pool().clone()))?;
    let targets = [
        (Load::fresh(1), 0.9),
        (Load::fresh(64), 3.0),
        (Load { callers: 64, mode: Mode::Replay }, 4.0),
        (Load::fresh(256), 5.0),
    ];
    compare(bench, "PostgreSQL", store, baseline, targets)
}

/// Adds the rows for MySQL.
pub fn mysql(bench: &mut Bench) -> Result<()> {
    let store = runtime().block_on(MySqlStore::connect(&server("mysql")?))?;
    let baseline = runtime().block_on(Baseline::mysql(store.pool().clone()))?;
    compare(bench, "MySQL", store, baseline, Load::each(&[1, 64]).map(|load| (load, 0.9)))
}

/// Adds the rows for SQLite.
pub fn sqlite(bench: &mut Bench) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let url = format!("sqlite://{}/ours.db", folder.path().display());
    let store = runtime().block_on(SqliteStore::connect(&url))?;

    // The baseline does not retry, so it has a pool of its own that waits longer for the lock.
    let options = (*store.pool().connect_options())
        .clone()
        .filename(folder.path().join("baseline.db"))
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(Duration::from_secs(60));
    let pool = runtime().block_on(store.pool().options().clone().connect_with(options))?;
    let baseline = runtime().block_on(Baseline::sqlite(pool))?;
    compare(bench, "SQLite", store, baseline, Load::each(&[1, 64]).map(|load| (load, 0.9)))
}

fn compare(
    bench: &mut Bench,
    database: &str,
    store: impl Store,
    baseline: impl Contender,
    targets: impl IntoIterator<Item = (Load, f64)>,
) -> Result<()> {
    let (ours, baseline) = (Arc::new(ours(store)), Arc::new(baseline));
    for (load, least) in targets {
        let rival = ("hand-written SQL", Side::on_server(load, &baseline), Target::Rate(least));
        bench.compare(&format!("{database}, {load}"), Side::on_server(load, &ours), vec![rival])?;
    }
    Ok(())
}
