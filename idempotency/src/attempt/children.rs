//! Tracks the child requests that a handler sends, and reports their outcomes to its attempt.

use std::iter::successors;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::guests::Visit;
use super::machine::{End, Plan};
use super::steps::Notes;
use super::{Attempt, AttemptEvent, ClaimKind, Doubt, Effect, HandlerFrame};
use crate::error::misuse;

use crate::policy::{LONGEST, Settings};
use crate::result::{Origin, StoredResult};
use crate::runtime::Runtime;
use crate::store::{Cause, Entity, Grant};
use crate::telemetry::Outcome;
use crate::{IdempotencyError, RecordId, RecordKey};

const DEADLOCK_CHECK: Duration = Duration::from_millis(250);

/// How a request ended, for its parent, its context and telemetry.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Report {
    pub(crate) origin: Option<Origin>,
    pub(crate) outcome: Outcome,
    /// Something took effect, and the request's own record says so.
    pub(crate) took_effect: bool,
    pub(crate) doubt: Doubt,
    /// The request failed in a way that a retry could cure, so a parent that passes the error on
    /// must not store it as final.
    pub(crate) is_temporary: bool,
    /// Why the request did not complete. `None` if it did.
    pub(crate) cause: Option<Cause>,
    pub(crate) retry_after: Option<Duration>,
}

impl Report {
    pub(crate) const INTERRUPTED: Self = Self {
        origin: None,
        outcome: Outcome::Interrupted,
        took_effect: false,
        doubt: Doubt::Unknown,
        is_temporary: true,
        cause: Some(Cause::Interrupted),
        retry_after: None,
    };

    pub(crate) fn of_replay(stored: Option<&StoredResult>) -> Self {
        Self {
            origin: Some(Origin::Replayed),
            outcome: Outcome::Replayed,
            took_effect: !stored.is_some_and(StoredResult::is_final_error),
            doubt: Doubt::None,
            is_temporary: false,
            cause: None,
            retry_after: None,
        }
    }

    pub(crate) fn of_error(error: &IdempotencyError) -> Self {
        use IdempotencyError::*;
        Self {
            origin: None,
            outcome: Outcome::Error(error.code()),
            // Each of these means that a request has run under the key, or is running.
            took_effect: matches!(
                error,
                InProgress { .. } | FingerprintMismatch { .. } | ResultUnavailable
            ),
            doubt: match error {
                LeaseLost | OutcomeUnknown => Doubt::Unknown,
                // The parent's handler gets a library error midway, perhaps after an effect.
                Store { .. } | Overloaded { .. } | UnsupportedRecord | Misuse { .. } => {
                    Doubt::Suspected
                }
                _ => Doubt::None,
            },
            is_temporary: error.is_temporary(),
            cause: match error {
                Cancelled => None,
                Pending { .. } => Some(Cause::ChildWaiting),
                _ if error.is_busy() => Some(Cause::Busy),
                _ => Some(Cause::Error),
            },
            retry_after: None,
        }
    }

    /// The report for an attempt that ended as `plan` says.
    pub(super) fn of_attempt(attempt: &Attempt, plan: Plan, origin: Origin) -> Self {
        let (outcome, took_effect, doubt) = match plan {
            Plan::Commit | Plan::CompleteWithoutResult => (Outcome::Executed, true, Doubt::None),
            Plan::Release { unfinished } => (Outcome::Failed, unfinished, Doubt::None),
            Plan::Fail { .. } | Plan::Cancel | Plan::Wait { .. } | Plan::Forget => {
                (Outcome::Failed, false, Doubt::None)
            }
            Plan::Abandon | Plan::Park => (Outcome::Abandoned, false, Doubt::Unknown),
        };
        let (machine, is_keyless) = (attempt.machine(), attempt.claim_kind() == ClaimKind::Keyless);
        let setback = (!plan.completes()).then(|| machine.setback());
        Self {
            origin: Some(origin).filter(|&origin| !is_keyless || origin == Origin::Unrecorded),
            outcome,
            took_effect,
            // A child with no key has no record, so a retry of the parent would repeat its effect.
            doubt: if is_keyless && took_effect { Doubt::Suspected } else { doubt },
            is_temporary: setback.is_some() && plan != Plan::Park && machine.met_temporary_error(),
            cause: setback.as_ref().map(|it| it.cause),
            retry_after: setback.and_then(|it| it.retry_after),
        }
    }
}

