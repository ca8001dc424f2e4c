//! Each scheme, on its real server.

use idempotency::{MemoryStore, Origin, Store};
use idempotency_stores::{
    MssqlStore, MySqlStore, OracleStore, PostgresStore, RedisStore, SqliteStore, connect, open,
};

use crate::support::{assert_hides_password, engine, send, server_url, unique, with};

/// What `connect` records, `open` replays, and both give an `S`.
async fn is_shared<S: Store>(url: &str) {
    let (connected, opened) = (connect(url).await.unwrap(), open(url).await.unwrap());
    assert!(connected.downcast_ref::<S>().is_some() && opened.downcast_ref::<S>().is_some());
    let key = unique();
    assert_eq!(send(&engine(connected), &key).await.unwrap(), Origin::Fresh);
    assert_eq!(send(&engine(opened), &key).await.unwrap(), Origin::Replayed);
}

/// `open` leaves a table missing, and `connect` makes it.
async fn is_migrated_only_by_connect<S: Store>(url: &str) {
    let url = with(url, "table", &unique());
    for _ in 0..2 {
        let error = open(&url).await.unwrap_err();
        assert!(!error.is_transient() && error.to_string().contains("`migrate`"), "{error}");
    }
    is_shared::<S>(&url).await;
}

async fn hides_passwords(url: &str) {
    let (login, _) = url.split_once('@').unwrap();
    let (_, password) = login.rsplit_once(':').unwrap();
    let store = connect(url).await.unwrap();
    assert!(!format!("{store:?} {:?}", engine(store.clone())).contains(password));

    let wrong = url.replacen(&format!(":{password}@"), ":hunter2@", 1);
    assert_hides_password(&connect(&wrong).await.unwrap_err());
}

async fn sql<S: Store>(server: &str, schemes: &[&str]) {
    let url = server_url(server);
    let (_, rest) = url.split_once(':').unwrap();
    for scheme in schemes {
        is_migrated_only_by_connect::<S>(&format!("{scheme}:{rest}")).await;
    }
    hides_passwords(&with(&url, "table", &unique())).await;
}

async fn redis(server: &str, scheme: &str) {
    let patient = with(&server_url(server), "timeout_ms", "60000");
    let mut url = with(&patient, "prefix", &unique());
    assert!(url.starts_with(&format!("{scheme}://")));
    if scheme == "rediss" {
        url = with(&url, "ca_file", &std::env::var("IDEMPOTENCY_TEST_CA").unwrap());
    }
    is_shared::<RedisStore>(&url).await;
    hides_passwords(&url).await;
}

macro_rules! on {
    ($($module:ident $needs:literal => $test:expr;)*) => {$(
        mod $module {
            use super::*;

            #[tokio::test]
            #[ignore = $needs]
            async fn its_schemes_give_a_ready_store_and_show_no_password() {
                $test.await;
            }
        }
    )*};
}

on! {
    on_postgres "needs PostgreSQL: run tests/run" =>
        sql::<PostgresStore>("POSTGRES", &["postgres", "postgresql", "POSTGRES"]);
    on_postgres_tls "needs PostgreSQL with TLS: run tests/run" =>
        sql::<PostgresStore>("POSTGRES_TLS", &["postgres"]);
    on_mysql "needs MySQL: run tests/run" => sql::<MySqlStore>("MYSQL", &["mysql", "mariadb"]);
    on_mariadb "needs MariaDB: run tests/run" => sql::<MySqlStore>("MARIADB", &["mysql", "mariadb"]);
    on_mssql "needs SQL Server: see tests/run" => sql::<MssqlStore>("MSSQL", &["mssql", "sqlserver"]);
    on_oracle "needs Oracle: see tests/run" => sql::<OracleStore>("ORACLE", &["oracle"]);
    on_redis "needs Redis: run tests/run" => redis("REDIS", "redis");
    on_redis_tls "needs Redis with TLS: run tests/run" => redis("REDIS_TLS", "rediss");
    on_redis_cluster "needs Redis Cluster: run tests/run" => redis("REDIS_CLUSTER", "redis+cluster");
    on_redis_sentinel "needs Redis Sentinel: run tests/run" => redis("REDIS_SENTINEL", "redis+sentinel");
    on_valkey "needs Valkey: run tests/run" => redis("VALKEY", "redis");
}

#[tokio::test]
async fn each_memory_url_gives_a_store_of_its_own() {
    for url in ["memory:", " Memory:\n"] {
        let store = connect(url).await.unwrap();
        assert!(store.downcast_ref::<MemoryStore>().is_some());
        let engine = engine(store);
        assert_eq!(send(&engine, "key").await.unwrap(), Origin::Fresh);
        assert_eq!(send(&engine, "key").await.unwrap(), Origin::Replayed);
    }
}

#[tokio::test]
async fn a_sqlite_file_is_made_by_connect_and_not_by_open() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("keys.db");
    let url = format!("sqlite://{}", file.display());
    open(&url).await.unwrap_err();
    assert!(!file.exists());

    is_shared::<SqliteStore>(&url).await;
    is_migrated_only_by_connect::<SqliteStore>(&url).await;
}
