use idempotency::Origin;
use idempotency::store::Severity::{Danger, Warning};
use idempotency::store::Store;
use idempotency_sqlx::SqliteStore;
use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};

use crate::support::*;

#[tokio::test]
async fn connect_creates_a_missing_file_and_open_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("SQLite://{}/with space.db", folder.path().display());

    SqliteStore::open(&url).await.unwrap_err();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    assert_eq!(
        send(&engine(SqliteStore::connect(&url).await.unwrap()), "key").await.unwrap(),
        Origin::Fresh
    );
    assert!(folder.path().join("with space.db").exists());
    assert_eq!(
        send(&engine(SqliteStore::open(&url).await.unwrap()), "key").await.unwrap(),
        Origin::Replayed
    );
}

#[tokio::test]
async fn a_database_in_memory_works_and_is_a_danger() {
    let store = SqliteStore::connect("sqlite::memory:").await.unwrap();
    let engine = engine(store.clone());

    let origins =
        futures_util::future::try_join_all((0..20).map(|n| send(&engine, n))).await.unwrap();

    assert_eq!(origins, [Origin::Fresh; 20]);
    assert_eq!(send(&engine, 0).await.unwrap(), Origin::Replayed);
    assert_eq!(findings(&store).await, [("persistence", Danger)]);
}

#[tokio::test]
async fn the_check_reads_the_settings_of_the_users_own_pool() {
    let options: SqliteConnectOptions = sqlite_url().parse().unwrap();
    let options = options.create_if_missing(true).synchronous(SqliteSynchronous::Normal);
    let store = SqliteStore::new(SqlitePool::connect_with(options).await.unwrap());
    store.migrate().await.unwrap();

    assert_eq!(findings(&store).await, [("journal_mode", Warning), ("synchronous", Danger)]);
}

#[tokio::test]
async fn a_table_can_name_its_schema() {
    let store = SqliteStore::connect(&format!("{}?table=main.keys", sqlite_url())).await.unwrap();
    send(&engine(store.clone()), "key").await.unwrap();
    assert_eq!(store.number("SELECT count(*) FROM keys").await, 1);
}
