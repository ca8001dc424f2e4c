//! A connection passes from one call to the next, and the application still gets its turn.

use std::cell::Cell;
use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join_all, try_join_all};
use idempotency::Store;
use idempotency_sqlx::{Database, SqlxStore};
use sqlx::pool::PoolOptions;
use tokio::time::timeout;

use crate::support::{claim, empty_database, engine, on_every_database, operation};

on_every_database!(
    calls_in_a_row_mostly_skip_the_pool,
    a_kept_connection_goes_back_by_itself,
    the_only_connection_is_not_kept_from_the_application,
    the_application_gets_a_turn_on_a_pool_that_the_store_keeps_busy,
    no_call_starves_while_the_application_holds_most_of_the_pool,
    a_handlers_connection_has_been_through_the_pools_hooks,
);

/// Only a call that is stuck takes this long.
const STUCK: Duration = Duration::from_secs(30);

/// A store, and how often its pool has had a connection back.
async fn store_on<DB: Database>(server: &str, connections: u32) -> (SqlxStore<DB>, Arc<AtomicU32>) {
    let url = empty_database(server).await;
    SqlxStore::<DB>::connect(&url).await.unwrap();
    let returns = Arc::new(AtomicU32::new(0));
    let counted = Arc::clone(&returns);
    let pool = PoolOptions::<DB>::new().max_connections(connections).after_release(move |_, _| {
        counted.fetch_add(1, Relaxed);
        Box::pin(async { Ok(true) })
    });
    (SqlxStore::new(pool.connect(&url).await.unwrap()), returns)
}

async fn read_times(store: &impl Store, times: u32) {
    let claim = claim("absent");
    for _ in 0..times {
        assert_eq!(store.get(claim.key.id()).await.unwrap(), None);
    }
}

async fn calls_in_a_row_mostly_skip_the_pool<DB: Database>(server: &str) {
    let (store, returns) = store_on::<DB>(server, 10).await;

    read_times(&store, 160).await;

    // sqlx takes a connection back in a task of its own, which may not have run yet.
    let _all = try_join_all((0..10).map(|_| store.pool().acquire())).await.unwrap();
    let returns = returns.load(Relaxed);
    assert!((10..80).contains(&returns), "the pool had {returns} connections back");
}

async fn a_kept_connection_goes_back_by_itself<DB: Database>(server: &str) {
    let (store, _) = store_on::<DB>(server, 2).await;

    read_times(&store, 1).await;

    let both = async { tokio::try_join!(store.pool().acquire(), store.pool().acquire()) };
    timeout(STUCK, both).await.unwrap().unwrap();
}

async fn the_only_connection_is_not_kept_from_the_application<DB: Database>(server: &str) {
    let (store, returns) = store_on::<DB>(server, 1).await;

    read_times(&store, 20).await;

    let _last = store.pool().acquire().await.unwrap();
    assert_eq!(returns.load(Relaxed), 20);
}

async fn the_application_gets_a_turn_on_a_pool_that_the_store_keeps_busy<DB: Database>(
    server: &str,
) {
    let (store, _) = store_on::<DB>(server, 1).await;
    let is_done = AtomicBool::new(false);
    let readers = join_all((0..8).map(async |_| {
        while !is_done.load(Relaxed) {
            read_times(&store, 1).await;
        }
    }));
    let application = async {
        for _ in 0..5 {
            store.pool().acquire().await.unwrap();
        }
        is_done.store(true, Relaxed);
    };

    timeout(STUCK, async { tokio::join!(readers, application) }).await.unwrap();
}

async fn no_call_starves_while_the_application_holds_most_of_the_pool<DB: Database>(server: &str) {
    let (store, _) = store_on::<DB>(server, 4).await;
    let _held = try_join_all((0..3).map(|_| store.pool().acquire())).await.unwrap();
    let answered = AtomicU32::new(0);

    let places = join_all((0..60).map(async |_| {
        read_times(&store, 1).await;
        answered.fetch_add(1, Relaxed)
    }))
    .await;

    // The first four wait at the pool, where at most one round of 16 calls may pass them.
    assert!(places[..4].iter().all(|&place| place < 4 + 16), "{places:?}");
}

async fn a_handlers_connection_has_been_through_the_pools_hooks<DB: Database>(server: &str) {
    tokio::task_local!(static PREPARED: Cell<u32>);
    let url = empty_database(server).await;
    SqlxStore::<DB>::connect(&url).await.unwrap();
    let note = || _ = PREPARED.try_with(|times| times.set(times.get() + 1));
    let pool = PoolOptions::<DB>::new()
        .after_connect(move |_, _| Box::pin(ready(Ok(())).inspect(move |_| note())))
        .before_acquire(move |_, _| Box::pin(ready(Ok(true)).inspect(move |_| note())));
    let store = SqlxStore::new(pool.connect(&url).await.unwrap());

    let handler = async |cx| {
        let begin = async { store.transaction(&cx).await.map(|_| PREPARED.with(Cell::get)) };
        PREPARED.scope(Cell::new(0), begin).await
    };
    let times = engine(store.clone()).run(operation("key"), handler).await.unwrap().value;

    assert_eq!(times, 1);
}
