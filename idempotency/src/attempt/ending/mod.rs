//! Writes an attempt's outcome as the state machine plans it. Once begun, the write goes on even if
//! its future is dropped.

mod conclusion;
mod record;

use std::ops::Deref;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::timeout;

use self::conclusion::Conclusion;
use super::machine::{CallerAnswer, Chain, Fate, Loss, Plan};

use super::transaction::{EngineHold, Recalled, Uncommitted};
use super::{Attempt, AttemptEvent, ClaimKind, Report, Start};
use crate::error::misuse;
use crate::result::{Origin, Storable};
use crate::runtime::{FIRST_RETRY, Runtime};
use crate::store::transaction::{CallerTransaction, Transaction};
use crate::store::{Fenced, State};
use crate::{IdempotencyError, Mode, OnAbandoned};

type Finished = Result<Report, IdempotencyError>;

/// What the chain inside the guard gave, ready to store.
#[derive(Debug, Clone)]
pub(crate) enum Verdict {
    Output(Storable),
    FinalError(Storable),
    Error,
    /// A response that does not show how far the request got, such as a 500.
    Unknown,
}

/// Guard that records the attempt's outcome, in the background if dropped.
pub(crate) struct Running {
    attempt: Arc<Attempt>,
    /// The outcome to record on drop. `None` means: derive it from the handler's state.
    pub(crate) on_drop: Option<Verdict>,
}

impl Running {
    /// `transaction` is set if the engine claimed the key inside a transaction.
    pub(crate) fn new(
        runtime: &Arc<Runtime>,
        start: Box<Start>,
        transaction: Option<Box<dyn Transaction>>,
    ) -> Self {
        Self { attempt: Attempt::new(runtime, start, transaction), on_drop: None }
    }

    /// Ends the attempt. `verdict` is `None` if the chain gave no result.
    pub(crate) async fn finish(self, verdict: Option<Verdict>) -> Finished {
        let finished = self.runtime.tasks.start(Closing::start(&self, verdict));
        finished.await.unwrap_or(Err(IdempotencyError::OutcomeUnknown))
    }

    /// Ends an attempt whose handler cannot start because of `error`, and returns the error for its
    /// caller.
    ///
    /// If a caller's command is stored, a worker will run it unless the final write lands. So in
    /// that case the write is awaited, and its failure replaces `error`.
    pub(crate) async fn give_up(self, error: IdempotencyError) -> IdempotencyError {
        if !self.grant().marks.has_job || self.start.job.is_some() {
            return error;
        }
        self.finish(None).await.err().unwrap_or(error)
    }

    /// Completes the record inside the caller's transaction.
    pub(crate) async fn complete_in(
        self,
        transaction: &mut dyn CallerTransaction,
        result: Storable,
    ) -> Finished {
        self.runtime.check_store_is(transaction.store())?;
        // Work on a copy: if the write fails, the attempt must still be open so that `Drop` ends
        // it.
        let mut machine = self.machine().clone();
        machine.apply(AttemptEvent::RunSucceeded { in_transaction: true });
        machine.apply(AttemptEvent::Closed(Chain::Output));
        let conclusion =
            Conclusion::new(&self, &machine, Some(&Verdict::Output(result)), self.grant());
        let change = conclusion.change.as_ref().filter(|_| conclusion.plan == Plan::Commit);
        let write = transaction.write(change.ok_or(IdempotencyError::OutcomeUnknown)?);
        let answer =
            self.runtime.call_once("complete", self.settings().store_timeout, write).await?;
        *self.machine() = machine;
        self.lease.unregister();
        self.lease.held_if(answer)?;
        conclusion.announce(&self);
        Ok(Report::of_attempt(&self, Plan::Commit, Origin::Fresh))
    }
}

impl Deref for Running {
    type Target = Arc<Attempt>;

    fn deref(&self) -> &Arc<Attempt> {
        &self.attempt
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.is_open() {
            let finish = Closing::start(&self.attempt, self.on_drop.take());
            self.runtime.tasks.in_background(async { _ = finish.await });
        }
    }
}

/// An attempt whose chain has returned, and whose outcome is yet to be written.
#[derive(Clone)]
struct Closing {
    attempt: Arc<Attempt>,
    verdict: Option<Verdict>,
}

