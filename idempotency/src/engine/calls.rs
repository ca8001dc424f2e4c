//! How the engine calls its store: resending what failed, within a time limit.

use std::future::{poll_fn, ready};
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::sleep;

use super::Idempotency;
use crate::store::StoreError;
use crate::telemetry::StoreTrace;

impl Idempotency {
    /// Sends a call until it is answered, fails for good, or has taken `timeout`.
    pub(super) async fn call<T, F>(
        &self,
        name: &'static str,
        timeout: Duration,
        mut send: impl FnMut() -> F,
    ) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>> + Unpin,
    {
        let trace = self.telemetry().store_call(name);
        let mut sent = trace.in_span(&mut send);
        let first = match poll_fn(|cx| Poll::Ready(trace.in_span(|| sent.poll_unpin(cx)))).await {
            Poll::Ready(Ok(answer)) => {
                trace.finish(None);
                return Ok(answer);
            }
            Poll::Ready(Err(error)) => ready(Err(error)).left_future(),
            Poll::Pending => sent.right_future(),
        };
        // Boxed, so that a store which answers at once pays nothing for the state of waiting.
        Box::pin(persist(first, send, timeout, trace)).await
    }

    /// Sends a call once, as a step inside a transaction must be.
    pub(super) async fn call_once<T>(
        &self,
        name: &'static str,
        timeout: Duration,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let trace = self.telemetry().store_call(name);
        let answer = within(timeout, &trace, pin!(call)).await;
        let answer = answer.unwrap_or_else(|| Err(timed_out(timeout)));
        trace.finish(answer.as_ref().err());
        answer
    }
}

/// Waits for the `first` send, and sends again after each transient error.
async fn persist<T, F: Future<Output = Result<T, StoreError>>>(
    first: impl Future<Output = F::Output>,
    mut send: impl FnMut() -> F,
    timeout: Duration,
    trace: StoreTrace<'_>,
) -> Result<T, StoreError> {
    let mut last_error = None;
    let resend = async {
        let mut backoff = Backoff::up_to(Duration::from_millis(250));
        let mut answer = first.await;
        while answer.as_ref().is_err_and(StoreError::is_transient) {
            last_error = answer.err();
            backoff.pause().await;
            answer = send().await;
        }
        answer
    };
    let answer = within(timeout, &trace, pin!(resend)).await;
    let answer = answer.unwrap_or_else(|| Err(last_error.unwrap_or_else(|| timed_out(timeout))));
    trace.finish(answer.as_ref().err());
    answer
}

fn timed_out(timeout: Duration) -> StoreError {
    StoreError::transient(format!("the store did not answer within {timeout:?}"))
}

/// Like Tokio's `timeout`, in the call's span, but it makes no timer for a future that is ready.
///
/// It borrows the future, since each layer that owned it would copy it.
fn within<F: Future>(
    limit: Duration,
    trace: &StoreTrace<'_>,
    mut future: Pin<&mut F>,
) -> impl Future<Output = Option<F::Output>> {
    let mut timer = None;
    poll_fn(move |cx| match trace.in_span(|| future.as_mut().poll(cx)) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => {
            timer.get_or_insert_with(|| Box::pin(sleep(limit))).as_mut().poll(cx).map(|()| None)
        }
    })
}

/// Pauses that double, each shortened at random so that callers drift apart.
///
/// The generator is one that can be seeded, so that a simulation can be replayed.
pub(super) struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub(super) fn up_to(longest: Duration) -> Self {
        Self { next: Duration::from_millis(10), longest }
    }

    pub(super) async fn pause(&mut self) {
        sleep(self.next.mul_f32(1.0 - fastrand::f32() / 2.0)).await;
        self.next = self.longest.min(self.next * 2);
    }
}
