//! SQLite, where a transaction is the database's only writer.

mod check;

use std::sync::Arc;
use std::time::Duration;

use idempotency::store::Finding;
use idempotency_relational::{Dialect, Fault, Isolation, Placeholders, SqlError, Statements};
use sqlx::error::DatabaseError;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{Executor, Sqlite, SqliteConnection};

use crate::backend::{Backend, statement};
use crate::connections::Connections;

/// Under the default store timeout, so that a duplicate of a long transaction in another process
/// is told `InProgress` and not that the store failed.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

statement!(Sqlite, std::convert::identity);

impl Backend for Sqlite {
    const DIALECT: Dialect = {
        let mut dialect = Dialect::new(
            "sqlite",
            include_str!("../../sql/sqlite/statements.sql"),
            &[include_str!("../../sql/sqlite/1_records.sql")],
            Placeholders::Numbered("?"),
        );
        dialect.single_writer = true;
        dialect
    };
    const SCHEMES: &[&str] = &["sqlite"];
    const IS_EMBEDDED: bool = true;

    type Shortcuts = ();
    /// While this lives, the connection refuses to commit.
    type Watch = Arc<()>;

    fn classify(error: &dyn DatabaseError) -> Fault {
        let extended = error.code().and_then(|code| code.parse::<u32>().ok()).unwrap_or(0);
        // The low byte is the primary code.
        match (extended, extended & 0xff) {
            // CONSTRAINT_PRIMARYKEY, CONSTRAINT_UNIQUE
            (1555 | 2067, _) => Fault::Duplicate,
            // BUSY, LOCKED, PROTOCOL
            (_, 5 | 6 | 15) => Fault::Busy,
            // SCHEMA: another process was migrating while the statement was prepared.
            (_, 17) => Fault::Conflict,
            // ERROR has no finer code, but our statements are fixed, so only the schema can be wrong.
            (1, _) => Fault::MissingTable,
            _ => Fault::Permanent,
        }
    }

    fn configure(
        options: SqliteConnectOptions,
        pool: SqlitePoolOptions,
        may_create: bool,
    ) -> (SqliteConnectOptions, SqlitePoolOptions) {
        let mut options = options.synchronous(SqliteSynchronous::Full).busy_timeout(BUSY_TIMEOUT);
        if may_create {
            options = options.create_if_missing(true).journal_mode(SqliteJournalMode::Wal);
        }
        // A database in memory lasts only as long as some connection to it.
        (options, pool.idle_timeout(None).max_lifetime(None))
    }

    async fn check(
        connection: &mut SqliteConnection,
        sql: &Statements,
    ) -> Result<Vec<Finding>, SqlError> {
        check::run(connection, sql).await
    }

    /// The savepoint lasts only as long as this transaction, so it tells it from any later one.
    fn begin_sql(_: Isolation, _: Duration) -> String {
        "BEGIN IMMEDIATE; SAVEPOINT idempotency".to_owned()
    }

    /// Some errors make SQLite roll the whole transaction back. If a handler ignored one, its later
    /// statements and the completion would each commit by themselves.
    async fn watch(connection: &mut SqliteConnection) -> sqlx::Result<Arc<()>> {
        let watch = Arc::new(());
        let watched = Arc::downgrade(&watch);
        connection.lock_handle().await?.set_commit_hook(move || watched.strong_count() == 0);
        Ok(watch)
    }

    async fn is_whole(connection: &mut SqliteConnection) -> sqlx::Result<bool> {
        connection.execute("RELEASE SAVEPOINT idempotency").await.map(|_| true)
    }

    fn shortcuts(_: &Arc<Connections<Self>>, _: &Statements) {}
}
