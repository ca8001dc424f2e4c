//! The store: the protocol's steps on the store's own connections, with their retries.

mod attached;
mod claim;
mod durable;
mod lines;
mod open_index;
mod port;
mod purge;
mod queue;
mod replace;
mod schema;

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};

use idempotency::RecordId;
use idempotency::store::port::{StartUp, StoreIdentity};
use idempotency::store::{Fenced, State, StoreError};

pub(crate) use self::attached::Addition;
use self::attached::Attached;
use self::durable::Flushes;
use self::purge::Sweep;
pub(crate) use self::queue::queued;
pub use self::schema::Start;
use crate::own::{Own, OwnSession, Work};
use crate::protocol::{query, read};
use crate::retry::retry_on_conflict;
use crate::seats::Seats;
use crate::share::Sharing;
use crate::turns::{Locks, Turns};
use crate::{
    Call, Change, Dialect, Driver, Params, Rows, Shared, Sighting, Sql, SqlError, Statements, Table,
};

/// A [`Store`](idempotency::Store) on any SQL database, through its [`Driver`]. Clones are the
/// same store.
#[derive(Clone)]
pub struct Relational(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) own: Arc<Own>,
    pub(crate) identity: StoreIdentity,
    pub(crate) locks: Locks,
    pub(crate) seats: Seats,
    /// Whether the dialect has `reserve_key`, and the pool's sessions have not refused it.
    pub(crate) can_reserve: AtomicBool,
    /// How many more transactional claims read their record before they begin.
    pub(crate) early_reads: AtomicU32,
    sharing: Sharing,
    turns: Turns,
    start_up: Arc<StartUp>,
    has_started: AtomicBool,
    attached: Attached,
    flushes: Flushes,
    sweeps: [Mutex<Sweep>; 2],
}

impl Relational {
    /// The store. It does not touch the database until it is used.
    pub fn new(driver: impl Driver, dialect: Dialect, table: Table) -> Self {
        let sql = Arc::new(Statements::new(dialect, table));
        Self::on(Own::new(Arc::new(driver), sql), StoreIdentity::unique(), Arc::default())
    }

    fn on(own: Arc<Own>, identity: StoreIdentity, start_up: Arc<StartUp>) -> Self {
        Self(Arc::new(Inner {
            seats: Seats::new(&own),
            sharing: Sharing::new(&own),
            can_reserve: own.sql.optional("reserve_key").is_some().into(),
            early_reads: AtomicU32::new(0),
            own,
            identity,
            locks: Locks::default(),
            turns: Turns::default(),
            start_up,
            has_started: AtomicBool::new(false),
            attached: Attached::default(),
            flushes: Flushes::default(),
            sweeps: Default::default(),
        }))
    }

    /// Lets the findings of the start-up check that have these names pass.
    pub fn accept(&self, checks: impl IntoIterator<Item: Into<String>>) {
        self.0.start_up.accept(checks);
    }

    /// Its statements.
    pub fn sql(&self) -> &Statements {
        &self.0.own.sql
    }

    pub(crate) fn link(&self, work: Work) -> OwnSession<'_> {
        self.0.own.link(work)
    }

    /// One statement that reads.
    pub(crate) async fn select(
        &self,
        work: Work,
        sql: &Sql,
        params: &Params<'_>,
    ) -> Result<Rows, SqlError> {
        retry_on_conflict(|| async { query(&mut self.link(work), sql, params).await }).await
    }

    /// What came of a call that may share a statement, or `None` if it must go alone.
    async fn share(&self, call: Call) -> Result<Option<Shared>, SqlError> {
        let id = *call.id();
        let shared = self.0.sharing.submit(call).await?;
        if let Some(Shared::Found(seen)) = &shared {
            self.ensure_durable(&id, &seen.entry, seen.now).await?;
        }
        Ok(shared)
    }

    /// The record as it is committed, without waiting for any lock.
    pub(crate) async fn read(&self, id: &RecordId) -> Result<Option<Sighting>, SqlError> {
        match self.share(Call::Read(*id)).await? {
            Some(Shared::Found(seen)) => Ok(Some(seen)),
            Some(Shared::Absent) => Ok(None),
            _ => {
                retry_on_conflict(|| async { self.read_on(&mut self.link(Work::Other), id).await })
                    .await
            }
        }
    }

    /// Like [`read`](Self::read), on a link that is in no transaction.
    async fn read_on(
        &self,
        link: &mut OwnSession<'_>,
        id: &RecordId,
    ) -> Result<Option<Sighting>, SqlError> {
        let seen = read(link, &self.sql().read, id).await?;
        if let Some(seen) = seen.as_ref().filter(|seen| seen.entry.state == State::Completed) {
            // It may need a connection, and must not wait for one while it holds another.
            link.give_back();
            self.ensure_durable(id, &seen.entry, seen.now).await?;
        }
        Ok(seen)
    }

    async fn change(&self, change: Change) -> Result<Fenced, StoreError> {
        if let Some(Shared::Applied) = self.share(Call::Change(Box::new(change.clone()))).await? {
            return Ok(Fenced::Applied);
        }
        // A slow server brings resends in crowds, and would be slower still if each went alone.
        match self.share(Call::Read(change.update.holder.id)).await? {
            Some(Shared::Absent) => return Ok(Fenced::Refused),
            Some(Shared::Found(seen)) if !change.may_apply_to(&seen) => {
                return Ok(Fenced::applied_if(change.is_done_in(&seen)));
            }
            _ => {}
        }
        let is_applied = Box::pin(retry_on_conflict(|| self.change_alone(&change))).await?;
        Ok(Fenced::applied_if(is_applied))
    }

    async fn change_alone(&self, change: &Change) -> Result<bool, SqlError> {
        let (sql, mut link) = (self.sql(), self.link(Work::Started));
        if change.attaches() {
            link.begin().await?;
        }
        let is_applied = change.apply(&mut link, sql, &sql.change).await;
        let is_applied = link.conclude(is_applied).await?;
        if is_applied || change.update.state == State::Running {
            return Ok(is_applied);
        }
        // It may be a resend of a call that did apply.
        let seen = self.read_on(&mut link, &change.update.holder.id).await?;
        Ok(seen.is_some_and(|seen| change.is_done_in(&seen)))
    }
}

impl fmt::Debug for Relational {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relational")
            .field("kind", &self.sql().dialect.kind)
            .field("table", &format_args!("{}", self.sql().table()))
            .finish()
    }
}
