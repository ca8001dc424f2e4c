//! The handler's transaction, and the caller's.

use std::fmt;
use std::ops::{Deref, DerefMut};

use deadpool::managed::Pool;
use idempotency::store::StoreError;
use idempotency::store::transaction::Lent;

use super::driver::PooledDriver;
use super::pool::Held;
use super::{Backend, Ending, Mode};
use crate::{DriverTransaction, HandlerTransaction, Isolation, Param, Session, Sql, SqlError};

/// A handler's transaction, from [`PooledStore::transaction`](super::PooledStore::transaction).
///
/// It dereferences to the driver's client. Dropping it ends nothing: the library commits or rolls
/// back when the handler returns.
pub struct SharedTransaction<B: Backend>(pub(super) Lent<HandlerTransaction<PooledDriver<B>>>);

impl<B: Backend> Deref for SharedTransaction<B> {
    type Target = B::Client;

    fn deref(&self) -> &B::Client {
        B::client(self.0.get().held.peek())
    }
}

impl<B: Backend> DerefMut for SharedTransaction<B> {
    fn deref_mut(&mut self) -> &mut B::Client {
        B::client_mut(self.0.get_mut().held.start())
    }
}

impl<B: Backend> fmt::Debug for SharedTransaction<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedTransaction").finish_non_exhaustive()
    }
}

/// Your own transaction, from [`PooledStore::begin`](super::PooledStore::begin).
///
/// It dereferences to the driver's client. Dropping it closes its connection, which rolls back.
#[must_use = "dropping a transaction rolls it back"]
pub struct Transaction<B: Backend>(pub(super) Open<B>);

impl<B: Backend> Transaction<B> {
    /// Commits. If the transaction has already ended, as after a deadlock on SQL Server, this fails
    /// and commits nothing more. After a transient error it may have committed.
    pub async fn commit(mut self) -> Result<(), StoreError> {
        self.0.check_is_whole().await?;
        Ok(self.0.commit().await?)
    }

    /// Rolls back, and keeps the connection for the pool.
    pub async fn rollback(self) -> Result<(), StoreError> {
        Ok(self.0.rollback().await?)
    }
}

impl<B: Backend> Deref for Transaction<B> {
    type Target = B::Client;

    fn deref(&self) -> &B::Client {
        B::client(self.0.held.peek())
    }
}

impl<B: Backend> DerefMut for Transaction<B> {
    fn deref_mut(&mut self) -> &mut B::Client {
        B::client_mut(self.0.held.start())
    }
}

impl<B: Backend> fmt::Debug for Transaction<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}

/// An open transaction. Its connection counts as unsound until it has ended.
pub(super) struct Open<B: Backend> {
    held: Held<B>,
    id: B::TransactionId,
}

impl<B: Backend> Open<B> {
    pub(super) async fn begin(pool: &Pool<B>, isolation: Isolation) -> Result<Self, SqlError> {
        let mut held = Held::acquire(pool).await?;
        let id = B::begin(held.start(), isolation).await?;
        Ok(Self { held, id })
    }

    pub(super) fn session(&mut self) -> Inside<'_, B> {
        Inside(self.held.start())
    }

    async fn end(mut self, ending: Ending) -> Result<(), SqlError> {
        B::end(self.held.start(), ending).await?;
        self.held.finish();
        Ok(())
    }
}

impl<B: Backend> Session for Open<B> {
    type Row = B::Row;

    async fn execute(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<u64, SqlError> {
        self.session().execute(sql, params).await
    }

    async fn query(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<Vec<B::Row>, SqlError> {
        self.session().query(sql, params).await
    }
}

impl<B: Backend> DriverTransaction for Open<B> {
    async fn check_is_whole(&mut self) -> Result<(), SqlError> {
        B::check_is_whole(self.held.start(), &self.id).await
    }

    async fn commit(self) -> Result<(), SqlError> {
        self.end(Ending::Commit).await
    }

    async fn rollback(self) -> Result<(), SqlError> {
        self.end(Ending::Rollback).await
    }
}

/// A session inside a transaction.
pub(super) struct Inside<'a, B: Backend>(&'a mut B::Type);

impl<B: Backend> Session for Inside<'_, B> {
    type Row = B::Row;

    async fn execute(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<u64, SqlError> {
        B::execute(self.0, Mode::InTransaction, sql, params).await
    }

    async fn query(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<Vec<B::Row>, SqlError> {
        B::query(self.0, Mode::InTransaction, sql, params).await
    }
}
