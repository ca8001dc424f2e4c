use std::borrow::Cow;

use futures_util::future::try_join_all;
use idempotency::{IdempotencyError, Origin, Store};
use idempotency_sqlx::{Database, SqlxStore, Table};
use sqlx::migrate::{Migrate, Migration, MigrationType, Migrator};
use sqlx::{Pool, SqlStr};

use crate::support::{Sql, empty_database, empty_store, engine, on_every_database, send, unique};

on_every_database!(
    sixteen_pools_migrate_an_empty_database_at_once,
    the_applications_own_migrations_run_before_and_after_ours,
    the_exported_schema_is_all_that_a_store_needs,
    a_missing_schema_is_an_error_that_names_the_fix,
    a_newer_schema_is_refused,
    columns_that_a_later_release_adds_do_not_stop_this_one,
    a_dropped_table_is_reported_at_start_up_and_not_made_again,
    a_record_in_an_unknown_state_never_runs,
);

async fn sixteen_pools_migrate_an_empty_database_at_once<DB: Database>(server: &str)
where
    SqlxStore<DB>: Sql,
{
    let url = empty_database(server).await;
    let connect = |url: String| tokio::spawn(async move { SqlxStore::<DB>::connect(&url).await });
    let stores = try_join_all((0..16).map(|_| connect(url.clone()))).await.unwrap();

    for (n, store) in stores.into_iter().enumerate() {
        let store = store.unwrap();
        assert_eq!(store.number("SELECT count(*) FROM idempotency_records_migrations").await, 1);
        let expected = if n == 0 { Origin::Fresh } else { Origin::Replayed };
        assert_eq!(send(&engine(store), "key").await.unwrap(), expected);
    }
}

async fn unmigrated<DB: Database>(server: &str) -> (SqlxStore<DB>, String) {
    let url = empty_database(server).await;
    let create = if server == "SQLITE" { "?mode=rwc" } else { "" };
    (SqlxStore::new(Pool::connect(&format!("{url}{create}")).await.unwrap()), url)
}

async fn the_applications_own_migrations_run_before_and_after_ours<DB: Database>(server: &str)
where
    SqlxStore<DB>: Sql,
    DB::Connection: Migrate,
{
    let migration = |version, sql| {
        Migration::new(
            version,
            Cow::Borrowed("theirs"),
            MigrationType::Simple,
            SqlStr::from_static(sql),
            false,
        )
    };
    let first = migration(1, "CREATE TABLE orders (id INTEGER)");
    let second = migration(2, "INSERT INTO orders VALUES (1)");
    let (store, _) = unmigrated::<DB>(server).await;

    Migrator::with_migrations(vec![first.clone()]).run(store.pool()).await.unwrap();
    store.migrate().await.unwrap();
    Migrator::with_migrations(vec![first, second]).run(store.pool()).await.unwrap();

    assert_eq!(store.number("SELECT count(*) FROM _sqlx_migrations").await, 2);
    assert_eq!(store.number("SELECT count(*) FROM orders").await, 1);
    assert_eq!(send(&engine(store), "key").await.unwrap(), Origin::Fresh);
}

async fn the_exported_schema_is_all_that_a_store_needs<DB: Database>(server: &str)
where
    SqlxStore<DB>: Sql,
{
    let (theirs, url) = unmigrated::<DB>(server).await;
    theirs.sql(&SqlxStore::<DB>::schema_sql("exported".parse::<Table>().unwrap())).await;

    let store = SqlxStore::<DB>::open(&format!("{url}?table=exported")).await.unwrap();
    assert_eq!(send(&engine(store), "key").await.unwrap(), Origin::Fresh);
    assert_eq!(theirs.number("SELECT count(*) FROM exported").await, 1);
}

async fn a_missing_schema_is_an_error_that_names_the_fix<DB: Database>(server: &str) {
    let (store, url) = unmigrated::<DB>(server).await;

    let opened = SqlxStore::<DB>::open(&url).await.unwrap_err();
    assert!(opened.to_string().contains("idempotency-admin migrate"), "{opened}");

    let Err(IdempotencyError::Store { source, .. }) = send(&engine(store), "key").await else {
        panic!("a send without a table must fail, and must not create one");
    };
    assert!(source.to_string().contains("call `migrate`") && !source.is_transient(), "{source}");
}

async fn a_newer_schema_is_refused<DB: Database>(server: &str)
where
    SqlxStore<DB>: Sql,
{
    let url = empty_database(server).await;
    let store = SqlxStore::<DB>::connect(&url).await.unwrap();
    store.sql("INSERT INTO idempotency_records_migrations VALUES (99)").await;

    for refused in [SqlxStore::<DB>::connect(&url).await, SqlxStore::<DB>::open(&url).await] {
        let error = refused.unwrap_err().to_string();
        assert!(error.contains("version 99") && error.contains("upgrade"), "{error}");
    }
}

async fn columns_that_a_later_release_adds_do_not_stop_this_one<DB: Database>(server: &str)
where
    SqlxStore<DB>: Sql,
{
    let url = empty_database(server).await;
    let store = SqlxStore::<DB>::connect(&url).await.unwrap();
    assert_eq!(send(&engine(store.clone()), "before").await.unwrap(), Origin::Fresh);
    store
        .sql(
            "ALTER TABLE idempotency_records ADD COLUMN note INTEGER;
             ALTER TABLE idempotency_records_migrations ADD COLUMN revision INTEGER;
             UPDATE idempotency_records_migrations SET revision = 2",
        )
        .await;

    let restarted = SqlxStore::<DB>::connect(&url).await.unwrap();
    for running in [store, restarted].map(engine) {
        assert_eq!(send(&running, "before").await.unwrap(), Origin::Replayed);
        assert_eq!(send(&running, unique("after")).await.unwrap(), Origin::Fresh);
    }
}

async fn a_dropped_table_is_reported_at_start_up_and_not_made_again<DB: Database>(server: &str)
where
    SqlxStore<DB>: Sql,
{
    let url = empty_database(server).await;
    SqlxStore::<DB>::connect(&url).await.unwrap().sql("DROP TABLE idempotency_records").await;

    for refused in [SqlxStore::<DB>::connect(&url).await, SqlxStore::<DB>::open(&url).await] {
        let error = refused.unwrap_err().to_string();
        assert!(error.contains("drop `idempotency_records_migrations`"), "{error}");
    }
}

async fn a_record_in_an_unknown_state_never_runs<DB: Database>(server: &str)
where
    SqlxStore<DB>: Sql,
{
    let store = empty_store::<DB>(server).await;
    let engine = engine(store.clone());
    send(&engine, "key").await.unwrap();
    store.sql("UPDATE idempotency_records SET state = 9").await;

    assert_eq!(send(&engine, "key").await.unwrap_err().code(), "unsupported_record");
}
