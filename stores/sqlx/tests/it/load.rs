//! Purging, small pools and outages, with requests in flight.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use idempotency::store::port::Answer;
use idempotency::store::{Query, Store};
use idempotency::{Idempotency, IdempotencyError, Origin};
use idempotency_sqlx::{Database, SqlxStore};
use sqlx::pool::PoolOptions;

use crate::support::{
    Sql, claim, empty_database, empty_store, engine, on_every_database, operation, send,
};

on_every_database!(
    two_purgers_clear_a_backlog_beside_live_traffic,
    fifty_keys_finish_on_a_pool_of_two_shared_with_their_handlers,
    claims_that_race_deletes_never_fail,
    a_sound_database_passes_the_check,
    a_table_without_its_primary_key_is_refused_until_that_is_accepted,
);

async fn two_purgers_clear_a_backlog_beside_live_traffic<DB: Database>(server: &str)
where
    SqlxStore<DB>: Sql,
{
    let store = empty_store::<DB>(server).await;
    let id = match server {
        "SQLITE" => "randomblob(32)",
        "POSTGRES" => "sha256(concat(a.n, b.n, c.n, d.n, e.n)::bytea)",
        _ => "UNHEX(LPAD(CONCAT(a.n, b.n, c.n, d.n, e.n), 64, '0'))",
    };
    send(&engine(store.clone()), "model").await.unwrap();
    store
        .sql(&format!(
            "CREATE TABLE digits (n INTEGER);
             INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
             INSERT INTO idempotency_records (id, scope, tenant, request_key, fingerprint, state, owner,
                 attempt, recovering, created_at, ends_at, retention, purge_after)
             SELECT {id}, scope, tenant, request_key, fingerprint, state, owner, 1, 0, 1, 1, 1, 2
             FROM idempotency_records, digits a, digits b, digits c, digits d, digits e"
        ))
        .await;
    let expired = "SELECT count(*) FROM idempotency_records WHERE purge_after = 2";
    assert_eq!(store.number(expired).await, 100_000);

    let engine = engine(store.clone());
    let (stop, stopped) = tokio::sync::watch::channel(());
    let purgers = [stopped.clone(), stopped].map(|mut stopped| {
        // An interval that never ends shows that one round goes on until the backlog is gone.
        let purger = engine.purger().batch_size(2000).interval(Duration::MAX);
        tokio::spawn(purger.run_until(async move { stopped.changed().await }))
    });
    let mut sent = 0;
    while sent == 0 || store.number(expired).await > 0 {
        let origins = try_join_all((sent..sent + 20).map(|n| send(&engine, n))).await.unwrap();
        assert_eq!(origins, [Origin::Fresh; 20]);
        sent += 20;
        assert!(sent < 100_000, "the purgers have stopped");
    }
    drop(stop);
    try_join_all(purgers).await.unwrap();

    assert_eq!(store.number("SELECT count(*) FROM idempotency_records").await, sent + 1);
}

async fn fifty_keys_finish_on_a_pool_of_two_shared_with_their_handlers<DB: Database>(server: &str)
where
    SqlxStore<DB>: Sql,
{
    let url = empty_database(server).await;
    SqlxStore::<DB>::connect(&url).await.unwrap();
    let store =
        SqlxStore::new(PoolOptions::<DB>::new().max_connections(2).connect(&url).await.unwrap());
    let engine = engine(store.clone());

    let handler = async |_| {
        let connection = store.pool().acquire().await.unwrap();
        tokio::time::sleep(Duration::from_millis(5)).await;
        drop(connection);
        Ok(1)
    };
    let replies = try_join_all((0..50).map(|n| engine.run(operation(n), handler))).await.unwrap();

    assert!(replies.iter().all(|reply| reply.origin == Origin::Fresh));
    assert_eq!(store.number("SELECT count(*) FROM idempotency_records WHERE state = 4").await, 50);
}

