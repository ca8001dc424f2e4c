//! Writes down how an attempt ended. Once begun, this cannot be cancelled.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::timeout;

use super::{Attempt, Verdict};
use crate::context::Report;
use crate::engine::Detached;
use crate::engine::calls::Backoff;
use crate::error::misuse;
use crate::result::Encoded;
use crate::store::{
    CallerTransaction, Fenced, Holder, State, StoreError, StoredResult, Transaction,
};
use crate::sync::lock;
use crate::telemetry::{Incident, Outcome};
use crate::{IdempotencyError, OnAbandoned, Origin};

/// The duty to settle an attempt. If it is dropped, the attempt is settled in the background.
pub(in crate::engine) struct Unsettled {
    attempt: Arc<Attempt>,
    armed: bool,
    /// What a drop says about the work: nothing, where the handler's own progress tells.
    on_drop: Option<Verdict>,
}

type Settled = Result<(Report, Outcome), IdempotencyError>;

impl Unsettled {
    pub(in crate::engine) fn new(attempt: Arc<Attempt>) -> Self {
        Self { attempt, armed: true, on_drop: None }
    }

    /// From now on a drop means `verdict`, as the work is out of the engine's sight.
    pub(in crate::engine) fn if_dropped(&mut self, verdict: Verdict) {
        self.on_drop = Some(verdict);
    }

    /// The record is in the caller's transaction, which settles it by ending.
    pub(in crate::engine) fn disarm(&mut self) {
        self.armed = false;
        lock(&self.progress).close(None);
    }

    pub(in crate::engine) fn share(&self) -> Arc<Attempt> {
        Arc::clone(&self.attempt)
    }

    pub(in crate::engine) async fn settle(mut self, chain: Option<Verdict>) -> Settled {
        self.armed = false;
        Detached::new(Box::pin(self.share().settle(chain)), Some(&self.engine)).await
    }

    /// Completes the record inside the caller's transaction.
    pub(in crate::engine) async fn complete_in(
        mut self,
        transaction: &mut dyn CallerTransaction,
        result: Encoded,
    ) -> Result<(), IdempotencyError> {
        self.engine.check_store_is(transaction.store())?;
        let (holder, result) =
            (self.holder().ok_or(IdempotencyError::Unguarded)?, self.storable(result));
        let complete = transaction.complete(&holder, result.as_ref());
        let answer =
            self.engine.call_once("complete", self.settings.store_timeout, complete).await?;
        self.disarm();
        self.held_if(answer)
    }
}

impl Deref for Unsettled {
    type Target = Attempt;

    fn deref(&self) -> &Attempt {
        &self.attempt
    }
}

impl Drop for Unsettled {
    fn drop(&mut self) {
        if self.armed {
            let settle = self.share().settle(self.on_drop.take());
            self.engine.in_background(async { _ = settle.await });
        }
    }
}

/// A write that ends an attempt.
#[derive(Clone)]
enum Ending {
    Complete(Option<StoredResult>),
    Release,
    Abandon,
}

