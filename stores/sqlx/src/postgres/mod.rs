//! PostgreSQL: `shortcuts` makes a claim one round trip, and `coalesce` lets callers share it.

mod check;
mod coalesce;
mod shortcuts;

use std::sync::Arc;
use std::time::Duration;

use idempotency::store::{Claim, Finding, Holder, State, StoredResult, millis};
use idempotency_relational::{
    Dialect, Fault, Isolation, Placeholders, Reserved, SqlError, Statements,
};
use sqlx::error::DatabaseError;
use sqlx::{PgConnection, Postgres};

use self::shortcuts::Shortcuts;
use crate::backend::{Backend, statement};
use crate::connections::Connections;

statement!(Postgres, std::convert::identity);

impl Backend for Postgres {
    const DIALECT: Dialect = Dialect::new(
        "postgres",
        include_str!("../../sql/postgres/statements.sql"),
        &[include_str!("../../sql/postgres/1_records.sql")],
        Placeholders::Numbered("$"),
    );
    const SCHEMES: &[&str] = &["postgres", "postgresql"];
    const LEAKS: bool = true;

    type Shortcuts = Shortcuts;
    type Watch = ();

    fn classify(error: &dyn DatabaseError) -> Fault {
        match &*error.code().unwrap_or_default() {
            // A row, schema, table or row type; racing DDL reports any of them.
            "23505" | "42P06" | "42P07" | "42710" => Fault::Duplicate,
            "40001" | "40P01" => Fault::Conflict,
            "55P03" => Fault::Busy,
            "42P01" | "3F000" => Fault::MissingTable,
            // A demoted primary, and a transaction that sat idle too long.
            "25006" | "25P03" => Fault::Transient,
            // Connection trouble, lack of resources, and a shutdown or a cancelled statement.
            code if ["08", "53", "57"].iter().any(|class| code.starts_with(class)) => {
                Fault::Transient
            }
            _ => Fault::Permanent,
        }
    }

    async fn check(
        connection: &mut PgConnection,
        sql: &Statements,
    ) -> Result<Vec<Finding>, SqlError> {
        check::run(connection, sql).await
    }

    fn begin_sql(isolation: Isolation, idle_limit: Duration) -> String {
        let level =
            isolation.sql().map(|level| format!(" ISOLATION LEVEL {level}")).unwrap_or_default();
        let limit = millis(idle_limit).min(i32::MAX.unsigned_abs().into());
        format!(
            "BEGIN{level}; SET LOCAL idle_in_transaction_session_timeout = {limit}; \
             SET LOCAL idempotency.shared = on"
        )
    }

    /// Without this, the record of a handler that sent `ROLLBACK` would complete with no writes.
    async fn is_whole(connection: &mut PgConnection) -> sqlx::Result<bool> {
        let marked = "SELECT current_setting('idempotency.shared', true) IS NOT DISTINCT FROM 'on'";
        sqlx::query_scalar(marked).fetch_one(connection).await
    }

    async fn watch(_: &mut PgConnection) -> sqlx::Result<()> {
        Ok(())
    }

    fn shortcuts(connections: &Arc<Connections<Self>>, sql: &Statements) -> Shortcuts {
        Shortcuts::new(connections, sql)
    }

    async fn reserve(
        shortcuts: &Shortcuts,
        connection: Option<&mut PgConnection>,
        claim: &Claim,
    ) -> Result<Reserved, SqlError> {
        shortcuts.reserve(connection, claim).await
    }

    async fn try_transition(
        shortcuts: &Shortcuts,
        holder: &Holder,
        state: State,
        ends_in: Duration,
        result: Option<&StoredResult>,
    ) -> Result<bool, SqlError> {
        shortcuts.advance(holder, state, ends_in, result).await
    }
}