async fn claims_that_race_deletes_never_fail<DB: Database>(server: &str) {
    // A store each, as if in its own process, so that they meet only in the database.
    let url = empty_database(server).await;
    let stores = try_join_all((0..6).map(|_| SqlxStore::<DB>::connect(&url))).await.unwrap();
    let is_done = AtomicBool::new(false);

    let claimers = join_all(stores[1..].iter().map(async |store| {
        let mut won = 0;
        for _ in 0..60 {
            let mut claim = claim("contested");
            (claim.lease, claim.retention) = (Duration::from_millis(1), Duration::from_millis(1));
            match store.claim(&claim).await {
                Ok(answer) => won += u32::from(matches!(answer, Answer::Acquired(_))),
                // SQLite's lock is not fair, so one process can go without for its busy timeout.
                Err(error) => assert!(server == "SQLITE" && error.is_transient(), "{error}"),
            }
        }
        won
    }));
    let purger = async {
        while !is_done.load(Relaxed) {
            let _ = stores[0]
                .purge(10)
                .await
                .inspect_err(|error| assert!(server == "SQLITE", "{error}"));
        }
    };
    let (won, ()) =
        tokio::join!(async { (claimers.await, is_done.store(true, Relaxed)).0 }, purger);

    assert!(won.iter().sum::<u32>() > 1, "the key should have expired and been won again");
}

async fn a_sound_database_passes_the_check<DB: Database>(server: &str) {
    assert_eq!(empty_store::<DB>(server).await.check().await.unwrap(), []);
}

async fn a_table_without_its_primary_key_is_refused_until_that_is_accepted<DB: Database>(
    server: &str,
) where
    SqlxStore<DB>: Sql,
{
    let url = empty_database(server).await;
    let store = SqlxStore::<DB>::connect(&url).await.unwrap();
    store
        .sql(
            "CREATE TABLE copied AS SELECT * FROM idempotency_records;
             DROP TABLE idempotency_records;
             ALTER TABLE copied RENAME TO idempotency_records",
        )
        .await;

    use idempotency::store::Severity::{Danger, Warning};
    assert_eq!(
        crate::support::findings(&store).await,
        [("primary_key", Danger), ("open_index", Warning)]
    );

    let refusal = SqlxStore::<DB>::connect(&url).await.unwrap_err().to_string();
    assert!(
        refusal.contains("PRIMARY KEY") && refusal.contains("`accept=primary_key`"),
        "{refusal}"
    );
    SqlxStore::<DB>::connect(&format!("{url}?accept=fsync%2CPRIMARY_KEY")).await.unwrap();

    let (by_hand, claim) = (SqlxStore::new(store.pool().clone()), claim("key"));
    let for_an_operator = SqlxStore::<DB>::open_migrated(&url).await.unwrap();
    for store in [&by_hand, &for_an_operator] {
        assert_eq!(store.claim(&claim).await.unwrap_err().to_string(), refusal);
        assert_eq!(store.get(claim.key.id()).await.unwrap(), None);
        assert_eq!(store.list(&Query::default()).await.unwrap().records, []);
    }
    let accepted = by_hand.accept(["primary_key"]).claim(&claim).await;
    assert!(!accepted.is_err_and(|error| error.to_string() == refusal));
}

/// A send fails in time and runs nothing while the server is down, and works once it is back.
pub(crate) async fn survives_an_outage<DB: Database>(server: &crate::support::Server) {
    let store = SqlxStore::<DB>::connect(&server.url()).await.unwrap();
    let patient = engine(store.clone());
    let hasty =
        Idempotency::builder(store).store_timeout(Duration::from_millis(300)).build().unwrap();
    assert_eq!(send(&patient, "before").await.unwrap(), Origin::Fresh);

    server.servers(&["crash"]);
    let during = hasty.run(operation("during"), async |_| panic!("it must not run"));
    // Far over the store timeout, and far under the 30 seconds for which the pool would wait.
    let during = tokio::time::timeout(Duration::from_secs(10), during).await.unwrap();
    assert!(matches!(during, Err(IdempotencyError::Store { .. })), "{during:?}");

    server.servers(&["restart"]);
    assert_eq!(send(&patient, "before").await.unwrap(), Origin::Replayed);
    assert_eq!(send(&patient, "during").await.unwrap(), Origin::Fresh);
}