impl Attempt {
    /// Closes the attempt at once, and gives the future that records it.
    fn settle(
        self: Arc<Self>,
        chain: Option<Verdict>,
    ) -> impl Future<Output = Settled> + Send + 'static {
        let (verdict, notes, is_in_transaction) = {
            let mut progress = lock(&self.progress);
            // A request asks for this because it has effects that must never be repeated.
            if self.claim().is_some_and(|claim| claim.on_abandoned == OnAbandoned::Refuse) {
                progress.doubt_unless_committed();
            }
            (progress.close(chain), progress.notes, progress.transaction.is_open())
        };
        async move {
            let (ending, outcome) = match verdict {
                Verdict::Success(result) if is_in_transaction => {
                    match Box::pin(self.commit(self.storable(result))).await {
                        // Any other error would say that nothing took effect.
                        Err(_) if self.notes().in_doubt => {
                            return Err(IdempotencyError::OutcomeUnknown);
                        }
                        committed => committed?,
                    }
                    let report = Report { origin: Some(Origin::Fresh), ..Report::default() };
                    return Ok((report, Outcome::Executed));
                }
                Verdict::Success(result) => {
                    (Ending::Complete(self.storable(result)), Outcome::Executed)
                }
                Verdict::Final(error) => (Ending::Complete(self.storable(error)), Outcome::Failed),
                Verdict::Failure => (Ending::Release, Outcome::Failed),
                Verdict::Doubt => (Ending::Abandon, Outcome::Abandoned),
            };
            if is_in_transaction {
                Box::pin(self.roll_back()).await;
            }
            let origin = match self.record(&ending).await {
                Ok(Fenced::Refused) if self.may_have_given_up(&ending) => Origin::Fresh,
                Ok(answer) => self.held_if(answer).map(|()| Origin::Fresh)?,
                Err(_) => Origin::Unrecorded,
            };
            let in_doubt = matches!(ending, Ending::Abandon);
            let curable = notes.curable && !matches!(ending, Ending::Complete(_));
            Ok((Report { origin: Some(origin), in_doubt, curable }, outcome))
        }
    }

    /// Whether a refusal may only mean that an earlier send freed the key, and a retry has it now.
    fn may_have_given_up(&self, ending: &Ending) -> bool {
        let was_resent = self.endings_sent.load(Relaxed) > 1;
        was_resent && !matches!(ending, Ending::Complete(_)) && !self.is_lost()
    }

    /// Completes the record in the handler's transaction, and commits both.
    async fn commit(
        self: &Arc<Self>,
        result: Option<StoredResult>,
    ) -> Result<(), IdempotencyError> {
        let prepared = self.prepare(result).await;
        let undone = if self.notes().in_doubt { Ending::Abandon } else { Ending::Release };
        let transaction = match prepared {
            Ok(transaction) => transaction,
            Err(error) => {
                let _ = self.record(&undone).await;
                return Err(error);
            }
        };
        let timeout = self.settings.store_timeout;
        let Err(error) = self.engine.call_once("commit", timeout, transaction.commit()).await
        else {
            self.wake_waiters();
            return Ok(());
        };

        // The commit may still be on its way, and a plain read would miss it. This write waits for
        // the row's lock, so it applies only if the transaction is over and did not commit.
        let holder = self.holder().ok_or(IdempotencyError::OutcomeUnknown)?;
        if self.record(&undone).await.map_err(|_| IdempotencyError::OutcomeUnknown)?.is_applied() {
            return Err(error.into());
        }
        match self.engine.call("get", timeout, || self.engine.store().get(&holder.id)).await {
            Ok(Some(record)) if record.entry.owner != holder.owner => self.held_if(Fenced::Refused),
            Ok(Some(record)) if record.entry.state == State::Completed => Ok(()),
            _ => Err(IdempotencyError::OutcomeUnknown),
        }
    }

    /// Gives the transaction with the completion in it, or rolls it back.
    async fn prepare(
        &self,
        result: Option<StoredResult>,
    ) -> Result<Box<dyn Transaction>, IdempotencyError> {
        let recalled = lock(&self.progress).transaction.recall();
        let mut transaction = recalled
            .ok_or_else(|| misuse("the handler returned while its transaction was still in use"))?;
        let (holder, timeout) = (self.holder(), self.settings.store_timeout);
        let complete = transaction.complete(holder.as_ref(), result.as_ref());
        let answer = self.engine.call_once("complete", timeout, complete).await;
        if let Err(error) = answer.map_err(Into::into).and_then(|answer| self.held_if(answer)) {
            self.note(|notes| notes.in_doubt |= transaction.may_have_leaked());
            let _ = self.engine.call_once("rollback", timeout, transaction.rollback()).await;
            return Err(error);
        }
        Ok(transaction)
    }

    /// Writes the ending. If that fails, it goes on trying after the caller has its answer.
    async fn record(self: &Arc<Self>, ending: &Ending) -> Result<Fenced, StoreError> {
        let Some(holder) = self.holder() else { return Ok(Fenced::Applied) };
        let answer = self.write(&holder, ending).await;
        if answer.is_err() {
            if matches!(ending, Ending::Complete(_)) {
                self.report(Incident::Unrecorded);
            }
            self.engine.in_background(Arc::clone(self).keep_writing(holder, ending.clone()));
        }
        answer
    }

    async fn keep_writing(self: Arc<Self>, holder: Holder, ending: Ending) {
        let mut backoff = Backoff::up_to(Duration::from_secs(1));
        let retry = async {
            loop {
                backoff.pause().await;
                if let Ok(answer) = self.write(&holder, &ending).await {
                    return answer;
                }
            }
        };
        let answer = timeout(self.engine.0.background_retry, retry).await;
        if let Ending::Complete(_) = ending {
            match answer {
                Ok(answer) => _ = self.held_if(answer),
                Err(_) => self.report(Incident::GaveUp),
            }
        }
    }

    async fn write(&self, holder: &Holder, ending: &Ending) -> Result<Fenced, StoreError> {
        let store = self.engine.store();
        let (name, mut result) = match ending {
            Ending::Complete(result) => ("complete", result.as_ref()),
            Ending::Release => ("release", None),
            Ending::Abandon => ("abandon", None),
        };
        let (had_result, timeout) = (result.is_some(), self.settings.store_timeout);
        let mut takes_other_writes = false;
        loop {
            let send = || {
                self.endings_sent.fetch_add(1, Relaxed);
                match ending {
                    Ending::Complete(_) => store.complete(holder, result),
                    Ending::Release => store.release(holder),
                    Ending::Abandon => store.abandon(holder),
                }
            };
            match self.engine.call(name, timeout, send).await {
                Err(error) if error.is_transient() || result.is_none() => return Err(error),
                // The store is refusing this result. The key must be completed all the same.
                Err(_) if takes_other_writes => result = None,
                // Or it refuses everything for the moment, which must not cost the result.
                Err(_) => {
                    let renew = || store.renew(holder, self.settings.lease);
                    let _ = self.engine.call("renew", timeout, renew).await?;
                    takes_other_writes = true;
                }
                Ok(answer) => {
                    if had_result && result.is_none() {
                        self.report(Incident::ResultNotStored);
                    }
                    self.wake_waiters();
                    return Ok(answer);
                }
            }
        }
    }

    fn storable(&self, result: Encoded) -> Option<StoredResult> {
        let result = result.filter(|result| self.settings.has_room_for(result));
        if result.is_none() {
            self.report(Incident::ResultNotStored);
        }
        result
    }

    pub(super) fn held_if(&self, answer: Fenced) -> Result<(), IdempotencyError> {
        if answer == Fenced::Refused {
            self.mark_lost();
            return Err(IdempotencyError::LeaseLost);
        }
        Ok(())
    }

    fn wake_waiters(&self) {
        if let Some(claim) = &self.claim {
            self.engine.0.waiters.wake(claim.key.id());
        }
    }
}