/// A request that a running handler has sent. If this is dropped before [`end`](Self::end), the
/// parent is told that the child's outcome is unknown.
pub(crate) struct Child {
    parent: Arc<Attempt>,
    effect: Effect,
    /// The parent's step that sent the request, if any.
    step: Option<Arc<str>>,
    report: Report,
    visit: Option<Box<Visit>>,
}

impl Child {
    /// Registers a child of `parent`, or else of the handler that is being polled. Returns `None`
    /// if there is no such attempt, or it has ended.
    pub(crate) fn of(parent: Option<&Arc<Attempt>>, key: Option<&RecordKey>) -> Option<Self> {
        let parent = parent.cloned().or_else(|| HandlerFrame::current().map(|frame| frame.attempt));
        let parent = parent.filter(|parent| parent.is_open())?;
        let step = HandlerFrame::step_of(&parent);
        let effect = match key {
            _ if step.is_some() => Effect::InStep,
            Some(key) => Effect::Child(format!("{} {}", key.scope(), key.id()).into()),
            None => Effect::Unguarded,
        };
        parent.note(AttemptEvent::Began(effect.clone()));
        Some(Self { parent, effect, step, report: Report::INTERRUPTED, visit: None })
    }

    /// Stores a note of this child on the parent's record before the child runs. If a transaction
    /// has that record locked, the note goes with the parent's final write instead.
    pub(crate) async fn announce(
        &self,
        runtime: &Arc<Runtime>,
        id: &RecordId,
    ) -> Result<(), IdempotencyError> {
        if let Some(ancestor) =
            self.keyed_ancestor().filter(|it| it.grant().marks.has_job && self.step.is_none())
        {
            ancestor.waits.add_child(runtime, *id);
        }
        let (parent, notes) = (&self.parent, Notes(&self.parent));
        parent.stop_before(&self.effect).await?;
        if self.step.is_none()
            && parent.claim_kind() == ClaimKind::Leased
            && !parent.lineage().any(|it| it.transaction.is_open())
        {
            notes.announce(&self.effect).await?;
        } else if self.step.is_none() {
            parent.note(AttemptEvent::Unnoted(self.effect.clone()));
        }
        parent.stop_before(&self.effect).await
    }

    /// If an ancestor holds `entity`, waits until no sibling is running on it.
    pub(crate) async fn visit(&mut self, entity: &Entity, id: RecordId) {
        self.visit = Visit::begin(&self.parent, entity, id).await.map(Box::new);
    }

    /// The nearest ancestor's record, whose retry would need this child's result. `None` if it is
    /// in another store.
    pub(crate) fn sender_in(&self, runtime: &Runtime) -> Option<RecordId> {
        let sender = self
            .keyed_ancestor()
            .filter(|it| it.runtime.store.identity() == runtime.store.identity())?;
        Some(sender.holder()?.id)
    }

    pub(crate) fn parent(&self) -> &Arc<Attempt> {
        &self.parent
    }

    pub(crate) fn end(mut self, report: Report) {
        self.report = report;
    }

    /// The nearest ancestor that has a record, and so may be retried.
    fn keyed_ancestor(&self) -> Option<&Attempt> {
        self.parent.lineage().find(|attempt| attempt.claim().is_some())
    }

    pub(crate) fn has_keyed_ancestor(&self) -> bool {
        self.keyed_ancestor().is_some()
    }

    /// How many ancestors have a transaction open. `None` if no ancestor has a transaction or a
    /// key, so that the child can be admitted like any new request.
    pub(crate) fn depth(&self) -> Option<u32> {
        Some(self.parent.open_transactions()).filter(|&open| open > 0 || self.has_keyed_ancestor())
    }

    /// The retention that the child's record needs in order to outlast its parent's.
    pub(crate) fn least_retention(&self) -> Duration {
        self.keyed_ancestor().map_or(Duration::ZERO, Attempt::time_to_rerun)
    }

    /// Fails if an ancestor's transaction is the store's only writer, since the child's claim would
    /// deadlock with it.
    pub(crate) fn check_can_write_to(&self, runtime: &Runtime) -> Result<(), IdempotencyError> {
        match self
            .parent
            .lineage()
            .any(|it| it.transaction.is_only_writer_of(runtime.store.identity()))
        {
            true => Err(misuse(
                "a guarded request cannot be sent while its sender's transaction is a database's \
                 only writer; send it before asking for the transaction, or enqueue it",
            )),
            false => Ok(()),
        }
    }

