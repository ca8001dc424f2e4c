//! A [`Backend`] and its pool as the protocol's driver.

use std::time::Duration;

use deadpool::managed::Pool;
use idempotency::store::Finding;

use super::pool::Held;
use super::transaction::Open;
use super::{Backend, Mode};
use crate::{Driver, Fault, Isolation, Param, Row, Session, Sql, SqlError, Statements};

pub(super) struct PooledDriver<B: Backend> {
    pub(super) pool: Pool<B>,
    pub(super) sql: Statements,
}

impl<B: Backend> Driver for PooledDriver<B> {
    type Session<'a> = Alone<'a, B>;
    type Transaction = Open<B>;

    fn statements(&self) -> &Statements {
        &self.sql
    }

    fn session(&self) -> Alone<'_, B> {
        Alone { pool: &self.pool, held: None }
    }

    /// Neither SQL Server nor Oracle lets a session limit its own idle time.
    async fn begin(&self, isolation: Isolation, _idle: Duration) -> Result<Open<B>, SqlError> {
        Open::begin(&self.pool, isolation).await
    }

    async fn check(&self) -> Result<Vec<Finding>, SqlError> {
        let mut findings = Vec::new();
        for rule in B::RULES {
            let rows = self.session().query(&self.sql.section(rule.check), &[]).await;
            let answer = rows.and_then(|rows| rows.first().map(|row| row.int(0)).transpose());
            findings.extend(rule.judge(answer.map(|answer| answer.map(|holds| holds != 0)))?);
        }
        Ok(findings)
    }
}

/// A session whose statements each commit by themselves.
pub(super) struct Alone<'a, B: Backend> {
    pool: &'a Pool<B>,
    held: Option<Held<B>>,
}

impl<B: Backend> Alone<'_, B> {
    async fn held(&mut self) -> Result<&mut Held<B>, SqlError> {
        let held = match self.held.take().filter(Held::is_sound) {
            Some(held) => held,
            None => Held::acquire(self.pool).await?,
        };
        Ok(self.held.insert(held))
    }
}

impl<B: Backend> Session for Alone<'_, B> {
    type Row = B::Row;

    async fn execute(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<u64, SqlError> {
        let held = self.held().await?;
        let rows = B::execute(held.start(), Mode::Alone, sql, params).await;
        finish(held, rows)
    }

    async fn query(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<Vec<B::Row>, SqlError> {
        let held = self.held().await?;
        let rows = B::query(held.start(), Mode::Alone, sql, params).await;
        finish(held, rows)
    }
}

/// An error that the protocol does not expect may have left a reply unread, and a former primary is
/// only left by connecting again.
fn finish<B: Backend, T>(held: &mut Held<B>, result: Result<T, SqlError>) -> Result<T, SqlError> {
    match result.as_ref().map_err(SqlError::fault) {
        Err(Fault::Transient | Fault::Permanent) => {}
        _ => held.finish(),
    }
    result
}
