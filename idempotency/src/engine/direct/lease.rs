use std::fmt;
use std::panic::resume_unwind;
use std::pin::pin;

use tracing::Instrument;
use tracing::instrument::Instrumented;

use crate::engine::Verdict;
use crate::engine::attempt::{Interruption, Unsettled};
use crate::store::{CallerTransaction, StoreError};
use crate::telemetry::{Outcome, Trace};
use crate::{Context, Format, IdempotencyError, Origin};

/// A key claimed by hand. Dropping it abandons the attempt.
///
/// It is renewed only inside [`keep_alive`](Self::keep_alive) or by [`renew`](Self::renew). Each
/// way of ending it fails with `LeaseLost` if the key was taken over.
///
/// A key claimed inside your own transaction has no lease to renew or end: complete it with the
/// store's `complete_in`, or roll back.
#[must_use = "dropping a lease abandons its attempt"]
pub struct Lease<T, E = IdempotencyError> {
    /// Is dropped inside the request's span, which the settling that follows then belongs to.
    attempt: Instrumented<Unsettled>,
    cx: Context,
    format: Format<T, E>,
    trace: Trace,
    is_in_transaction: bool,
}

impl<T, E> Lease<T, E> {
    pub(super) fn new(
        mut attempt: Unsettled,
        format: Format<T, E>,
        trace: Trace,
        is_in_transaction: bool,
    ) -> Self {
        if is_in_transaction {
            attempt.disarm();
        } else {
            attempt.if_dropped(Verdict::Doubt);
        }
        Self {
            cx: Context::for_attempt(attempt.share()),
            attempt: attempt.instrument(trace.span()),
            format,
            trace,
            is_in_transaction,
        }
    }

    /// The attempt's number, its downstream keys, and whether it is recovering.
    pub fn context(&self) -> &Context {
        &self.cx
    }

    /// Starts the lease again from now.
    pub async fn renew(&self) -> Result<(), IdempotencyError> {
        self.check_is_leased()?;
        self.attempt.inner().renew().instrument(self.trace.span()).await
    }

    /// Awaits `work` and renews the lease meanwhile.
    ///
    /// After `max_run_time` it drops `work` and gives `OutcomeUnknown`.
    pub async fn keep_alive<F: Future>(&self, work: F) -> Result<F::Output, IdempotencyError> {
        self.check_is_leased()?;
        let supervised =
            self.attempt.inner().supervise(pin!(work)).instrument(self.trace.span()).await;
        match supervised {
            Ok(output) => Ok(output),
            Err(Interruption::Panicked(panic)) => resume_unwind(panic),
            Err(Interruption::Overran) => {
                self.attempt.inner().note(|notes| notes.in_doubt = true);
                Err(IdempotencyError::OutcomeUnknown)
            }
        }
    }

    /// Completes the record with `output`, and says whether the store has confirmed that.
    pub fn complete(
        mut self,
        output: &T,
    ) -> impl Future<Output = Result<Origin, IdempotencyError>> + Send + use<T, E> {
        self.attempt.inner().note_success();
        let verdict = Verdict::Success(self.format.encode_output(output));
        self.attempt.inner_mut().if_dropped(verdict.clone());
        self.end(verdict)
    }

    /// Completes the record with `error` if that is final, and otherwise releases the key.
    pub fn fail(
        self,
        error: &E,
    ) -> impl Future<Output = Result<(), IdempotencyError>> + Send + use<T, E> {
        let verdict = self.format.judge_error(error);
        async { self.end(verdict).await.map(drop) }
    }

    /// Frees the key because nothing took effect, so that a retry runs at once.
    pub async fn release(self) -> Result<(), IdempotencyError> {
        self.end(Verdict::Failure).await.map(drop)
    }

    /// Gives the key up without knowing whether the work took effect.
    pub async fn abandon(self) -> Result<(), IdempotencyError> {
        self.end(Verdict::Doubt).await.map(drop)
    }

    async fn end(self, verdict: Verdict) -> Result<Origin, IdempotencyError> {
        self.check_is_leased()?;
        let settle = self.attempt.into_inner().settle(Some(verdict));
        let settled = settle.instrument(self.trace.span()).await;
        self.trace.finish(settled.as_ref().map(|(_, outcome)| *outcome));
        Ok(settled?.0.origin.unwrap_or(Origin::Fresh))
    }

    fn check_is_leased(&self) -> Result<(), StoreError> {
        if self.is_in_transaction {
            return Err(StoreError::misuse(
                "this key was claimed in a transaction; use the store's `complete_in`, or roll back",
            ));
        }
        Ok(())
    }
}

/// Completes a key inside the caller's transaction, for a store to wrap in its own method.
///
/// After an error the store must make it impossible to commit that transaction.
pub fn complete_in<'a, T, E>(
    lease: Lease<T, E>,
    transaction: &'a mut dyn CallerTransaction,
    output: &T,
) -> impl Future<Output = Result<(), IdempotencyError>> + Send + use<'a, T, E> {
    let Lease { attempt, format, trace, .. } = lease;
    let result = format.encode_output(output);
    async move {
        let complete = attempt.into_inner().complete_in(transaction, result);
        let completed = complete.instrument(trace.span()).await;
        trace.finish(completed.as_ref().map(|()| Outcome::Executed));
        completed
    }
}

impl<T, E> fmt::Debug for Lease<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("context", &self.cx).finish_non_exhaustive()
    }
}
