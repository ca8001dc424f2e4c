//! The transaction that a handler writes in, and that the engine finishes.

use std::any::Any;
use std::fmt;

use idempotency::RecordKey;
use idempotency::store::port;
use idempotency::store::port::async_trait;
use idempotency::store::transaction::{Savepoint, Transaction};
use idempotency::store::{Entry, Fenced, StoreError};
use tokio::sync::OwnedSemaphorePermit;

use super::leak::{self, Key};
use crate::own::in_background;
use crate::protocol::{Written, execute};
use crate::seats::{Seat, Ticket};
use crate::store::Addition;
use crate::turns::LockNote;
use crate::{
    Begin, Change, DriverTransaction, Fault, Finish, Isolation, Params, Relational, Sql, SqlError,
    Write,
};

const LEAKED: &str = "the handler's own SQL committed or ended its transaction, as COMMIT, ROLLBACK \
    and on some databases DDL do, so its writes may have been committed without its result";

const BROKEN: &str = "an earlier failure has left the transaction unable to commit";

/// A driver's transaction that holds the lock on its handler's record.
pub struct HandlerTransaction {
    open: Option<Occupancy>,
    store: Relational,
    key: Key,
    pub(super) isolation: Isolation,
    pub(super) note: Option<LockNote>,
    /// One of the library's calls failed or was dropped, so only undoing everything can mend it.
    is_broken: bool,
    /// The handler has had the connection since the transaction was last known to be whole.
    is_touched: bool,
    /// The record has its ending or its new lease, without which nothing may commit.
    is_written: bool,
    has_leaked: bool,
}

/// What is given up when the transaction has ended, in that order.
struct Occupancy {
    connection: Box<dyn DriverTransaction>,
    _turn_to_write: Option<OwnedSemaphorePermit>,
    _ticket: Ticket,
}

impl Occupancy {
    async fn finish(self, finish: Finish) -> Result<(), SqlError> {
        self.connection.finish(finish).await
    }
}

impl HandlerTransaction {
    pub(super) async fn new(
        store: &Relational,
        seat: Seat,
        key: Key,
        isolation: Isolation,
    ) -> Self {
        let _turn_to_write = store.0.own.turn_to_write().await;
        Self {
            open: Some(Occupancy {
                connection: seat.connection,
                _turn_to_write,
                _ticket: seat.ticket,
            }),
            store: store.clone(),
            key,
            isolation,
            note: None,
            is_broken: false,
            is_touched: false,
            is_written: false,
            has_leaked: false,
        }
    }

    /// The driver's transaction.
    ///
    /// # Panics
    ///
    /// If it is not a `T`.
    pub fn get<T: DriverTransaction>(&self) -> &T {
        (self.connection() as &dyn Any).downcast_ref().expect("the store's own driver")
    }

    /// The same, to run the handler's statements on.
    pub fn get_mut<T: DriverTransaction>(&mut self) -> &mut T {
        self.is_touched = true;
        (self.connection_mut() as &mut dyn Any).downcast_mut().expect("the store's own driver")
    }

    fn connection(&self) -> &dyn DriverTransaction {
        &*self.open.as_ref().expect("only its end takes the transaction").connection
    }

    fn connection_mut(&mut self) -> &mut dyn DriverTransaction {
        &mut *self.open.as_mut().expect("only its end takes the transaction").connection
    }

    /// The connection. The transaction counts as broken until [`finish_call`](Self::finish_call).
    pub(super) fn start_call(&mut self) -> &mut dyn DriverTransaction {
        self.is_broken = true;
        self.connection_mut()
    }

    pub(super) fn finish_call(&mut self) {
        self.is_broken = false;
    }

    pub(super) async fn begin(&mut self, begin: &Begin<'_>) -> Result<bool, SqlError> {
        let store = self.store.clone();
        let is_locked = self.start_call().begin(store.sql(), begin).await;
        self.is_broken = matches!(&is_locked, Err(error) if error.fault() == Fault::Transient);
        is_locked
    }

    /// Fails if the transaction is broken, or with `must_be_whole` if it has ended.
    async fn prepare(&mut self, must_be_whole: bool) -> Result<(), StoreError> {
        if self.is_broken {
            return Err(StoreError::permanent(if self.has_leaked { LEAKED } else { BROKEN }));
        }
        if must_be_whole && self.is_touched {
            let store = self.store.clone();
            let checked = self.start_call().check_is_whole(store.sql()).await;
            self.conclude(checked).await?;
            self.is_touched = false;
        }
        Ok(())
    }

    /// Finishes a call. After a failure it finds out whether the handler's writes may have leaked.
    async fn conclude<T>(&mut self, result: Result<T, SqlError>) -> Result<T, StoreError> {
        let error = match result {
            Ok(value) => {
                self.finish_call();
                return Ok(value);
            }
            Err(error) => error,
        };
        self.diagnose().await?;
        Err(error.into())
    }

