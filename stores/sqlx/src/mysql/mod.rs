//! MySQL and MariaDB.

mod check;

use std::sync::Arc;
use std::time::Duration;

use idempotency::store::{Finding, millis};
use idempotency_relational::{Dialect, Fault, Isolation, Placeholders, SqlError, Statements};
use sqlx::error::DatabaseError;
use sqlx::mysql::{MySqlConnectOptions, MySqlDatabaseError, MySqlPoolOptions};
use sqlx::{Executor, MySql, MySqlConnection};
use tokio::time::timeout;

use crate::backend::{Backend, statement};
use crate::connections::Connections;

/// The largest `wait_timeout` that every platform takes.
const MAX_WAIT_SECONDS: u64 = 2_147_483;

/// A connection that does not answer by then is closed, rather than keep its place in the pool.
const ROLLBACK_TIMEOUT: Duration = Duration::from_secs(5);

// Texts are bound as bytes, so that the connection's character set cannot change them.
statement!(MySql, str::as_bytes);

impl Backend for MySql {
    const DIALECT: Dialect = {
        let mut dialect = Dialect::new(
            "mysql",
            include_str!("../../sql/mysql/statements.sql"),
            &[include_str!("../../sql/mysql/1_records.sql")],
            Placeholders::Anonymous,
        );
        dialect.quotes = ['`', '`'];
        dialect
    };
    const SCHEMES: &[&str] = &["mysql", "mariadb"];

    type Shortcuts = ();
    type Watch = ();

    #[allow(clippy::match_same_arms, reason = "the codes are grouped by cause")]
    fn classify(error: &dyn DatabaseError) -> Fault {
        match error.try_downcast_ref::<MySqlDatabaseError>().map_or(0, MySqlDatabaseError::number) {
            1050 | 1062 => Fault::Duplicate,
            // A deadlock, and MariaDB's "record has changed" under snapshot isolation.
            1213 | 1020 => Fault::Conflict,
            1205 => Fault::Busy,
            1146 => Fault::MissingTable,
            // Too many connections; shutting down; read-only after a failover; and network errors.
            1040 | 1203 | 1226 | 1053 | 1290 | 1792 | 1836 | 1158..=1161 => Fault::Transient,
            // Interrupted, killed, too slow or idle too long; and a replication group that is not
            // ready or turned the commit down.
            1317 | 1927 | 1969 | 4031 | 1047 | 3101 => Fault::Transient,
            _ => Fault::Permanent,
        }
    }

    fn configure(
        options: MySqlConnectOptions,
        pool: MySqlPoolOptions,
        _: bool,
    ) -> (MySqlConnectOptions, MySqlPoolOptions) {
        // A server can be set to start sessions without it, and no claim would ever commit.
        let pool = pool.after_connect(|connection, _| {
            Box::pin(async { connection.execute("SET autocommit = 1").await.map(drop) })
        });
        // sqlx forgets a `begin` that is dropped half-way, and would lend that connection out
        // inside a transaction, where a claim would not commit either.
        let pool = pool.after_release(|connection, _| {
            Box::pin(async {
                let rollback = timeout(ROLLBACK_TIMEOUT, connection.execute("ROLLBACK"));
                rollback.await.map_err(std::io::Error::from)?.map(|_| true)
            })
        });
        (options, pool)
    }

    async fn check(
        connection: &mut MySqlConnection,
        sql: &Statements,
    ) -> Result<Vec<Finding>, SqlError> {
        check::run(connection, sql).await
    }

    /// A deadlock ends the transaction, and a handler may ignore the error. With autocommit off
    /// its later statements still commit nothing, and the savepoint's absence tells us.
    fn begin_sql(isolation: Isolation, idle_limit: Duration) -> String {
        let level =
            isolation.sql().map(|level| format!("SET TRANSACTION ISOLATION LEVEL {level}; "));
        format!(
            "SET @idempotency_wait_timeout = @@session.wait_timeout, @@session.wait_timeout = {}, \
             @@session.autocommit = 0; {}START TRANSACTION; SAVEPOINT idempotency",
            millis(idle_limit).div_ceil(1000).min(MAX_WAIT_SECONDS),
            level.unwrap_or_default(),
        )
    }

    async fn watch(_: &mut MySqlConnection) -> sqlx::Result<()> {
        Ok(())
    }

    async fn is_whole(connection: &mut MySqlConnection) -> sqlx::Result<bool> {
        connection.execute("RELEASE SAVEPOINT idempotency").await.map(|_| true)
    }

    async fn restore(connection: &mut MySqlConnection) -> sqlx::Result<()> {
        let restore =
            "SET @@session.wait_timeout = @idempotency_wait_timeout, @@session.autocommit = 1";
        connection.execute(restore).await.map(drop)
    }

    fn shortcuts(_: &Arc<Connections<Self>>, _: &Statements) {}
}
