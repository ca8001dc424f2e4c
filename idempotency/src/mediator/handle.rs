//! A handle on a command that has been sent or enqueued, found by its key.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;
use tokio::time::Instant;

use super::{Behavior, IdempotentRequest, Mediator, Resumable};
use crate::attempt::HandlerFrame;
use crate::error::misuse;
use crate::policy::LONGEST;
use crate::result::Storable;
use crate::runtime::FIRST_RETRY;
use crate::{
    Cancellation, Delivery, Idempotency, IdempotencyError, RecordKey, RecordKeyBuilder, Stage,
    Status,
};

/// Names one command of type `R`, from [`Mediator::command`].
///
/// No behavior runs for its methods, so take the tenant from the caller's credentials. Each fails
/// with `NotFound` if the command has no record, and with `Misuse` if it was given another number of
/// tenant parts or key parts than `R` has.
#[must_use]
pub struct CommandHandle<R> {
    engine: Option<Idempotency>,
    key: RecordKeyBuilder,
    request: PhantomData<fn(R)>,
}

impl<H, Chain> Mediator<H, Chain> {
    /// A handle on the command of type `R` with this key, to signal it, cancel it or read its
    /// status.
    ///
    /// Give any further parts in the order of their fields' names, as the derive does.
    pub fn command<R>(&self, key: impl Display) -> CommandHandle<R>
    where
        R: IdempotentRequest,
        Chain: Behavior<R>,
    {
        let (engine, key) = (self.engine().cloned(), RecordKey::builder(R::SCOPE).key(key));
        CommandHandle { engine, key, request: PhantomData }
    }
}

impl<R: IdempotentRequest> CommandHandle<R> {
    /// Adds the next tenant part.
    pub fn tenant(self, part: impl Display) -> Self {
        Self { key: self.key.tenant(part), ..self }
    }

    /// Adds the next key part.
    pub fn key(self, part: impl Display) -> Self {
        Self { key: self.key.key(part), ..self }
    }

    /// Cancels the command, as [`Idempotency::cancel`] does.
    pub async fn cancel(&self) -> Result<Cancellation, IdempotencyError> {
        let (engine, key) = self.find()?;
        engine.cancel(&key).await
    }

    /// What a duplicate would get, after waiting up to `wait` for the command to complete. It runs
    /// nothing.
    ///
    /// A command that waits for a signal or a time gives `Pending`, and one that is queued or
    /// running gives `InProgress`. One that is parked, or that only its caller can finish, gives
    /// `OutcomeUnknown`, or `NotFound` if it has done nothing. All who wait for one command share
    /// one poll of the store.
    pub async fn result(&self, wait: Duration) -> Result<R::Output, R::Error> {
        let (engine, key) = self.find()?;
        R::FORMAT.decode(stored_result(engine, &key, wait).await?.as_ref())?
    }

    /// How far the command has got.
    pub async fn status(&self) -> Result<Status, IdempotencyError> {
        let (engine, key) = self.find()?;
        engine.status(&key).await
    }

    /// Sends the command a signal, as [`Idempotency::signal`] does.
    pub fn signal<'a, T: Serialize + ?Sized>(
        &'a self,
        name: &str,
        value: &T,
    ) -> BoxFuture<'a, Result<Delivery, IdempotencyError>>
    where
        R: Resumable,
    {
        match self.find() {
            Ok((engine, key)) => engine.signal(&key, name, value),
            Err(error) => Box::pin(std::future::ready(Err(error))),
        }
    }

    pub(crate) fn find(&self) -> Result<(&Idempotency, RecordKey), IdempotencyError> {
        let key = self.key.clone().build()?;
        let given = (key.tenant_parts().count(), key.key_parts().count());
        if let Some((tenants, keys)) = R::PARTS.filter(|parts| *parts != given) {
            return Err(misuse(format!(
                "a command in {:?} is named by {tenants} tenant parts and {keys} key parts, \
                 and its handle was given {} and {}",
                R::SCOPE,
                given.0,
                given.1
            )));
        }
        Ok((self.engine.as_ref().ok_or(IdempotencyError::Unguarded)?, key))
    }
}

async fn stored_result(
    engine: &Idempotency,
    key: &RecordKey,
    wait: Duration,
) -> Result<Storable, IdempotencyError> {
    let (mut watcher, give_up_at) =
        (engine.runtime().watch(*key.id()), Instant::now() + wait.min(LONGEST));
    loop {
        let record = watcher.read().await?.ok_or(IdempotencyError::NotFound)?;
        let for_now = match engine.stage(&record)? {
            Stage::Queued | Stage::Running => IdempotencyError::in_progress(FIRST_RETRY),
            Stage::Waiting => IdempotencyError::pending(
                record.entry.poll_after(record.read_at).unwrap_or(FIRST_RETRY),
            ),
            Stage::Failed if !record.is_unresolved() => return Err(IdempotencyError::NotFound),
            Stage::Failed | Stage::Parked => return Err(IdempotencyError::OutcomeUnknown),
            Stage::Succeeded | Stage::Refused | Stage::Cancelled | Stage::Completed => {
                return engine.runtime().open_result(key.id(), record.entry.result);
            }
        };
        if Instant::now() >= give_up_at {
            // If a handler is asking, tell its attempt, so that a response made from `Pending` is
            // not stored as its result.
            if let (IdempotencyError::Pending { .. }, Some(frame)) =
                (&for_now, HandlerFrame::current())
            {
                frame.attempt.meet_pending();
            }
            return Err(for_now);
        }
        watcher.rest(Some(give_up_at)).await;
    }
}

impl<R> Clone for CommandHandle<R> {
    fn clone(&self) -> Self {
        Self { engine: self.engine.clone(), key: self.key.clone(), request: PhantomData }
    }
}

impl<R> fmt::Debug for CommandHandle<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandHandle").finish_non_exhaustive()
    }
}
