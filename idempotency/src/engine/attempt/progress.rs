//! How far the handler got, and what the record must therefore say.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Attempt;
use super::sharing::Slot;
use crate::context::Report;
use crate::result::Encoded;
use crate::sync::lock;
use crate::{Format, IdempotencyError};

/// What a result means for its record.
#[derive(Debug, Clone)]
pub(crate) enum Verdict {
    /// It took effect. Commit any transaction, and complete.
    Success(Encoded),
    /// An error that is the answer. Roll back, and complete.
    Final(Encoded),
    /// Nothing took effect. Roll back, and release.
    Failure,
    /// Something may have. Roll back, and abandon.
    Doubt,
}

#[derive(Default)]
pub(super) struct Progress {
    handler: Handler,
    pub(super) notes: Report,
    pub(super) transaction: Slot,
    /// A renewal was left out because the transaction's lock stood in for the lease.
    pub(super) renewal_due: bool,
    pub(super) lost: bool,
    pub(super) closed: bool,
}

/// The handler's own outcome, whatever the behaviors around it make of it.
#[derive(Default)]
enum Handler {
    /// It has not run, or has failed cleanly.
    #[default]
    NoEffect,
    /// It is running. If this is the last word, it was dropped or panicked.
    Running,
    /// It succeeded with no transaction open, so nothing can undo its effect.
    Succeeded,
    /// It succeeded in a transaction, so its effect waits on the commit.
    Uncommitted,
    Final(Encoded),
}

impl Progress {
    /// Notes that a handler which has succeeded may have had effects that no rollback undoes.
    pub(super) fn doubt_unless_committed(&mut self) {
        self.notes.in_doubt |= matches!(self.handler, Handler::Uncommitted);
    }

    /// Decides how the attempt ended. `chain` is `None` if it gave no result.
    pub(super) fn close(&mut self, chain: Option<Verdict>) -> Verdict {
        self.closed = true;
        let Report { in_doubt, curable, .. } = self.notes;
        let is_in_transaction = self.transaction.is_open();
        match (std::mem::take(&mut self.handler), chain) {
            (Handler::Uncommitted, Some(success @ Verdict::Success(_))) => success,
            (Handler::Succeeded, Some(success @ Verdict::Success(_))) => {
                // A behavior began this transaction later, so a failed commit undoes only a part.
                self.notes.in_doubt |= is_in_transaction;
                success
            }
            // Its effect stands even though its result is gone, so the key must not run again.
            (Handler::Succeeded, _) if is_in_transaction => Verdict::Final(None),
            (Handler::Succeeded, _) => Verdict::Success(None),
            (Handler::Running, _) | (_, Some(Verdict::Doubt)) => Verdict::Doubt,
            _ if in_doubt => Verdict::Doubt,
            (_, Some(success @ Verdict::Success(_))) => success,
            (_, Some(Verdict::Final(error))) if !curable => Verdict::Final(error),
            (Handler::Final(error), _) => Verdict::Final(error),
            (Handler::NoEffect | Handler::Uncommitted, _) => Verdict::Failure,
        }
    }
}

impl Attempt {
    /// Runs the handler if it may run, and notes how it ended.
    #[expect(clippy::manual_async_fn, reason = "an `async fn` would hold the request twice")]
    #[inline]
    pub(crate) fn run_handler<T, E, F>(
        self: Arc<Self>,
        format: &Format<T, E>,
        handler: impl FnOnce() -> F,
    ) -> impl Future<Output = Result<T, E>>
    where
        E: From<IdempotencyError>,
        F: Future<Output = Result<T, E>>,
    {
        async move {
            if self.claim.is_none() && self.forget_last_run() {
                self.undo().await;
            }
            if let Err(refusal) = self.start_handler() {
                return match refusal {
                    Refusal::Error(error) => Err(error.into()),
                    Refusal::Final(error) => format.decode(error.as_ref())?,
                };
            }
            let result = handler().await;
            let Err(error) = &result else {
                self.note_success();
                return result;
            };
            if self.note_failure(format.encode_error(error)) {
                self.undo().await;
            }
            result
        }
    }

    /// Rolls back what a run of the handler wrote, so that it can run again.
    fn undo(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.roll_back().await;
            self.renew_if_due().await;
        })
    }

    fn start_handler(&self) -> Result<(), Refusal> {
        let mut progress = lock(&self.progress);
        let error = match &progress.handler {
            _ if progress.closed => IdempotencyError::Unguarded,
            _ if progress.lost => IdempotencyError::LeaseLost,
            _ if progress.notes.in_doubt && self.claim.is_some() => {
                IdempotencyError::OutcomeUnknown
            }
            Handler::Running | Handler::Succeeded | Handler::Uncommitted => {
                IdempotencyError::OutcomeUnknown
            }
            Handler::Final(error) => return Err(Refusal::Final(error.clone())),
            Handler::NoEffect => {
                progress.handler = Handler::Running;
                progress.notes.curable = false;
                return Ok(());
            }
        };
        Err(Refusal::Error(error))
    }

    /// Says whether a transaction is open.
    fn note_failure(&self, final_error: Option<Encoded>) -> bool {
        let mut progress = lock(&self.progress);
        let final_error = final_error.filter(|_| !progress.notes.curable);
        progress.handler = final_error.map_or(Handler::NoEffect, Handler::Final);
        progress.transaction.is_open()
    }

    /// With no key, a behavior may run the handler as often as it likes. Says whether the last run
    /// was dropped midway, so that its writes must go.
    fn forget_last_run(&self) -> bool {
        matches!(std::mem::take(&mut lock(&self.progress).handler), Handler::Running)
    }

    /// Notes that the handler, or a caller who is its own handler, has succeeded.
    pub(in crate::engine) fn note_success(&self) {
        let mut progress = lock(&self.progress);
        let is_in_transaction = progress.transaction.is_open();
        progress.handler =
            if is_in_transaction { Handler::Uncommitted } else { Handler::Succeeded };
    }
}

enum Refusal {
    Error(IdempotencyError),
    Final(Encoded),
}
