//! Gives one enqueued command a record, and its place in its entity's line.

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::{Command, FIRST_RETRY, Priority, Runtime, StoredCommand};
use crate::jobs::{self, EnqueueRefusal, JobEvent, Next, Seen};
use crate::policy::Settings;
use crate::seal::Place;
use crate::store::transaction::CallerTransaction;
use crate::store::{
    Cause, Change, Failure, Fenced, Job, JobKind, Queued, Record, State, StoreError,
};
use crate::{IdempotencyError, RecordId};

/// How many times to try again when the record changes between the read and the write.
const MAX_RACES: usize = 3;

/// Whether an earlier relay may already have created this command's record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Earlier {
    No,
    MayBeThere,
    /// It may have, and so long ago that the record could have completed and been purged.
    MayHaveExpired,
}

/// What an enqueue found or left under its command's key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placed {
    /// A worker will finish it.
    Open,
    Succeeded,
    /// It was cancelled, or ended in a final error, at this time by the store's clock.
    FailedAt(u64),
}

/// Makes the calls for one command: on the store, or inside the caller's transaction.
struct Calls<'a> {
    runtime: &'a Runtime,
    settings: &'a Settings,
    transaction: Option<&'a mut dyn CallerTransaction>,
}

impl Calls<'_> {
    async fn write(&mut self, change: &Change) -> Result<Fenced, StoreError> {
        let (runtime, limit) = (self.runtime, self.settings.store_timeout);
        match &mut self.transaction {
            Some(it) => runtime.call_once(change.name(), limit, it.write(change)).await,
            None => runtime.call_now(change.name(), limit, || runtime.store.write(change)).await,
        }
    }

    async fn get(&mut self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        let (runtime, limit) = (self.runtime, self.settings.store_timeout);
        match &mut self.transaction {
            Some(it) => runtime.call_once("get", limit, it.get(id)).await,
            None => runtime.call_now("get", limit, || runtime.store.get(id)).await,
        }
    }

    async fn peek(&mut self, id: &RecordId) -> Result<Option<Queued>, StoreError> {
        let (runtime, limit, queue) =
            (self.runtime, self.settings.store_timeout, self.runtime.store.queue()?);
        match &mut self.transaction {
            Some(it) => runtime.call_once("peek", limit, it.peek(id)).await,
            None => runtime.call_now("peek", limit, || queue.peek(id)).await,
        }
    }

    /// Creates or updates the command's record.
    async fn store(
        &mut self,
        command: &Command,
        earlier: Earlier,
    ) -> Result<Placed, IdempotencyError> {
        let (runtime, settings, id) = (self.runtime, self.settings, command.key.id());
        runtime.store.queue()?;
        command.entity.as_ref().map(|_| runtime.store.lines()).transpose()?;
        runtime.note_record(&command.key);
        let job =
            Job::new(JobKind::Enqueued, runtime.seal(id, Place::Job, command.payload.clone()));
        let fingerprint =
            runtime.bound_fingerprint(id, command.fingerprint, command.entity.is_some());
        // The job sleeps until its turn, except in a caller's transaction. Nothing passes the
        // entity on after that commit, so the job must be due for a worker to do it.
        let sleeps_for = command.line().filter(|_| self.transaction.is_none());
        let in_line = sleeps_for.map(|entity| {
            Failure::new(Cause::InLine, 0, runtime.seal_error(id, &entity.to_string()))
        });
        let (record, may_have_run) = (
            (command.key.clone(), fingerprint, command.retention),
            earlier == Earlier::MayHaveExpired,
        );
        let mut change =
            jobs::enqueued(record, (job.clone(), command.delay), may_have_run, in_line);
        for _ in 0..MAX_RACES {
            if self.write(&change).await?.is_applied() {
                if command.delay.is_zero() && sleeps_for.is_none() {
                    runtime.enqueued.notify_waiters();
                }
                return Ok(Placed::Open);
            }
            // The write was refused but there is no record, so an open transaction holds the key.
            let Some(record) = self.get(id).await? else { break };
            let (stored, limit) = (&record.entry.fingerprint, settings.store_timeout);
            if let Err(error) = runtime.verify(id, stored, command.fingerprint, None, limit).await {
                let fields = StoredCommand::read(&command.payload).and_then(|it| it.fields);
                return Err(runtime.explain(error, &command.key, fields.as_deref()).await);
            }
            let is_open = record.entry.state != State::Completed;
            let queued =
                if record.entry.marks.has_job && is_open { self.peek(id).await? } else { None };
            let owner_may_live =
                runtime.owner_may_live(queued.as_ref().map_or(&record, |it| &it.record), settings);
            let event =
                JobEvent::Enqueued { job: job.clone(), delay: command.delay, owner_may_live };
            change = match event
                .decide(queued.as_ref().map_or(Seen::Record(&record), Seen::Job), settings)
            {
                Next::Proceed if is_open => return Ok(Placed::Open),
                Next::Proceed => {
                    return Ok(match runtime.open_result(id, record.entry.result) {
                        Err(IdempotencyError::Cancelled) => Placed::FailedAt(record.entry.ends_at),
                        Ok(Some(it)) if it.is_final_error() => {
                            Placed::FailedAt(record.entry.ends_at)
                        }
                        _ => Placed::Succeeded,
                    });
                }
                Next::Write(change) => change,
                Next::Refuse(EnqueueRefusal::Running(left)) => {
                    return Err(IdempotencyError::in_progress(left));
                }
                // An earlier relay stored the command with its job, so the outbox can let it go.
                Next::Refuse(EnqueueRefusal::Parked)
                    if earlier != Earlier::No && queued.is_some() =>
                {
                    return Ok(Placed::Open);
                }
                Next::Refuse(EnqueueRefusal::Parked) => {
                    return Err(IdempotencyError::OutcomeUnknown);
                }
            };
        }
        Err(IdempotencyError::in_progress(FIRST_RETRY))
    }
}

