//! The ways to hand a command to a worker.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::attempt::{Commands, Report, When};
use crate::engine::Reporter;
use crate::error::misuse;
use crate::mediator::request::{fields_of, identity_of, store_command};
use crate::policy::{LONGEST, Settings};
use crate::runtime::{Command, Earlier, InOrder, Priority, StoredCommand};
use crate::store::transaction::CallerTransaction;
use crate::{Behavior, Context, Idempotency, IdempotencyError, Mediator, Resumable, StepFuture};

/// How many commands `enqueue_all` has in flight: enough to fill a store's batched statements.
const BULK: usize = 512;

impl Context {
    /// Asks a worker to wait this long before it tries the command again, as a provider's
    /// `Retry-After` does. Call it before you return the error.
    ///
    /// The failure does not count towards `max_attempts`, until the command has been put off for a
    /// day without progress. The wait is at most a day. The worker that ran the command also holds
    /// back the rest of its scope meanwhile, for at most an hour.
    pub fn retry_after(&self, wait: Duration) {
        self.note_retry_after(wait);
    }

    /// Has a [`Worker`](crate::Worker) send `command` if, and only if, this attempt completes with
    /// `Ok`. It is stored in the same write as the completion, and so commits with the handler's
    /// transaction.
    ///
    /// The command runs once under its own key, so make that key from this request's. Commands of one
    /// entity run in the order in which they were enqueued, and others in any.
    ///
    /// # Errors
    ///
    /// `Misuse` inside a step, outside a guarded request, on a store with no queue, or past 10,000
    /// commands or 8 MiB in one attempt. `ChildRefused` if the command has no valid key, is over
    /// `max_result_size`, or differs from one that was enqueued here under the same key.
    pub fn enqueue<R: Resumable>(&self, command: R) -> Result<(), IdempotencyError> {
        self.enqueue_after(Duration::ZERO, command)
    }

    /// Like [`enqueue`](Self::enqueue), to run no sooner than `delay` after the completion.
    pub fn enqueue_after<R: Resumable>(
        &self,
        delay: Duration,
        command: R,
    ) -> Result<(), IdempotencyError> {
        self.hold(When::Success, R::SCOPE, &|defaults| prepare(&command, delay, defaults))
    }

    /// Like [`enqueue`](Self::enqueue), if and only if the request ends in a
    /// [final error](crate::FinalError) or is cancelled, in this attempt or a later one.
    ///
    /// It counts as the undo of the step, child or call before it, and is stored with the attempt's
    /// next write. For a step, prefer [`undo`](StepFuture::undo), which is stored with its result.
    pub fn on_final_error<R: Resumable>(&self, command: R) -> Result<(), IdempotencyError> {
        self.hold(When::FinalError, R::SCOPE, &|defaults| {
            prepare(&command, Duration::ZERO, defaults)
        })
    }

    fn hold(&self, when: When, scope: &str, prepare: &Prepare<'_>) -> Result<(), IdempotencyError> {
        match self.guarded_by() {
            Some(attempt) => Commands::add(attempt, when, self.is_for_step(), prepare)
                .map_err(|error| attempt.fail_handler(error.of_child(scope))),
            None if self.is_for_test() => prepare(&Settings::DEFAULT).map(drop),
            None => Err(misuse(
                "only the handler of a guarded request can enqueue through its context; \
                 elsewhere use `Mediator::enqueue`",
            )),
        }
    }
}

impl<'a, T, F> StepFuture<'a, T, F> {
    /// Has a [`Worker`](crate::Worker) send the command that `undo` makes of the step's result, if
    /// the request ends in a [final error](crate::FinalError) or is cancelled. A success discards it.
    ///
    /// It is stored in the same write as that result, so it runs even if the attempt that ends the
    /// request never comes to this step. It runs once under its own key, so make that key from this
    /// request's. The limits and errors are those of [`Context::enqueue`].
    pub fn undo<C: Resumable>(self, undo: impl FnOnce(&T) -> C + Send + 'a) -> Self {
        self.with_undo(Box::new(|value, defaults| {
            prepare(&undo(value), Duration::ZERO, defaults)
                .map_err(|error| error.of_child(C::SCOPE))
        }))
    }
}

impl<H, Chain> Mediator<H, Chain> {
    /// Stores `command` for a [`Worker`](crate::Worker) to send, and returns once that is durable.
    ///
    /// No behavior runs now, so authorize and validate the command first. Enqueueing it again only
    /// cuts short a delay, and does nothing once it has completed.
    ///
    /// # Errors
    ///
    /// `FingerprintMismatch` if its key is bound to other content, `InProgress` if a caller who
    /// sent it is still running it, `OutcomeUnknown` if it is parked, and the errors of the store. After
    /// `Store` the command may have been stored all the same, so enqueue it again until
    /// that succeeds.
    pub fn enqueue<R>(&self, command: R) -> impl Future<Output = Result<(), R::Error>> + Send
    where
        R: Resumable,
        Chain: Behavior<R>,
    {
        self.enqueue_after(Duration::ZERO, command)
    }

