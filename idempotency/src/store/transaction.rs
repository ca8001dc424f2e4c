//! What a store adds to keep its record in one transaction with the user's writes.
//!
//! An application does not use this module: it calls the methods that its SQL store builds on it.

use std::any::Any;
use std::time::Duration;

use async_trait::async_trait;

use super::{Answer, Claim, Fenced, Holder, StoreError, StoreIdentity, StoredResult};
pub use crate::engine::{Lent, claim_in, complete_in};

/// What a store must promise of a transaction that it begins for a handler.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Terms {
    /// The record to lock until the transaction ends, or `None` for a request with no key.
    ///
    /// The lock stands in for the lease, which is not renewed meanwhile. A claim that finds the
    /// lease run out and the record locked answers [`Answer::Locked`].
    pub holder: Option<Holder>,
    /// How long the server should let the transaction sit idle before it ends the session, so that
    /// a frozen process does not hold the key for good.
    pub idle_limit: Duration,
}

impl Terms {
    pub(crate) fn new(holder: Option<Holder>, idle_limit: Duration) -> Self {
        Self { holder, idle_limit }
    }
}

/// A transaction that a store began for a handler, and that the engine finishes.
///
/// Dropping it, or any of these calls, must end the transaction without a commit that was not
/// asked for, and must not return a connection to a pool inside it. No call is resent.
#[async_trait]
pub trait Transaction: Any + Send {
    /// Writes the completion of `holder`'s record, if there is a holder, whatever the times on it.
    ///
    /// It fails if the server has already undone any of the handler's work.
    async fn complete(
        &mut self,
        holder: Option<&Holder>,
        result: Option<&StoredResult>,
    ) -> Result<Fenced, StoreError>;

    /// Commits. After an error, the engine finds out whether it did.
    async fn commit(self: Box<Self>) -> Result<(), StoreError>;

    /// Rolls back.
    async fn rollback(self: Box<Self>) -> Result<(), StoreError>;

    /// Whether it is known to have ended under the handler, whose writes may then have committed
    /// without the record. The attempt is then in doubt.
    fn may_have_leaked(&self) -> bool {
        false
    }

    /// Whether no other write to the store can proceed until this ends, as in SQLite.
    fn is_exclusive(&self) -> bool {
        false
    }
}

/// A transaction that the caller began and will finish. No call is resent.
#[async_trait]
pub trait CallerTransaction: Send {
    /// The store whose records it writes.
    fn store(&self) -> StoreIdentity;

    /// [`Store::claim`](super::Store::claim), inside the transaction.
    async fn claim(&mut self, claim: &Claim) -> Result<Answer, StoreError>;

    /// Completes the record if it is running under `holder`, whatever the times on it.
    async fn complete(
        &mut self,
        holder: &Holder,
        result: Option<&StoredResult>,
    ) -> Result<Fenced, StoreError>;
}