    async fn diagnose(&mut self) -> Result<(), StoreError> {
        let store = self.store.clone();
        let key = self.key.clone();
        self.has_leaked =
            self.has_leaked || leak::has_leaked(&store, self.start_call(), &key).await;
        if self.has_leaked { Err(StoreError::permanent(LEAKED)) } else { Ok(()) }
    }

    async fn change(&mut self, change: Change) -> Result<Fenced, StoreError> {
        let store = self.store.clone();
        let sql = store.sql();
        self.prepare(sql.optional("is_whole").is_none()).await?;
        if change.attaches() {
            store.require(Addition::StepsAndJobs).await?;
        }
        let is_applied = match self.key.clone() {
            Key::Reserved(claimed) if !self.is_written => {
                change.insert(self.start_call(), sql, &claimed).await
            }
            Key::Locked(_)
                if self.isolation == Isolation::Serializable
                    && let Some(at_place) = sql.optional("change_at_place") =>
            {
                change.apply(self.start_call(), sql, at_place).await
            }
            _ => change.apply(self.start_call(), sql, &sql.change_held).await,
        };
        if matches!(is_applied, Ok(false)) {
            return self.diagnose().await.map(|()| Fenced::Refused);
        }
        self.conclude(is_applied).await?;
        self.is_written = true;
        Ok(Fenced::Applied)
    }

    async fn create(
        &mut self,
        record: &(RecordKey, Entry),
        change: &port::Change,
    ) -> Result<Fenced, StoreError> {
        let store = self.store.clone();
        self.prepare(true).await?;
        store.require(Addition::StepsAndJobs).await?;
        let written =
            Write::creating(record, change, None).apply(self.start_call(), store.sql()).await;
        Ok(Fenced::applied_if(self.conclude(written).await? == Written::Done))
    }

    async fn control(&mut self, statement: &Sql) -> Result<(), StoreError> {
        let done = execute(self.start_call(), statement, &Params::default()).await;
        self.conclude(done).await.map(drop)
    }

    async fn finish(mut self, finish: Finish) -> Result<(), StoreError> {
        let Some(open) = self.open.take() else { return Ok(()) };
        Ok(open.finish(finish).await?)
    }
}

#[async_trait]
impl Transaction for HandlerTransaction {
    async fn write(&mut self, change: &port::Change) -> Result<Fenced, StoreError> {
        match &change.write {
            port::Write::Update(update) => self.change(Change::new(update, change)).await,
            port::Write::Create(record) => self.create(record, change).await,
            port::Write::Replace(_) => {
                Err(StoreError::misuse("a transaction cannot replace a record"))
            }
        }
    }

    async fn check_is_whole(&mut self) -> Result<(), StoreError> {
        self.prepare(true).await
    }

    /// A savepoint would be set just as well in a later transaction, so this checks first.
    async fn start_run(&mut self) -> Result<(), StoreError> {
        let store = self.store.clone();
        self.prepare(true).await?;
        self.control(&store.sql().save_run).await
    }

    async fn undo(&mut self, savepoint: Savepoint) -> Result<(), StoreError> {
        let store = self.store.clone();
        if savepoint == Savepoint::Run || self.has_leaked {
            self.prepare(false).await?;
            return self.control(&store.sql().undo_run).await;
        }
        self.control(&store.sql().undo_start).await?;
        (self.is_touched, self.is_written) = (false, false);
        Ok(())
    }

    async fn commit(self: Box<Self>) -> Result<(), StoreError> {
        if self.is_broken || (!matches!(self.key, Key::None) && !self.is_written) {
            let _ = self.finish(Finish::Rollback).await;
            return Err(StoreError::permanent(
                "the transaction lacks its record, and was rolled back",
            ));
        }
        self.finish(Finish::Commit).await
    }

    async fn rollback(self: Box<Self>) -> Result<(), StoreError> {
        self.finish(Finish::Rollback).await
    }

    fn may_have_leaked(&self) -> bool {
        self.has_leaked
    }

    fn is_exclusive(&self) -> bool {
        self.store.sql().dialect.single_writer
    }

    fn session(&self) -> Option<u64> {
        self.connection().session()
    }
}

impl Drop for HandlerTransaction {
    /// A connection that may be midway through a call is closed instead, which also rolls back.
    fn drop(&mut self) {
        if let Some(open) = self.open.take().filter(|_| !self.is_broken && !self.is_touched) {
            in_background(open.finish(Finish::Rollback));
        }
    }
}

impl fmt::Debug for HandlerTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HandlerTransaction")
            .field("isolation", &self.isolation)
            .finish_non_exhaustive()
    }
}
