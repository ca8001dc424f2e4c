//! Keeps the lease alive while the handler runs, on the handler's own task.

use std::any::Any;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Attempt;
use crate::IdempotencyError;
use crate::sync::lock;

/// Why supervised work gave no result.
pub(in crate::engine) enum Interruption {
    Overran,
    Panicked(Box<dyn Any + Send>),
}

impl Attempt {
    /// Runs `work` under the lease, until `max_run_time`. Drop it before settling the attempt.
    pub(in crate::engine) fn supervise<F: Future>(
        &self,
        mut work: Pin<&mut F>,
    ) -> impl Future<Output = Result<F::Output, Interruption>> {
        let mut renewals = None;
        poll_fn(move |cx| match catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(cx))) {
            Ok(Poll::Ready(output)) => Poll::Ready(Ok(output)),
            Err(panic) => Poll::Ready(Err(Interruption::Panicked(panic))),
            // Work that is ready at once never makes a timer.
            Ok(Poll::Pending) => {
                let renewals = renewals.get_or_insert_with(|| self.renew_until_overrun());
                renewals.as_mut().poll(cx).map(|()| Err(Interruption::Overran))
            }
        })
    }

    fn renew_until_overrun(&self) -> BoxFuture<'_, ()> {
        let deadline = Instant::now() + self.settings.max_run_time;
        // Busy work leaves none of the task's budget, without which no timer would fire.
        Box::pin(unconstrained(timeout_at(deadline, self.keep_renewing()).map(drop)))
    }

    /// Whether the grant was so slow to arrive that its lease may be over.
    #[inline]
    pub(in crate::engine) fn is_past_lease(&self) -> bool {
        self.claimed_at.elapsed() >= self.settings.lease
    }

    /// Makes sure that the grant still stands, before anything runs on it.
    pub(in crate::engine) async fn confirm(&self) -> Result<(), IdempotencyError> {
        self.renew().await.map_err(|error| match error {
            // Nothing has run here, so to the caller it is one more duplicate.
            IdempotencyError::LeaseLost => IdempotencyError::in_progress(self.settings.lease),
            error => error,
        })
    }

    pub(in crate::engine) async fn renew(&self) -> Result<(), IdempotencyError> {
        let Some(holder) = self.holder() else { return Ok(()) };
        let _row = self.row.lock().await;
        {
            let mut progress = lock(&self.progress);
            progress.renewal_due = progress.transaction.is_open();
            if progress.lost {
                return Err(IdempotencyError::LeaseLost);
            } else if progress.renewal_due {
                return Ok(());
            }
        }
        let renew = || self.engine.store().renew(&holder, self.settings.lease);
        self.held_if(self.engine.call("renew", self.settings.store_timeout, renew).await?)
    }

    /// Takes the lease up again after a transaction that stood in for it.
    pub(super) async fn renew_if_due(&self) {
        if lock(&self.progress).renewal_due {
            // A failure is met again, and handled, when the attempt is settled.
            let _ = self.renew().await;
        }
    }

    /// Renews every third of the lease, which leaves room for one renewal to fail.
    async fn keep_renewing(&self) {
        let period = (self.settings.lease / 3).max(Duration::from_millis(1));
        let mut last = self.claimed_at;
        while !self.is_lost() {
            sleep_until(last + period).await;
            last = Instant::now();
            let _ = self.renew().await;
        }
        std::future::pending::<()>().await;
    }
}
