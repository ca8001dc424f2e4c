//! The path of one request, whichever entry point it came by.

use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::Arc;

use tracing::Instrument;

use super::admit::Admission;
use super::attempt::{Interruption, Unsettled};
use super::tasks::Busy;
use super::{Attempt, Idempotency, Verdict};
use crate::context::Report;
use crate::store::StoredResult;
use crate::telemetry::Outcome;
use crate::{Fingerprint, Format, IdempotencyError, Policy, RecordKey};

/// How an entry point's results are stored and replayed.
pub(crate) trait Recorder {
    /// What the work gives, errors included.
    type Value;

    fn judge(&self, value: &Self::Value) -> Verdict;

    fn replay(&self, stored: Option<&StoredResult>) -> Result<Self::Value, IdempotencyError>;
}

impl<T, E> Recorder for Format<T, E> {
    type Value = Result<T, E>;

    fn judge(&self, result: &Result<T, E>) -> Verdict {
        match result {
            Ok(output) => Verdict::Success(self.encode_output(output)),
            Err(error) => self.judge_error(error),
        }
    }

    fn replay(&self, stored: Option<&StoredResult>) -> Result<Result<T, E>, IdempotencyError> {
        self.decode(stored)
    }
}

impl<T, E> Format<T, E> {
    pub(super) fn judge_error(&self, error: &E) -> Verdict {
        self.encode_error(error).map_or(Verdict::Failure, Verdict::Final)
    }
}

impl Idempotency {
    /// Runs `work` unless its key has run, and records how it ended.
    ///
    /// Somewhere inside `work`, the handler must run through [`Attempt::run_handler`]. Dropping
    /// this future drops the handler and settles the record in the background.
    #[inline]
    pub(crate) fn execute<R: Recorder, F: Future<Output = R::Value>>(
        &self,
        key: RecordKey,
        fingerprint: Fingerprint,
        policy: &Policy,
        recorder: &R,
        work: impl FnOnce(Arc<Attempt>) -> F,
    ) -> impl Future<Output = Result<(R::Value, Report), IdempotencyError>> {
        let trace = self.telemetry().request(self, &key);
        let span = trace.span();
        let request = async move {
            // In this order, a request that is cut short has been reported before `drain` returns.
            let (_busy, mut trace) = (Busy::new(self), trace);
            let attempt = match self.admit(key, fingerprint, policy).await {
                Ok(Admission::Run(attempt)) => attempt,
                Ok(Admission::Replay(stored)) => {
                    let value = recorder.replay(stored.as_ref());
                    trace.finish(value.as_ref().map(|_| Outcome::Replayed));
                    return value.map(|value| (value, Report::REPLAYED));
                }
                Err(error) => return Err(trace.fail(error)),
            };
            trace.running(attempt.grant());
            let supervised = attempt.supervise(pin!(async { work(attempt.share()).await })).await;
            match supervised {
                Ok(value) => {
                    let settled = attempt.settle(Some(recorder.judge(&value))).await;
                    trace.finish(settled.as_ref().map(|(_, outcome)| *outcome));
                    settled.map(|(report, _)| (value, report))
                }
                Err(interruption) => {
                    let _ = attempt.settle(None).await;
                    match interruption {
                        Interruption::Overran => Err(trace.fail(IdempotencyError::OutcomeUnknown)),
                        Interruption::Panicked(panic) => resume_unwind(panic),
                    }
                }
            }
        };
        request.instrument(span)
    }

    /// Runs `work` for a request that may have a key and came without one.
    ///
    /// Nothing is recorded, but the handler can use a shared transaction as it does with a key.
    pub(crate) async fn execute_keyless<T, F: Future<Output = T>>(
        &self,
        policy: &Policy,
        succeeded: impl FnOnce(&T) -> bool,
        work: impl FnOnce(Arc<Attempt>) -> F,
    ) -> Result<(T, Report), IdempotencyError> {
        let attempt = Unsettled::new(Attempt::keyless(self, &self.0.settings.with(policy)?));
        let value = work(attempt.share()).await;
        let verdict = if succeeded(&value) { Verdict::Success(None) } else { Verdict::Failure };
        let (report, _) = attempt.settle(Some(verdict)).await?;
        Ok((value, Report { origin: None, ..report }))
    }
}
