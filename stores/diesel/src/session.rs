//! Runs the protocol's statements on a diesel-async connection.

use std::borrow::BorrowMut;

use diesel::connection::TransactionManagerStatus;
use diesel_async::{
    AnsiTransactionManager, AsyncPgConnection, SimpleAsyncConnection, TransactionManager,
};
use idempotency::store::port::async_trait;
use idempotency_relational::postgres::Batch;
use idempotency_relational::{
    Call, Connection, Finish, Param, Rows, Session, Shared, Sql, SqlError, Statements,
};

use crate::error::{classify, classify_control};
use crate::query::{execute, load, one_each};

pub(crate) fn status(connection: &mut AsyncPgConnection) -> &mut TransactionManagerStatus {
    AnsiTransactionManager::transaction_manager_status_mut(connection)
}

/// A session on a connection, owned or borrowed.
pub(crate) struct On<C>(pub(crate) C);

#[async_trait]
impl<C: BorrowMut<AsyncPgConnection> + Send> Session for On<C> {
    async fn execute(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<u64, SqlError> {
        execute(self.0.borrow_mut(), sql, params).await.map_err(classify)
    }

    async fn query(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<Rows, SqlError> {
        let rows = load(self.0.borrow_mut(), sql, one_each(params)).await.map_err(classify)?;
        Ok(rows.into_iter().map(|row| Box::new(row) as _).collect())
    }

    async fn share(
        &mut self,
        sql: &Statements,
        calls: &[Call],
    ) -> Result<Vec<Option<Shared>>, SqlError> {
        let Some(batch) = Batch::new(sql, calls) else { return Ok(vec![None; calls.len()]) };
        let rows = load(self.0.borrow_mut(), batch.statement(), batch.arguments()).await;
        batch.replies(rows.map_err(classify)?)
    }
}

#[async_trait]
impl Connection for On<AsyncPgConnection> {
    async fn begin(&mut self, sql: &Statements) -> Result<(), SqlError> {
        self.0.batch_execute(sql.section("begin_own").text()).await.map_err(classify_control)
    }

    async fn finish(&mut self, sql: &Statements, finish: Finish) -> Result<(), SqlError> {
        let section = if finish == Finish::Commit { "commit_own" } else { "roll_back_own" };
        self.0.batch_execute(sql.section(section).text()).await.map_err(classify_control)
    }

    async fn ping(&mut self) -> bool {
        self.0.batch_execute("SELECT 1").await.is_ok()
    }
}
