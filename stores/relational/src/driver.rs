//! What the protocol needs from a database driver.

use std::time::Duration;

use idempotency::store::{Claim, Finding, Holder, State, StoredResult};

use crate::{Param, Row, Sighting, Sql, SqlError, Statements};

/// A pool of connections to one database.
pub trait Driver: Send + Sync + 'static {
    /// Runs statements that each commit by themselves.
    type Session<'a>: Session;

    /// An open transaction that owns its connection.
    type Transaction: DriverTransaction;

    /// The dialect's statements for the store's table.
    fn statements(&self) -> &Statements;

    /// A session, which takes a connection when it first needs one and keeps it no longer than
    /// it lives.
    fn session(&self) -> Self::Session<'_>;

    /// Begins a transaction, which the server should end if it sits idle for `idle_limit`.
    fn begin(
        &self,
        isolation: Isolation,
        idle_limit: Duration,
    ) -> impl Future<Output = Result<Self::Transaction, SqlError>> + Send;

    /// The start-up check. The schema's version has already been checked.
    fn check(&self) -> impl Future<Output = Result<Vec<Finding>, SqlError>> + Send;
}

/// Somewhere to run statements.
///
/// A call can be dropped at any await point. Its connection must then not be used again unless it
/// is sound.
pub trait Session: Send {
    /// The driver's row.
    type Row: Row;

    /// Runs a statement that writes, and says how many rows it matched.
    fn execute(
        &mut self,
        sql: &Sql,
        params: &[Param<'_>],
    ) -> impl Future<Output = Result<u64, SqlError>> + Send;

    /// Runs a statement that reads.
    fn query(
        &mut self,
        sql: &Sql,
        params: &[Param<'_>],
    ) -> impl Future<Output = Result<Vec<Self::Row>, SqlError>> + Send;

    /// A shortcut, for a database that can read a record or else insert it in one statement.
    ///
    /// It must not wait for a lock.
    fn reserve(
        &mut self,
        claim: &Claim,
    ) -> impl Future<Output = Result<Reserved, SqlError>> + Send {
        let _ = claim;
        async { Ok(Reserved::Undecided) }
    }

    /// A shortcut for the statement `transition`, which says whether it applied.
    ///
    /// After `false` the protocol runs the statement itself.
    fn try_transition(
        &mut self,
        holder: &Holder,
        state: State,
        ends_in: Duration,
        result: Option<&StoredResult>,
    ) -> impl Future<Output = Result<bool, SqlError>> + Send {
        let _ = (holder, state, ends_in, result);
        async { Ok(false) }
    }
}

/// What [`Session::reserve`] did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Reserved {
    /// The record was absent, and is now running under the claim.
    Inserted,
    /// The record was there, and nothing was written.
    Found(Sighting),
    /// Nothing was written, and the protocol must look for itself.
    Undecided,
}

/// A transaction for a handler. Dropping it rolls it back.
pub trait DriverTransaction: Session + 'static {
    /// Fails if the transaction is no longer the one that began, as when the server has rolled it
    /// back after a deadlock and the handler has carried on.
    ///
    /// It also fails if a commit would roll back, which PostgreSQL reports as a success.
    fn check_is_whole(&mut self) -> impl Future<Output = Result<(), SqlError>> + Send;

    /// Whether it is known to have ended under the handler, whose writes may then have committed
    /// without the record.
    fn may_have_leaked(&self) -> bool {
        false
    }

    /// Commits.
    fn commit(self) -> impl Future<Output = Result<(), SqlError>> + Send;

    /// Rolls back.
    fn rollback(self) -> impl Future<Output = Result<(), SqlError>> + Send;
}

/// The isolation level of a handler's transaction. SQLite is always serializable.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isolation {
    /// Whatever the connection uses.
    #[default]
    Default,
    /// `READ COMMITTED`.
    ReadCommitted,
    /// `REPEATABLE READ`.
    RepeatableRead,
    /// `SERIALIZABLE`.
    Serializable,
}

impl Isolation {
    /// The level's name in SQL, unless it is the default.
    pub const fn sql(self) -> Option<&'static str> {
        match self {
            Self::Default => None,
            Self::ReadCommitted => Some("READ COMMITTED"),
            Self::RepeatableRead => Some("REPEATABLE READ"),
            Self::Serializable => Some("SERIALIZABLE"),
        }
    }
}