    /// Like [`enqueue`](Self::enqueue), to run no sooner than `delay` from now.
    pub fn enqueue_after<R>(
        &self,
        delay: Duration,
        command: R,
    ) -> impl Future<Output = Result<(), R::Error>> + Send
    where
        R: Resumable,
        Chain: Behavior<R>,
    {
        let engine = self.engine().ok_or(IdempotencyError::Unguarded);
        async move { Ok(engine?.accept(command, delay, Priority::Caller).await?) }
    }

    /// Like [`enqueue`](Self::enqueue) for each of `commands`, at the store's bulk rate.
    ///
    /// It takes them from the iterator as it goes, and gives way to callers without being shed. It
    /// stops at the first error, with some of them stored, so call it again with them all.
    pub fn enqueue_all<R>(
        &self,
        commands: impl IntoIterator<Item = R, IntoIter: Send>,
    ) -> impl Future<Output = Result<(), R::Error>> + Send
    where
        R: Resumable,
        Chain: Behavior<R>,
    {
        let (engine, commands) =
            (self.engine().ok_or(IdempotencyError::Unguarded), commands.into_iter());
        async move {
            let engine = engine?;
            let mut order = InOrder::default();
            let accept = |command: R| {
                let line = command.__entity().ok().flatten().map(|entity| *entity.id());
                order.then(line, engine.accept(command, Duration::ZERO, Priority::Worker))
            };
            Ok(stream::iter(commands)
                .map(Ok)
                .try_for_each_concurrent(engine.runtime().at_once(BULK), accept)
                .await?)
        }
    }
}

impl Idempotency {
    fn accept<R: Resumable>(
        &self,
        command: R,
        delay: Duration,
        priority: Priority<'static>,
    ) -> BoxFuture<'_, Result<(), IdempotencyError>> {
        let prepared = self.prepare_command(&command, delay);
        Box::pin(self.store_command(R::SCOPE, prepared, priority))
    }

    fn prepare_command<R: Resumable>(
        &self,
        command: &R,
        delay: Duration,
    ) -> Result<(Command, Settings), IdempotencyError> {
        self.reserve_scope::<R>(R::SCOPE)?;
        Ok((prepare(command, delay, &self.runtime().defaults)?, self.settings(&R::POLICY)?))
    }

    async fn store_command(
        &self,
        scope: &str,
        prepared: Result<(Command, Settings), IdempotencyError>,
        priority: Priority<'static>,
    ) -> Result<(), IdempotencyError> {
        let reporter = Reporter::untraced(scope, prepared.as_ref().ok().map(|it| &it.0.key), None);
        let accept = async {
            let (mut command, settings) = prepared?;
            if let Some(child) = reporter.child() {
                child.check_can_write_to(self.runtime())?;
                child.announce(self.runtime(), command.key.id()).await?;
                command.retention = command.retention.max(child.least_retention());
                child.parent().claim().inspect(|parent| command.set_parent(&parent.key));
            }
            self.keep_purging(command.retention);
            // Detach the write: if it were dropped midway, it could still reach the store much
            // later.
            let runtime = Arc::clone(self.runtime());
            let enqueue =
                async move { runtime.enqueue(&command, priority, &settings, Earlier::No).await };
            self.runtime()
                .tasks
                .start(Box::pin(enqueue))
                .await
                .unwrap_or(Err(IdempotencyError::OutcomeUnknown))
        };
        let accepted = accept.await;
        reporter.end(accepted.map(|_| Report::of_replay(None))).map(drop)
    }
}

/// Enqueues `command` inside the caller's transaction, for a store to wrap in its own method.
///
/// After an error the transaction must roll back, at least to a savepoint from before the call.
pub fn enqueue_in<'a, R: Resumable>(
    engine: &'a Idempotency,
    transaction: &'a mut dyn CallerTransaction,
    command: R,
) -> impl Future<Output = Result<(), R::Error>> + Send + use<'a, R> {
    let prepared = engine.prepare_command(&command, Duration::ZERO);
    async move {
        let (command, settings) = prepared?;
        engine.keep_purging(command.retention);
        Ok(Box::pin(engine.runtime().enqueue_in(transaction, &command, &settings)).await?)
    }
}

type Prepare<'a> = dyn Fn(&Settings) -> Result<Command, IdempotencyError> + 'a;

fn prepare<R: Resumable>(
    command: &R,
    delay: Duration,
    defaults: &Settings,
) -> Result<Command, IdempotencyError> {
    let no_key = || IdempotencyError::invalid_key("a command needs its key to be enqueued");
    let (key, fingerprint) = identity_of(command)?.ok_or_else(no_key)?;
    let settings = defaults.with(&R::POLICY)?;
    let entity = command.__entity()?;
    let payload = StoredCommand::payload(
        store_command(command)?,
        entity.as_ref(),
        fields_of(command),
        &settings,
    )?;
    Ok(Command {
        key,
        fingerprint,
        retention: settings.retention,
        delay: delay.min(LONGEST),
        payload,
        entity,
    })
}
