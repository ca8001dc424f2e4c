//! How the engine calls its store: resending what failed, within a time limit.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use tokio::time::sleep;
use tracing::Span;

use super::Idempotency;
use crate::store::StoreError;

impl Idempotency {
    /// Sends a call until it is answered, fails for good, or has taken `timeout`.
    pub(super) async fn call<T, F>(
        &self,
        name: &'static str,
        timeout: Duration,
        mut send: impl FnMut() -> F,
    ) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let trace = self.telemetry().store_call(name);
        let mut last_error = None;
        let answer = {
            let resend = pin!(async {
                let mut backoff = Backoff::up_to(Duration::from_millis(250));
                loop {
                    match send().await {
                        Err(error) if error.is_transient() => last_error = Some(error),
                        answer => return answer,
                    }
                    Box::pin(backoff.pause()).await;
                }
            });
            within(timeout, trace.span(), resend).await
        };
        trace
            .finish(answer.unwrap_or_else(|| Err(last_error.unwrap_or_else(|| timed_out(timeout)))))
    }

    /// Sends a call once, as a step inside a transaction must be.
    pub(super) async fn call_once<T>(
        &self,
        name: &'static str,
        timeout: Duration,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let trace = self.telemetry().store_call(name);
        let answer = within(timeout, trace.span(), pin!(call)).await;
        trace.finish(answer.unwrap_or_else(|| Err(timed_out(timeout))))
    }
}

fn timed_out(timeout: Duration) -> StoreError {
    StoreError::transient(format!("the store did not answer within {timeout:?}"))
}

/// Like Tokio's `timeout`, in `span`, but it makes no timer for a future that is ready at once.
///
/// It borrows the future, since each layer that owned it would copy it.
fn within<F: Future>(
    limit: Duration,
    span: &Span,
    mut future: Pin<&mut F>,
) -> impl Future<Output = Option<F::Output>> {
    let mut timer = None;
    poll_fn(move |cx| match span.in_scope(|| future.as_mut().poll(cx)) {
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