impl Runtime {
    /// Stores `command` so that a worker will finish it. It succeeds if the command has already
    /// completed.
    pub(crate) async fn enqueue(
        &self,
        command: &Command,
        priority: Priority<'_>,
        settings: &Settings,
        earlier: Earlier,
    ) -> Result<Placed, IdempotencyError> {
        let pass = self.gate.pass(priority, command.key.scope(), settings.store_timeout).await?;
        let placed =
            Calls { runtime: self, settings, transaction: None }.store(command, earlier).await?;
        drop(pass);
        if let Some(entity) = command.line().filter(|_| placed == Placed::Open) {
            Box::pin(self.join_line(entity, command.key.id())).await?;
        }
        Ok(placed)
    }

    /// Like `enqueue`, but takes effect only if the caller's transaction commits.
    pub(crate) async fn enqueue_in(
        &self,
        transaction: &mut dyn CallerTransaction,
        command: &Command,
        settings: &Settings,
    ) -> Result<(), IdempotencyError> {
        self.check_store_is(transaction.store())?;
        let mut calls = Calls { runtime: self, settings, transaction: Some(&mut *transaction) };
        let placed = calls.store(command, Earlier::No).await?;
        if let Some(entity) = command.line().filter(|_| placed == Placed::Open) {
            self.call_once(
                "join",
                settings.store_timeout,
                transaction.join(entity.id(), command.key.id()),
            )
            .await?;
        }
        Ok(())
    }
}

/// Enqueues commands concurrently, but those of one entity in sequence. After one fails, the later
/// ones of its entity fail too.
#[derive(Default)]
pub(crate) struct InOrder(
    foldhash::HashMap<RecordId, oneshot::Receiver<Result<(), IdempotencyError>>>,
);

impl InOrder {
    pub(crate) fn then<'a, T, F: Future<Output = Result<T, IdempotencyError>> + Send + 'a>(
        &mut self,
        line: Option<RecordId>,
        enqueue: F,
    ) -> BoxFuture<'a, Result<T, IdempotencyError>> {
        let Some(line) = line else { return Box::pin(enqueue) };
        let (done, heard) = oneshot::channel();
        let before = self.0.insert(line, heard);
        Box::pin(async move {
            let in_turn = async {
                if let Some(before) = before {
                    before.await.unwrap_or(Err(IdempotencyError::OutcomeUnknown))?;
                }
                enqueue.await
            };
            let enqueued = in_turn.await;
            let _ = done.send(enqueued.as_ref().map(drop).map_err(Clone::clone));
            enqueued
        })
    }
}
