//! The handler's transaction.

use std::fmt;
use std::num::NonZeroU32;
use std::ops::{Deref, DerefMut};

use diesel::result::Error;
use diesel_async::{
    AnsiTransactionManager, AsyncConnection, AsyncPgConnection, SimpleAsyncConnection,
};
use idempotency::store::StoreError;
use idempotency::store::port::async_trait;
use idempotency::store::transaction::Lent;
use idempotency_relational::postgres::{self, ENDED, NOT_LOCKED};
use idempotency_relational::{
    Begin, DriverTransaction, Fault, Finish, HandlerTransaction, Param, Rows, Session, Sql,
    SqlError, Statements,
};

use crate::error::{classify, classify_control, code, has_code};
use crate::pool::LentConnection;
use crate::query::{execute, load};
use crate::session::{On, status};

/// A handler's transaction, from [`DieselStore::transaction`](crate::DieselStore::transaction).
///
/// It dereferences to the `AsyncPgConnection`, so pass `&mut tx` to a query. Diesel's `transaction`
/// on it makes a savepoint.
///
/// Dropping it ends nothing: the library commits or rolls back when the handler returns.
pub struct SharedTransaction(pub(crate) Lent<HandlerTransaction>);

impl Deref for SharedTransaction {
    type Target = AsyncPgConnection;

    fn deref(&self) -> &AsyncPgConnection {
        self.0.get::<DieselTransaction>().connection.as_ref().expect(UNTIL_DROPPED)
    }
}

impl DerefMut for SharedTransaction {
    fn deref_mut(&mut self) -> &mut AsyncPgConnection {
        self.0.get_mut::<DieselTransaction>().connection()
    }
}

impl fmt::Debug for SharedTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedTransaction").finish_non_exhaustive()
    }
}

const UNTIL_DROPPED: &str = "only a drop takes the connection";

/// 1 inside a transaction that Diesel knows of, and one more for each of its savepoints.
pub(crate) fn depth(connection: &mut AsyncPgConnection) -> u32 {
    status(connection).transaction_depth().ok().flatten().map_or(0, NonZeroU32::get)
}

/// A connection for a handler's transaction. If it is dropped inside that, it is closed.
pub(crate) struct DieselTransaction {
    connection: Option<Box<dyn LentConnection>>,
    session: Option<i64>,
    is_clean: bool,
}

impl DieselTransaction {
    pub(crate) fn new(connection: Box<dyn LentConnection>) -> Self {
        Self { connection: Some(connection), session: None, is_clean: true }
    }

    fn connection(&mut self) -> &mut AsyncPgConnection {
        self.connection.as_mut().expect(UNTIL_DROPPED)
    }

    /// The connection, if the handler has ended each of its savepoints and nothing more.
    fn outermost(&mut self) -> Result<&mut AsyncPgConnection, SqlError> {
        match depth(self.connection()) {
            0 => Err(SqlError::new(Fault::Permanent, EndedEarly(None))),
            1 => Ok(self.connection()),
            _ => Err(StoreError::misuse("the handler left a savepoint open").into()),
        }
    }

    /// Ends the transaction, however many savepoints Diesel counts in it.
    async fn end(&mut self, statement: &str) -> Result<(), SqlError> {
        let connection = self.connection();
        connection.batch_execute(statement).await.map_err(classify_control)?;
        *connection.transaction_state() = AnsiTransactionManager::default();
        self.is_clean = true;
        Ok(())
    }
}

#[async_trait]
impl Session for DieselTransaction {
    async fn execute(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<u64, SqlError> {
        let done = execute(self.outermost()?, sql, params).await;
        // Those with no parameters are about savepoints.
        done.map_err(if params.is_empty() { ended_early } else { classify })
    }

    async fn query(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<Rows, SqlError> {
        On(self.outermost()?).query(sql, params).await
    }
}

#[async_trait]
impl DriverTransaction for DieselTransaction {
    /// It begins through Diesel, which then makes a savepoint of a `transaction` by the handler.
    async fn begin(&mut self, sql: &Statements, begin: &Begin<'_>) -> Result<bool, SqlError> {
        let (script, session) = postgres::begin_script(sql, begin);
        self.is_clean = false;
        let begun = AnsiTransactionManager::begin_transaction_sql(self.connection(), &script).await;
        let Err(error) = begun else {
            self.session = Some(session);
            return Ok(true);
        };
        // The script failed after its `BEGIN`, and the protocol may begin again.
        if code(&error).is_some() {
            self.end("ROLLBACK").await?;
        }
        if has_code(&error, &[NOT_LOCKED]) { Ok(false) } else { Err(classify_control(error)) }
    }

    async fn check_is_whole(&mut self, sql: &Statements) -> Result<(), SqlError> {
        let rows = load(self.outermost()?, sql.section("check_is_whole"), Vec::new()).await;
        match rows.map_err(ended_early)?.is_empty() {
            true => Err(SqlError::new(Fault::Permanent, EndedEarly(None))),
            false => Ok(()),
        }
    }

    /// The server never ends a transaction and keeps its session.
    async fn was_ended_by_handler(&mut self, sql: &Statements) -> bool {
        if self.session.is_none() {
            return false;
        }
        let undone = execute(self.connection(), sql.section("undo_start"), &[]).await;
        undone.is_err_and(|error| has_code(&error, &ENDED))
    }

    fn session(&self) -> Option<u64> {
        self.session.map(i64::cast_unsigned)
    }

    async fn finish(mut self: Box<Self>, finish: Finish) -> Result<(), SqlError> {
        match finish {
            Finish::Commit => {
                self.outermost()?;
                self.end("COMMIT").await
            }
            Finish::Rollback if self.is_clean => Ok(()),
            Finish::Rollback => self.end("ROLLBACK").await,
        }
    }
}

impl Drop for DieselTransaction {
    fn drop(&mut self) {
        if !self.is_clean
            && let Some(connection) = self.connection.take()
        {
            connection.close();
        }
    }
}

/// A server that refuses a statement about a savepoint no longer has the transaction.
fn ended_early(error: Error) -> SqlError {
    let is_refusal = code(&error).is_some();
    match classify_control(error) {
        refusal if is_refusal && refusal.fault() == Fault::Permanent => {
            SqlError::new(Fault::Permanent, EndedEarly(Some(refusal)))
        }
        error => error,
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the transaction ended early: an ignored error rolled it back, or a statement ended it")]
struct EndedEarly(#[source] Option<SqlError>);