    /// Whether an ancestor began more than a retention ago, so that this child may have run before
    /// under a record that has since expired.
    pub(crate) async fn may_have_expired(
        &self,
        settings: &Settings,
    ) -> Result<bool, IdempotencyError> {
        for ancestor in self.parent.lineage() {
            let Grant { recovering, marks, .. } = ancestor.grant();
            let has_run = recovering
                || marks.unresolved
                || ancestor.waits.has_waited()
                || ancestor.machine().has_an_earlier_child();
            let Some(holder) = ancestor.holder().filter(|_| has_run) else {
                continue;
            };
            let Some(record) = ancestor.runtime.get(&holder.id, settings.store_timeout).await?
            else {
                continue;
            };
            let is_old = |since: u64| {
                Duration::from_millis(record.read_at.saturating_sub(since)) >= settings.retention
            };
            if is_old(record.entry.created_at) {
                // Time spent in the queue or suspended does not count.

                if ancestor.steps.first_run_at().is_none_or(is_old) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let Report { outcome, took_effect, doubt, is_temporary, cause, retry_after, .. } =
            self.report;

        let is_done = matches!(outcome, Outcome::Executed | Outcome::Replayed)
            && took_effect
            && doubt == Doubt::None;
        if let Some(visit) = self.visit.take().filter(|_| cause.is_none()) {
            visit.complete();
        }
        let is_waiting = cause == Some(Cause::ChildWaiting);
        let end = match doubt {
            _ if is_done => End::Done,
            Doubt::None if is_waiting && !took_effect => End::Waiting,
            _ => End::Failed { took_effect, doubt },
        };
        self.parent.note(AttemptEvent::Ended(self.effect.clone(), end));
        let events = [
            self.step.take().filter(|_| took_effect || is_waiting).map(AttemptEvent::Touched),
            // This stays set for the rest of the run: a later child that succeeds, such as an audit
            // entry, does not show that the failure was cured.
            is_temporary
                .then_some(AttemptEvent::MetTemporaryError { is_busy: cause == Some(Cause::Busy) }),
            retry_after.map(AttemptEvent::RetryAfter),
        ];
        events.into_iter().flatten().for_each(|event| self.parent.note(event));
        if is_waiting {
            self.parent.meet_pending();
        }
    }
}

impl Attempt {
    /// This attempt, its parent, and so on.
    pub(super) fn lineage(&self) -> impl Iterator<Item = &Self> {
        successors(Some(self), |attempt| attempt.start.parent.as_deref())
    }

    /// Notes that the handler has been given `Pending`.
    pub(crate) fn meet_pending(&self) {
        self.note(AttemptEvent::MetPending);
        if self.lineage().skip(1).any(|ancestor| ancestor.claim().is_some()) {
            self.note(AttemptEvent::Polled);
        }
    }

    /// How long after this attempt began a retry of its request can still arrive.
    pub(super) fn time_to_rerun(&self) -> Duration {
        let Settings { retention, max_run_time, lease, .. } = *self.settings();
        (retention + max_run_time + lease).min(LONGEST)
    }

    pub(super) fn open_transactions(&self) -> u32 {
        self.lineage().map(|attempt| u32::from(attempt.transaction.is_open())).sum()
    }

    /// Resolves if this attempt's transaction is blocked on a lock that an ancestor's transaction
    /// holds. The server cannot detect that deadlock, because the ancestor waits outside the
    /// database.
    pub(super) async fn deadlock_with_ancestor(&self) -> IdempotencyError {
        let (runtime, mut sightings) = (&self.runtime, 0);
        while sightings < 2 {
            sleep(DEADLOCK_CHECK).await;
            let ancestors = self.lineage().skip(1);
            let on_our_store =
                ancestors.filter(|it| it.runtime.store.identity() == runtime.store.identity());
            let holders: Vec<_> = on_our_store.filter_map(|it| it.transaction.session()).collect();
            let is_blocked = match (runtime.store.transactions(), self.transaction.session()) {
                (Some(store), Some(waiter)) if !holders.is_empty() => {
                    let ask = store.is_blocked(waiter, &holders);
                    let answer =
                        runtime.call_once("is_blocked", self.settings().store_timeout, ask);
                    answer.await.unwrap_or(false)
                }
                _ => false,
            };
            sightings = if is_blocked { sightings + 1 } else { 0 };
        }
        misuse(
            "a child request is waiting for a lock that its parent's open transaction holds, which \
             is a deadlock; send it before the parent writes that row, or enqueue it",
        )
    }
}