impl Closing {
    /// Closes the attempt at once, and returns the future that writes its outcome.
    fn start(attempt: &Arc<Attempt>, verdict: Option<Verdict>) -> BoxFuture<'static, Finished> {
        if attempt.steps.is_used() {
            attempt.note(AttemptEvent::Unreached(attempt.steps.unreached()));
        }
        attempt.is_asked_to_stop();
        attempt.note(AttemptEvent::Closed(match verdict {
            Some(Verdict::Output(_)) => Chain::Output,
            Some(Verdict::FinalError(_)) => Chain::FinalError,
            Some(Verdict::Error) => Chain::Error,
            Some(Verdict::Unknown) => Chain::Unknown,
            None => Chain::Nothing,
        }));
        let closing = Self { attempt: Arc::clone(attempt), verdict };
        // Let the worker start its next command during this write. Not under `refuse`, where each
        // success that a crash left unwritten would need an operator.
        if let Some(job) = &attempt.start.job
            && closing.plan() == Plan::Commit
            && !attempt.transaction.is_open()
            && attempt.settings().on_abandoned == OnAbandoned::Retry
        {
            job.on_success.notify_one();
        }
        Box::pin(async move {
            let attempt = &closing.attempt;
            if matches!(closing.plan(), Plan::Wait { .. }) {
                Box::pin(attempt.retain_children()).await;
            }
            if attempt.steps.is_used() {
                // Let the steps' writes that are in flight land first.
                let _ = Box::pin(timeout(
                    attempt.settings().store_timeout,
                    attempt.steps.whole_record(),
                ))
                .await;
            }
            // An open transaction may be the store's only writer. In that case `recorded` hands the
            // entity over after the commit.
            if attempt.has_unfinished_guests()
                && closing.plan().completes()
                && !attempt.transaction.is_open()
            {
                Box::pin(attempt.leave_entity_to_guest()).await;
            }
            let finished = match attempt.transaction.recall(None) {
                Recalled::Held(held) => Box::pin(closing.in_transaction(held)).await,
                Recalled::InUse if closing.plan() == Plan::Commit => {
                    let error =
                        misuse("the handler returned while its transaction was still in use");
                    Box::pin(
                        closing.uncommitted(closing.conclude(), Uncommitted::RolledBack(error)),
                    )
                    .await
                }
                Recalled::InUse | Recalled::Nothing => closing.alone().await,
            };
            closing.mark_unclaimed_key();
            finished
        })
    }

    fn plan(&self) -> Plan {
        self.attempt.machine().plan()
    }

    fn conclude(&self) -> Conclusion {
        let machine = self.attempt.machine().clone();
        Conclusion::new(&self.attempt, &machine, self.verdict.as_ref(), self.attempt.grant())
    }

    /// In observe mode, marks the key as abandoned if the request ran without holding it.
    fn mark_unclaimed_key(&self) {
        let Self { attempt, .. } = self;
        if let Some(claim) = attempt.start.unclaimed.clone()
            && self.plan() != (Plan::Release { unfinished: false })
        {
            let mark = Arc::clone(&attempt.runtime)
                .leave_in_doubt(*claim, attempt.settings().store_timeout);
            attempt.runtime.tasks.in_background(mark);
        }
    }

    /// Writes the outcome inside the handler's transaction, whose lock may be all that still holds
    /// the key.
    async fn in_transaction(&self, held: EngineHold<'_>) -> Finished {
        let conclusion = self.conclude();
        let is_committed = match (conclusion.plan, &conclusion.change) {
            (Plan::Commit, change) => match held.commit(change.as_ref()).await {
                Ok(()) => true,
                Err(failure) => return self.uncommitted(conclusion, failure).await,
            },
            (_, Some(change)) if self.attempt.claim().is_some() => {
                held.undo_and_commit(change).await
            }
            _ => {
                held.undo_and_roll_back().await;
                false
            }
        };
        if !is_committed {
            return self.alone().await;
        }
        self.recorded(&conclusion).await;
        self.reply(&conclusion, Fate::Recorded)
    }

    /// Writes the outcome outside any transaction.
    async fn alone(&self) -> Finished {
        let mut conclusion = self.conclude();
        let fate = self.record(&mut conclusion).await;
        self.reply(&conclusion, fate)
    }

    fn reply(&self, conclusion: &Conclusion, fate: Fate) -> Finished {
        let Self { attempt, .. } = self;
        let (reply, is_enforced) = (
            attempt.machine().reply(fate, conclusion.stakes),
            attempt.settings().mode == Mode::Enforce,
        );
        if reply == CallerAnswer::LeaseLost {
            let _ = attempt.lease.held_if(Fenced::Refused);
        }
        let origin = if fate == Fate::Unconfirmed { Origin::Unrecorded } else { Origin::Fresh };
        match reply {
            CallerAnswer::Cancelled => Err(IdempotencyError::Cancelled),
            CallerAnswer::Pending => Err(IdempotencyError::pending(FIRST_RETRY)),
            CallerAnswer::InProgress => Err(IdempotencyError::in_progress(FIRST_RETRY)),
            CallerAnswer::LeaseLost if is_enforced => Err(IdempotencyError::LeaseLost),
            CallerAnswer::OutcomeUnknown if is_enforced || fate != Fate::Unconfirmed => {
                Err(IdempotencyError::OutcomeUnknown)
            }
            _ => Ok(Report::of_attempt(attempt, conclusion.plan, origin)),
        }
    }

    /// Ends an attempt whose handler succeeded, but whose commit failed or was not confirmed.
    async fn uncommitted(&self, success: Conclusion, failure: Uncommitted) -> Finished {
        let Self { attempt, .. } = self;
        attempt.note(AttemptEvent::TransactionLost(Loss::Commit));
        let (error, may_have_committed) = match failure {
            Uncommitted::RolledBack(error) => (error, false),
            Uncommitted::Unknown(error) => (error.into(), true),
        };
        if matches!(&error, IdempotencyError::Store { source } if source.is_transient()) {
            attempt.note(AttemptEvent::MetTemporaryError { is_busy: true });
        }
        attempt.commands.set_error_text(Some(format!("its transaction did not commit: {error}")));
        let mut instead = self.conclude();
        let has_committed = (may_have_committed
            && attempt.claim_kind() == ClaimKind::OneCommit
            && self.has_committed().await?)
            // A plain read would miss a commit that is still in flight. This write waits for the
            // record's lock, so it applies only if the transaction is over and did not commit.
            || (matches!(self.record(&mut instead).await, Fate::Refused { .. })
                && may_have_committed
                && self.has_committed().await?);
        if has_committed {
            self.recorded(&success).await;
            return Ok(Report::of_attempt(attempt, Plan::Commit, Origin::Fresh));
        }

        let error_itself: &dyn std::error::Error = &error;
        tracing::warn!(
            error = error_itself,
            "a handler succeeded, but its transaction did not commit"
        );
        match error {
            _ if attempt.lease.is_lost() => Err(IdempotencyError::LeaseLost),
            // `Store` tells callers that the handler did not run. It ran, and may have had effects
            // outside the transaction, so return `OutcomeUnknown`.
            IdempotencyError::Store { .. } if instead.plan != Plan::Forget => {
                Err(IdempotencyError::OutcomeUnknown)
            }
            error => Err(error),
        }
    }

    /// Whether the record is completed under this attempt's owner, once no transaction holds it.
    async fn has_committed(&self) -> Result<bool, IdempotencyError> {
        let Self { attempt, .. } = self;
        let (runtime, limit) = (&attempt.runtime, attempt.settings().store_timeout);
        let claim = attempt.claim().ok_or(IdempotencyError::OutcomeUnknown)?;
        let record = match runtime
            .store
            .transactions()
            .filter(|_| attempt.claim_kind() == ClaimKind::OneCommit)
        {
            Some(store) => runtime.call("outcome", limit, || store.outcome(claim)).await,
            None => runtime.get(claim.key.id(), limit).await,
        };
        let record = record.map_err(|_| {
            attempt.lease.unregister();
            IdempotencyError::OutcomeUnknown
        })?;
        match record.map(|record| {
            (record.entry.owner.moves_since(claim.owner).is_some(), record.entry.state)
        }) {
            Some((true, state)) => Ok(state == State::Completed),
            Some((false, _)) if attempt.claim_kind() == ClaimKind::Leased => {
                attempt.lease.held_if(Fenced::Refused).map(|()| false)
            }
            _ => Ok(false),
        }
    }

    /// After the store has confirmed the outcome: wakes duplicates, logs incidents, relays enqueued
    /// commands, and frees the entity.
    async fn recorded(&self, conclusion: &Conclusion) {
        let Self { attempt, .. } = self;
        attempt.lease.unregister();
        conclusion.announce(attempt);
        if conclusion.is_due_at_once() {
            attempt.runtime.enqueued.notify_waiters();
        }
        let hold = attempt.hold.get().filter(|_| conclusion.lets_go());
        if hold.is_some() && attempt.has_unfinished_guests() {
            Box::pin(attempt.leave_entity_to_guest()).await;
        }
        if !conclusion.commands.is_empty()
            && let Some(key) = conclusion.key(attempt)
        {
            Box::pin(attempt.runtime.relay_own(
                *key.id(),
                conclusion.commands.clone(),
                *attempt.settings(),
                hold.map(|hold| (**hold).clone()),
            ))
            .await;
        } else if let Some(hold) = hold {
            Box::pin(attempt.runtime.let_go(hold)).await;
            // A `transactional` request that fails leaves no record.
            if let Some(holder) = attempt.holder().filter(|_| {
                attempt.settings().is_atomic_under_lease && !conclusion.plan.completes()
            }) {
                Box::pin(attempt.runtime.unbind(holder, attempt.settings().store_timeout)).await;
            }
        }
    }
}
