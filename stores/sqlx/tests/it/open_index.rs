//! Adding the index of open work to a table that is in use.

use std::time::Duration;

use idempotency::Origin;
use idempotency::store::Severity;
use idempotency_sqlx::{Database, MySqlStore, PostgresStore, SqlxStore};
use tokio::time::{sleep, timeout};

use crate::support::{HOUR, Sql, empty_database, engine, findings, send};

mod everywhere {
    use super::a_missing_index_is_reported_until_someone_migrates;

    crate::support::on_every_database!(a_missing_index_is_reported_until_someone_migrates);
}

/// A store with one record, whose table is as version 0.2 made it.
async fn without_index<DB: Database>(server: &str) -> (String, SqlxStore<DB>)
where
    SqlxStore<DB>: Sql,
{
    let url = empty_database(server).await;
    let store = SqlxStore::<DB>::connect(&url).await.unwrap();
    send(&engine(store.clone()), "first").await.unwrap();
    store
        .sql(match server {
            "MYSQL" | "MARIADB" => "ALTER TABLE idempotency_records DROP COLUMN open_id",
            _ => "DROP INDEX idempotency_records_open",
        })
        .await;
    store.sql("DELETE FROM idempotency_records_additions WHERE version = 3").await;
    (url, store)
}

async fn lacks_index<DB: Database>(store: &SqlxStore<DB>) -> bool {
    findings(store).await.contains(&("open_index", Severity::Warning))
}

async fn a_missing_index_is_reported_until_someone_migrates<DB: Database>(server: &str)
where
    SqlxStore<DB>: Sql,
{
    let (url, _) = without_index::<DB>(server).await;
    assert!(lacks_index(&SqlxStore::<DB>::connect(&url).await.unwrap()).await);
    assert!(!lacks_index(&SqlxStore::<DB>::open_migrated(&url).await.unwrap()).await);
}

/// Migrates a table of 32,768 records. Says whether it got the index, and whether it was copied.
async fn migrate_a_large_table(server: &str) -> (bool, bool) {
    let (url, store): (_, MySqlStore) = without_index(server).await;
    let columns = "scope, tenant, request_key, fingerprint, state, owner, attempt, recovering, \
        created_at, ends_at, retention, purge_after";
    for round in 0..15 {
        let id = format!("UNHEX(SHA2(CONCAT(HEX(id), {round}), 256))");
        let table = "idempotency_records";
        store
            .sql(&format!(
                "INSERT INTO {table} (id, {columns}) SELECT {id}, {columns} FROM {table}"
            ))
            .await;
    }
    let tables = if server == "MYSQL" { "innodb_tables" } else { "innodb_sys_tables" };
    let table_id = format!(
        "SELECT CAST(table_id AS SIGNED) FROM information_schema.{tables}
         WHERE name = CONCAT(DATABASE(), '/idempotency_records')"
    );
    let before = store.number(&table_id).await;
    MySqlStore::open_migrated(&url).await.unwrap();
    (!lacks_index(&store).await, store.number(&table_id).await != before)
}

mod on_mysql {
    #[tokio::test]
    #[ignore = "needs MySQL: run tests/run"]
    async fn a_large_table_gets_the_index_and_is_not_copied() {
        assert_eq!(super::migrate_a_large_table("MYSQL").await, (true, false));
    }
}

mod on_mariadb {
    use super::*;

    #[tokio::test]
    #[ignore = "needs MariaDB: run tests/run"]
    async fn a_large_table_is_copied_only_by_a_server_that_can_take_writes_meanwhile() {
        let store = MySqlStore::connect(&empty_database("MARIADB").await).await.unwrap();
        let is_online = store.number("SELECT 0 /*M!110200 + 1 */").await == 1;
        assert_eq!(migrate_a_large_table("MARIADB").await, (is_online, is_online));
    }
}

mod on_postgres {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs PostgreSQL: run tests/run"]
    async fn a_build_that_waits_for_a_transaction_blocks_nobody_and_is_redone_if_it_is_cancelled() {
        let (url, store): (_, PostgresStore) = without_index("POSTGRES").await;
        let mut open = store.pool().begin().await.unwrap();
        let write = "UPDATE idempotency_records SET attempt = attempt";
        sqlx::query(write).execute(&mut *open).await.unwrap();

        let builders = "FROM pg_stat_activity WHERE datname = current_database()
            AND query LIKE 'CREATE INDEX%' AND wait_event_type = 'Lock'";
        let meanwhile = async {
            while store.number(&format!("SELECT count(*) {builders}")).await == 0 {
                sleep(Duration::from_millis(20)).await;
            }
            assert_eq!(send(&engine(store.clone()), "new").await.unwrap(), Origin::Fresh);
            store.sql(&format!("SELECT pg_cancel_backend(pid) {builders}")).await;
        };
        let both = async { tokio::join!(PostgresStore::open_migrated(&url), meanwhile) };
        timeout(HOUR / 30, both).await.unwrap().0.unwrap();
        open.rollback().await.unwrap();

        assert!(lacks_index(&store).await);
        PostgresStore::open_migrated(&url).await.unwrap();
        assert!(!lacks_index(&store).await);
    }
}
