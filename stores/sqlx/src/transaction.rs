//! The handler's transaction.

use std::fmt;
use std::ops::{Deref, DerefMut};

use idempotency::store::StoreError;
use idempotency::store::transaction::Lent;
use idempotency_relational::{
    DriverTransaction, Fault, HandlerTransaction, Param, Session, Sql, SqlError,
};
use sqlx::{AssertSqlSafe, Connection, SqlSafeStr};
use sqlx_core::transaction::TransactionManager;
use tokio::sync::OwnedSemaphorePermit;

use crate::Database;
use crate::backend::Backend;
use crate::driver::{SqlxDriver, SqlxRow, wrap};
use crate::error::{classify, classify_control};
use crate::held::Held;

/// A handler's transaction, from [`SqlxStore::transaction`](crate::SqlxStore::transaction).
///
/// It dereferences to the sqlx connection, so pass `&mut *tx` to a query, or `&mut tx` to a function
/// that takes the connection. `sqlx::Connection::begin` on it makes a savepoint.
///
/// Dropping it ends nothing: the library commits or rolls back when the handler
/// returns.
pub struct SharedTransaction<DB: Database>(pub(crate) Lent<HandlerTransaction<SqlxDriver<DB>>>);

impl<DB: Database> Deref for SharedTransaction<DB> {
    type Target = DB::Connection;

    fn deref(&self) -> &DB::Connection {
        self.0.get().held.peek()
    }
}

impl<DB: Database> DerefMut for SharedTransaction<DB> {
    fn deref_mut(&mut self) -> &mut DB::Connection {
        self.0.get_mut().held.start()
    }
}

impl<DB: Database> fmt::Debug for SharedTransaction<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedTransaction").finish_non_exhaustive()
    }
}

/// 1 inside a transaction, and one more for each of sqlx's savepoints in it.
pub(crate) async fn depth<DB: Backend>(connection: &mut DB::Connection) -> Result<usize, SqlError> {
    if DB::IS_EMBEDDED {
        // A dropped savepoint counts until the connection's thread has rolled it back.
        connection.ping().await.map_err(classify_control::<DB>)?;
    }
    Ok(DB::TransactionManager::get_transaction_depth(connection))
}

const NOT_OUTERMOST: &str = "the handler ended its transaction, or left a savepoint open";

/// An open transaction. Its connection counts as unsound until it has ended.
pub(crate) struct Open<DB: Backend> {
    held: Held<DB>,
    watch: Option<DB::Watch>,
    has_ended: bool,
    /// The handler's own SQL ended it.
    was_left: bool,
    _turn: Option<OwnedSemaphorePermit>,
}

impl<DB: Backend> Open<DB> {
    pub(crate) async fn begin(
        held: Held<DB>,
        turn: Option<OwnedSemaphorePermit>,
        sql: String,
    ) -> Result<Self, SqlError> {
        let mut open = Self { held, watch: None, has_ended: false, was_left: false, _turn: turn };
        // Through sqlx, so that it knows to make a savepoint of a `begin` by the handler.
        let begin = DB::TransactionManager::begin(
            open.held.start(),
            Some(AssertSqlSafe(sql).into_sql_str()),
        );
        begin.await.map_err(classify_control::<DB>)?;
        open.watch = Some(DB::watch(open.held.start()).await.map_err(classify_control::<DB>)?);
        Ok(open)
    }

    /// Whether sqlx would end the transaction itself, and not a savepoint or nothing.
    async fn is_outermost(&mut self) -> Result<bool, SqlError> {
        Ok(depth::<DB>(self.held.start()).await? == 1)
    }

    async fn ended(mut self) {
        self.has_ended = true;
        if DB::restore(self.held.start()).await.is_ok() {
            let _ = self.held.finish(Ok(()));
        }
    }
}

impl<DB: Backend> Session for Open<DB> {
    type Row = SqlxRow<DB>;

    async fn execute(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<u64, SqlError> {
        DB::execute(self.held.start(), sql, params).await.map_err(classify::<DB>)
    }

    async fn query(
        &mut self,
        sql: &Sql,
        params: &[Param<'_>],
    ) -> Result<Vec<SqlxRow<DB>>, SqlError> {
        DB::query(self.held.start(), sql, params).await.map(wrap).map_err(classify::<DB>)
    }
}

impl<DB: Backend> DriverTransaction for Open<DB> {
    async fn check_is_whole(&mut self) -> Result<(), SqlError> {
        if !self.is_outermost().await? {
            return Err(StoreError::misuse(NOT_OUTERMOST).into());
        }
        let cause = match DB::is_whole(self.held.start()).await {
            Ok(true) => return Ok(()),
            Ok(false) => {
                self.was_left = true;
                None
            }
            Err(error @ sqlx::Error::Database(_)) => match classify_control::<DB>(error) {
                refusal if refusal.fault() == Fault::Permanent => Some(refusal),
                error => return Err(error),
            },
            Err(error) => return Err(classify_control::<DB>(error)),
        };
        Err(SqlError::new(Fault::Permanent, EndedEarly(cause)))
    }

    /// On PostgreSQL, sqlx rolls the whole transaction back if a savepoint's `begin` fails or is
    /// dropped. That shows in its depth.
    fn may_have_leaked(&self) -> bool {
        let depth = || DB::TransactionManager::get_transaction_depth(self.held.peek());
        DB::LEAKS && (self.was_left || depth() == 0)
    }

    async fn commit(mut self) -> Result<(), SqlError> {
        self.watch = None;
        DB::TransactionManager::commit(self.held.start()).await.map_err(classify_control::<DB>)?;
        self.ended().await;
        Ok(())
    }

    async fn rollback(mut self) -> Result<(), SqlError> {
        if !self.is_outermost().await? {
            return Err(SqlError::new(Fault::Permanent, NOT_OUTERMOST));
        }
        DB::TransactionManager::rollback(self.held.start())
            .await
            .map_err(classify_control::<DB>)?;
        self.ended().await;
        Ok(())
    }
}

impl<DB: Backend> Drop for Open<DB> {
    fn drop(&mut self) {
        // Any other database's connection is closed, which rolls back.
        if DB::IS_EMBEDDED && !self.has_ended {
            for _ in 0..DB::TransactionManager::get_transaction_depth(self.held.peek()).max(1) {
                DB::TransactionManager::start_rollback(self.held.start());
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the transaction ended early: an ignored error rolled it back, or a statement ended it")]
struct EndedEarly(#[source] Option<SqlError>);
