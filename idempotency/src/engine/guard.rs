//! The engine as a behavior in a mediator's chain.

use super::Idempotency;
use crate::context::Report;
use crate::error::misuse;
use crate::{Context, Fingerprint, IdempotencyError, IdempotentRequest, Next, RecordKey};

impl Idempotency {
    #[expect(clippy::manual_async_fn, reason = "an `async fn` would hold the request twice")]
    #[inline]
    pub(crate) fn guard<R: IdempotentRequest>(
        &self,
        request: R,
        cx: &mut Context,
        next: &impl Next<R>,
    ) -> impl Future<Output = Result<R::Output, R::Error>> + Send {
        async move {
            match cx.guarded_by().map(|attempt| attempt.is_open()) {
                // A chain that holds two engines claims once.
                Some(true) => return next.run(request, cx).await,
                // An outer behavior dropped that attempt while it ran, and is trying again.
                Some(false) => cx.leave(Report::IN_DOUBT),
                None => {}
            }
            let identity = self.identify(&request, cx);
            let inner = &mut *cx;
            let work = move |attempt| {
                inner.enter(attempt);
                next.run(request, inner)
            };
            let answer = match identity {
                Ok(Some((key, fingerprint))) => {
                    self.execute(key, fingerprint, &R::POLICY, &R::FORMAT, work).await
                }
                Ok(None) => Box::pin(self.execute_keyless(&R::POLICY, Result::is_ok, work)).await,
                Err(error) => {
                    self.telemetry().refused(R::SCOPE, &error);
                    Err(error)
                }
            };
            let (result, report) = answer.unwrap_or_else(|error| {
                let report = Report::of_error(&error);
                (Err(error.into()), report)
            });
            cx.leave(report);
            result
        }
    }

    #[inline]
    fn identify<R: IdempotentRequest>(
        &self,
        request: &R,
        cx: &Context,
    ) -> Result<Option<(RecordKey, Fingerprint)>, IdempotencyError> {
        self.0.scopes.register::<R>()?;
        if cx.held_writer().is_some_and(|kind| kind == self.0.store.kind()) {
            return Err(misuse(
                "a guarded request cannot be sent while its sender's transaction is a \
                 database's only writer; send it before asking for the transaction",
            ));
        }
        identity_of(request)
    }
}

/// The key and fingerprint of a request that has a key.
#[inline]
pub(super) fn identity_of<R: IdempotentRequest>(
    request: &R,
) -> Result<Option<(RecordKey, Fingerprint)>, IdempotencyError> {
    match request.record_key()? {
        None => Ok(None),
        // Otherwise a hand-written key could slip past the check for clashing scopes.
        Some(key) if !key.is_in(R::SCOPE) => {
            Err(IdempotencyError::invalid_key("`record_key` must use the request's `SCOPE`"))
        }
        Some(key) => Ok(Some((key, request.fingerprint()?))),
    }
}
