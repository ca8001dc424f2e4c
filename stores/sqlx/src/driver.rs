//! sqlx as the relational protocol's driver.

use std::sync::Arc;
use std::time::Duration;

use idempotency::store::{Claim, Finding, Holder, State, StoredResult};
use idempotency_relational::{
    Driver, Isolation, Param, Reserved, Row, Session, Sql, SqlError, Statements, Table,
};
use sqlx::Pool;
use tokio::sync::Semaphore;

use crate::backend::Backend;
use crate::connections::Connections;
use crate::error::classify;
use crate::held::Held;
use crate::transaction::Open;

pub(crate) struct SqlxDriver<DB: Backend> {
    pub(crate) connections: Arc<Connections<DB>>,
    sql: Statements,
    shortcuts: DB::Shortcuts,
    /// Handlers' transactions line up here, in order and holding no connection. Where there is one
    /// writer, so do this process's other writes, rather than in SQLite's sleep-and-retry loop.
    turns: Arc<Semaphore>,
}

impl<DB: Backend> SqlxDriver<DB> {
    pub(crate) fn new(pool: Pool<DB>, table: Table) -> Self {
        let sql = Statements::new(DB::DIALECT, table);
        let turns = match pool.options().get_max_connections() as usize {
            _ if DB::DIALECT.single_writer => 1,
            // A handler and a request that it sends may each need one.
            few @ ..=2 => few,
            // One is left for claims and renewals, or long transactions would cost other requests
            // their leases.
            many => (many - 1).min(Semaphore::MAX_PERMITS),
        };
        let connections = Connections::new(pool);
        Self {
            shortcuts: DB::shortcuts(&connections, &sql),
            connections,
            sql,
            turns: Arc::new(Semaphore::new(turns)),
        }
    }

    pub(crate) fn borrowing<'a>(&'a self, connection: &'a mut DB::Connection) -> Borrowed<'a, DB> {
        Borrowed { shortcuts: &self.shortcuts, connection }
    }
}

impl<DB: Backend> Driver for SqlxDriver<DB> {
    type Session<'a> = Pooled<'a, DB>;
    type Transaction = Open<DB>;

    fn statements(&self) -> &Statements {
        &self.sql
    }

    fn session(&self) -> Pooled<'_, DB> {
        Pooled { driver: self, held: None }
    }

    async fn begin(
        &self,
        isolation: Isolation,
        idle_limit: Duration,
    ) -> Result<Open<DB>, SqlError> {
        let turn = Arc::clone(&self.turns).acquire_owned().await.ok();
        let held = self.connections.for_transaction().await?;
        Open::begin(held, turn, DB::begin_sql(isolation, idle_limit)).await
    }

    async fn check(&self) -> Result<Vec<Finding>, SqlError> {
        let mut held = self.connections.for_call().await?;
        let findings = DB::check(held.start(), &self.sql).await?;
        held.finish(Ok(findings))
    }
}

/// A session on the pool.
pub(crate) struct Pooled<'a, DB: Backend> {
    driver: &'a SqlxDriver<DB>,
    held: Option<Held<DB>>,
}

impl<DB: Backend> Pooled<'_, DB> {
    async fn held(&mut self) -> Result<&mut Held<DB>, SqlError> {
        let held = match self.held.take() {
            Some(held) => held,
            None => self.driver.connections.for_call().await?,
        };
        Ok(self.held.insert(held))
    }
}

impl<DB: Backend> Session for Pooled<'_, DB> {
    type Row = SqlxRow<DB>;

    async fn execute(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<u64, SqlError> {
        let turns = &self.driver.turns;
        let _turn = match DB::DIALECT.single_writer.then(|| turns.try_acquire()) {
            Some(Ok(turn)) => Some(turn),
            Some(Err(_)) => {
                // The writer may need this connection before it can finish.
                self.held = None;
                turns.acquire().await.ok()
            }
            None => None,
        };
        let held = self.held().await?;
        let done = DB::execute(held.start(), sql, params).await;
        held.finish(done)
    }

    async fn query(
        &mut self,
        sql: &Sql,
        params: &[Param<'_>],
    ) -> Result<Vec<SqlxRow<DB>>, SqlError> {
        let held = self.held().await?;
        let rows = DB::query(held.start(), sql, params).await;
        held.finish(rows).map(wrap)
    }

    async fn reserve(&mut self, claim: &Claim) -> Result<Reserved, SqlError> {
        DB::reserve(&self.driver.shortcuts, None, claim).await
    }

    async fn try_transition(
        &mut self,
        holder: &Holder,
        state: State,
        ends_in: Duration,
        result: Option<&StoredResult>,
    ) -> Result<bool, SqlError> {
        DB::try_transition(&self.driver.shortcuts, holder, state, ends_in, result).await
    }
}

/// A session on the caller's connection.
pub(crate) struct Borrowed<'a, DB: Backend> {
    shortcuts: &'a DB::Shortcuts,
    connection: &'a mut DB::Connection,
}

impl<DB: Backend> Session for Borrowed<'_, DB> {
    type Row = SqlxRow<DB>;

    async fn execute(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<u64, SqlError> {
        DB::execute(self.connection, sql, params).await.map_err(classify::<DB>)
    }

    async fn query(
        &mut self,
        sql: &Sql,
        params: &[Param<'_>],
    ) -> Result<Vec<SqlxRow<DB>>, SqlError> {
        DB::query(self.connection, sql, params).await.map(wrap).map_err(classify::<DB>)
    }

    async fn reserve(&mut self, claim: &Claim) -> Result<Reserved, SqlError> {
        DB::reserve(self.shortcuts, Some(self.connection), claim).await
    }
}

pub(crate) struct SqlxRow<DB: Backend>(pub(crate) DB::Row);

pub(crate) fn wrap<DB: Backend>(rows: Vec<DB::Row>) -> Vec<SqlxRow<DB>> {
    rows.into_iter().map(SqlxRow).collect()
}

impl<DB: Backend> Row for SqlxRow<DB> {
    fn int(&self, column: usize) -> Result<i64, SqlError> {
        DB::int(&self.0, column).map_err(classify::<DB>)
    }

    fn bytes(&self, column: usize) -> Result<Option<&[u8]>, SqlError> {
        DB::bytes(&self.0, column).map_err(classify::<DB>)
    }
}
