//! Keeps the lease alive while the handler runs, on the handler's own task.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Either, select};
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
    pub(in crate::engine) async fn supervise<F: Future>(
        &self,
        work: Pin<&mut F>,
    ) -> Result<F::Output, Interruption> {
        let work = AssertUnwindSafe(work).catch_unwind();
        // `select` polls the work first, so work that is ready at once never makes a timer.
        let renewals = pin!(async {
            let deadline = Instant::now() + self.settings.max_run_time;
            // Busy work leaves none of the task's budget, without which no timer would fire.
            let _ = Box::pin(unconstrained(timeout_at(deadline, self.keep_renewing()))).await;
        });
        match select(work, renewals).await {
            Either::Left((output, _)) => output.map_err(Interruption::Panicked),
            Either::Right(_) => Err(Interruption::Overran),
        }
    }

    /// Makes sure that a grant which was slow to arrive still stands, before anything runs on it.
    pub(in crate::engine) async fn confirm(&self) -> Result<(), IdempotencyError> {
        if self.claimed_at.elapsed() < self.settings.lease {
            return Ok(());
        }
        Box::pin(self.renew()).await.map_err(|error| match error {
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
