//! An attempt as a pure state machine: events in, one plan out, and then the caller's reply.
//!
//! Invariant: a key is released as "nothing happened" only if the handler never ran, or if it
//! returned an error and no event suggested an effect.

mod event;
mod ledger;
mod plan;
mod reply;
#[cfg(test)]
#[path = "../../../tests/machines/attempt.rs"]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::event::{AttemptEvent, Chain, ClaimKind, Doubt, Loss, Plan, Refusal};
use self::ledger::Ledger;
pub(crate) use self::ledger::{Effect, End, Note, Standing};
pub(crate) use self::reply::{CallerAnswer, Fate, Stakes};
use crate::jobs::{Grant, Setback};
use crate::record::Cause;

#[derive(Debug, Clone)]
pub(crate) struct Machine {
    claim_kind: ClaimKind,
    refuses_doubt: bool,
    grant: Grant,
    /// An earlier run may have taken effect, and the grant does not say so.
    may_have_run: bool,
    run: Run,
    ledger: Ledger,
    /// This run met an error that a retry could cure, so no error of its own is final.
    met_temporary_error: bool,
    /// Every such error was only a busy key or store.
    met_busy: bool,
    /// The library returned an error to the handler midway through this run. Something may have
    /// taken effect, though no particular effect is known.
    was_cut_into: bool,
    retry_after: Option<Duration>,
    transaction: Option<Loss>,
    lease_lost: bool,
    stop: Option<Stop>,
    has_stopped: bool,
    unreached: Vec<Effect>,
    /// Each stored signal by name, and whether a run has read it.
    signals: BTreeMap<Arc<str>, bool>,
    is_suspended: bool,
    is_out_of_turn: bool,
    met_pending: bool,
    is_polled: bool,
    moves: u16,
    chain: Option<Chain>,
}

/// Why the request has been asked to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stop {
    Deadline,
    Cancel,
}

/// The handler's own outcome, whatever the behaviors around it make of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Run {
    NotStarted,
    /// Still `Running` at the close means that the handler was dropped or panicked.
    Running,
    Succeeded {
        in_transaction: bool,
    },
    Failed {
        is_final: bool,
    },
}

impl Machine {
    pub(crate) fn new(claim_kind: ClaimKind, grant: Grant, refuses_doubt: bool) -> Self {
        let ledger = Ledger::new(grant);
        Self {
            claim_kind,
            refuses_doubt,
            grant,
            may_have_run: false,
            run: Run::NotStarted,
            ledger,
            met_temporary_error: false,
            met_busy: false,
            was_cut_into: false,
            retry_after: None,
            transaction: None,
            lease_lost: false,
            stop: None,
            has_stopped: false,
            unreached: Vec::new(),
            signals: BTreeMap::new(),
            is_suspended: false,
            is_out_of_turn: false,
            met_pending: false,
            is_polled: false,
            moves: 0,
            chain: None,
        }
    }

    pub(crate) fn apply(&mut self, event: AttemptEvent) {
        match event {
            AttemptEvent::RunStarted => {
                if self.run != Run::NotStarted {
                    self.may_have_run |= self.run == Run::Running || self.doubt() > Doubt::None;
                    self.ledger.run_again();
                }
                (self.run, self.retry_after, self.met_pending) = (Run::Running, None, false);
                (self.met_temporary_error, self.met_busy, self.was_cut_into) =
                    (false, false, false);
            }
            AttemptEvent::RunSucceeded { in_transaction } => {
                self.run = Run::Succeeded { in_transaction }
            }
            AttemptEvent::RunFailed { is_final } => {
                self.run = Run::Failed { is_final: is_final && !self.met_temporary_error };
            }
            AttemptEvent::Suspected(effect, doubt) => self.ledger.suspect(effect, doubt),
            AttemptEvent::MarkedNoEffect => {
                self.was_cut_into = false;
                self.ledger.deny();
            }
            AttemptEvent::LibraryFailed { is_busy } => {
                self.apply(AttemptEvent::MetTemporaryError { is_busy });
                self.was_cut_into |= self.run == Run::Running;
            }
            AttemptEvent::MetTemporaryError { is_busy } => {
                self.met_busy = is_busy && (self.met_busy || !self.met_temporary_error);
                self.met_temporary_error = true;
            }
            AttemptEvent::RetryAfter(wait) => self.retry_after = self.retry_after.max(Some(wait)),
            AttemptEvent::MayHaveRun => {
                self.may_have_run = true;
                self.ledger.lose_the_past();
            }
            AttemptEvent::Planned => self.ledger.open(),
            AttemptEvent::Unplanned => self.ledger.close(),
            AttemptEvent::Began(effect) => self.ledger.begin(effect),
            AttemptEvent::Ended(effect, end) => self.ledger.end(effect, end),
            AttemptEvent::Touched(step) => self.ledger.touch(step),
            AttemptEvent::Returned(step) => self.ledger.see(step),
            AttemptEvent::Compensated(effect) => self.ledger.compensate(effect),
            AttemptEvent::Harmless(step) => self.ledger.excuse(step),
            AttemptEvent::Unreached(steps) => {
                self.unreached = steps.into_iter().map(Effect::Step).collect();
            }
            AttemptEvent::Signalled { name, is_read } => {
                *self.signals.entry(name).or_default() |= is_read;
            }
            AttemptEvent::Suspended => {
                self.is_suspended = true;
                self.ledger.finish_calls();
            }
            AttemptEvent::OutOfTurn(sleep) => {
                (self.is_out_of_turn, self.retry_after) = (true, sleep);
            }
            AttemptEvent::MetPending => self.met_pending = true,
            AttemptEvent::Polled => self.is_polled = true,
            AttemptEvent::CaughtUp(moves) => self.moves = self.moves.max(moves),
            AttemptEvent::CancelRequested => self.stop = Some(Stop::Cancel),
            AttemptEvent::DeadlinePassed => self.stop = self.stop.max(Some(Stop::Deadline)),
            AttemptEvent::Stopped => self.has_stopped = true,
            AttemptEvent::Recalled { notes, steps } => {
                self.ledger.recall(notes, steps, self.grant);
            }
            AttemptEvent::Unnoted(effect) => self.ledger.skip_note(effect),
            AttemptEvent::PastUnnoted => self.ledger.distrust_a_blank(),
            AttemptEvent::Noted(notes) => self.ledger.noted(notes),
            AttemptEvent::TransactionLost(loss) => {
                self.transaction = self.transaction.max(Some(loss));
            }
            AttemptEvent::LeaseLost => self.lease_lost = true,
            AttemptEvent::Closed(chain) => _ = self.chain.get_or_insert(chain),
        }
    }

    /// Whether the handler may run now. It may run again only after an error.
    pub(crate) fn may_run(&self) -> Result<(), Refusal> {
        let is_in_doubt = self.may_have_run || self.doubt() > Doubt::None;
        Err(match (self.run, self.transaction) {
            _ if self.is_closed() => Refusal::Closed,
            _ if self.lease_lost => Refusal::LeaseLost,
            _ if self.has_stopped => Refusal::Cancelled,
            _ if self.is_suspended => Refusal::Suspended,
            (_, Some(Loss::Writes)) => Refusal::WritesLost,
            (_, Some(Loss::Commit | Loss::Leak)) => Refusal::MayRepeat,
            _ if self.claim_kind == ClaimKind::Keyless => return Ok(()),
            _ if self.doubt() == Doubt::Unknown => Refusal::MayRepeat,
            (Run::Running | Run::Succeeded { .. }, _) => Refusal::MayRepeat,
            (Run::Failed { is_final: true }, _) => Refusal::Final,
            (Run::Failed { .. }, _) if is_in_doubt && self.refuses_doubt => Refusal::MayRepeat,
            (Run::NotStarted, _) if self.may_have_run && self.refuses_doubt => Refusal::MayRepeat,
            (Run::NotStarted | Run::Failed { .. }, _) => return Ok(()),
        })
    }

    /// Fails if a transaction was lost, so that the run must not go on.
    pub(crate) fn check_transaction(&self) -> Result<(), Refusal> {
        self.transaction.map_or(Ok(()), |_| self.may_run())
    }

    pub(crate) fn standing(&self) -> Standing {
        self.ledger.standing()
    }

    /// The effects that a cancel would not undo.
    pub(crate) fn unreversed(&self) -> Vec<Effect> {
        self.with_unread_signals(self.ledger.unreversed())
    }

    fn with_unread_signals(&self, mut effects: Vec<Effect>) -> Vec<Effect> {
        let unread = self.signals.iter().filter(|(_, is_read)| !**is_read);
        effects.extend(unread.map(|(name, _)| Effect::Signal(Arc::clone(name))));
        effects
    }

    pub(crate) fn has_signals(&self) -> bool {
        !self.signals.is_empty()
    }

    pub(crate) fn has_read(&self, signal: &str) -> bool {
        self.signals.get(signal) == Some(&true)
    }

    pub(crate) fn met_pending(&self) -> bool {
        self.met_pending
    }

    /// Whether the handler met `Pending`, and only a retry by its caller can finish it. That caller
    /// must not get `Pending`, which says that a worker will.
    fn is_stranded(&self) -> bool {
        self.met_pending
            && !self.grant.marks.has_job
            && !self.is_polled
            && self.claim_kind != ClaimKind::Keyless
    }

    /// Whether another command had the entity, and this one has never run and is not enqueued.
    pub(crate) fn was_turned_away(&self) -> bool {
        self.is_out_of_turn
            && !self.took_effect()
            && !self.is_recovering()
            && !self.grant.marks.kept
    }

    /// Whether an earlier attempt sent a child, and did not see it fail.
    pub(crate) fn has_an_earlier_child(&self) -> bool {
        self.ledger.has_an_earlier_child()
    }

    pub(crate) fn moves(&self) -> u16 {
        self.moves
    }

    /// Whether a step or a child is running.
    pub(crate) fn is_any_part_running(&self) -> bool {
        self.ledger.is_any_running()
    }

    pub(crate) fn is_asked_to_stop(&self) -> bool {
        self.stop.is_some()
    }

    /// Whether the deadline alone stops the request, so that nobody is expecting the cancel.
    pub(crate) fn is_overdue(&self) -> bool {
        self.stop == Some(Stop::Deadline)
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.has_stopped
    }

    pub(crate) fn is_compensated(&self, effect: &Effect) -> bool {
        self.ledger.is_compensated(effect)
    }

    pub(crate) fn last_uncompensated(&self) -> Option<Effect> {
        self.ledger.last_uncompensated().cloned()
    }

    /// Why the attempt did not complete.
    pub(crate) fn setback(&self) -> Setback {
        let is_cut_off = matches!(self.chain, None | Some(Chain::Nothing));
        let cause = match self.run {
            _ if self.transaction == Some(Loss::Leak) => Cause::Leaked,
            _ if self.is_out_of_turn => Cause::InLine,
            _ if self.retry_after.is_some() => Cause::Throttled,
            _ if self.met_pending => Cause::ChildWaiting,
            _ if self.met_busy => Cause::Busy,
            Run::NotStarted if is_cut_off => Cause::Busy,
            _ if is_cut_off => Cause::Interrupted,
            _ => Cause::Error,
        };
        Setback { retry_after: self.retry_after, ..Setback::of(cause) }
    }

    /// How likely it is that this run has had an effect that is not stored.
    pub(crate) fn doubt(&self) -> Doubt {
        self.ledger.doubt().max(if self.was_cut_into { Doubt::Suspected } else { Doubt::None })
    }

    /// Whether a run that starts now must be told that its effect may exist.
    pub(crate) fn is_recovering(&self) -> bool {
        self.grant.recovering || self.may_have_run
    }

    /// Like `is_recovering`, for a try at `step`.
    pub(crate) fn is_step_recovering(&self, step: &Effect) -> bool {
        self.is_recovering() || self.ledger.is_in_doubt(step)
    }

    /// Whether `on_abandoned = refuse` forbids another try at `step`, whose outcome in this run is
    /// unknown.
    pub(crate) fn refuses_to_repeat(&self, step: &Effect) -> bool {
        self.refuses_doubt && self.claim_kind != ClaimKind::Keyless && self.ledger.is_in_doubt(step)
    }

    pub(crate) fn is_past_unread(&self) -> bool {
        self.ledger.is_past_unread()
    }

    /// The notes to store before `next` may begin. With `None`, those to store when the attempt
    /// ends without completing.
    pub(crate) fn notes_due(&self, next: Option<&Effect>) -> Vec<(Effect, Note)> {
        self.ledger.notes_due(next)
    }

    pub(crate) fn is_run_unfinished(&self) -> bool {
        self.run == Run::Running
    }

    pub(crate) fn took_effect(&self) -> bool {
        // Version 0.2 set `has_steps` but not `unresolved` when it stored a step, so a crashed
        // attempt's unread steps must count.
        let may_have_steps = self.grant.recovering && self.is_past_unread();
        // A caller or a signal's sender has been told that the command will go on.
        let is_owed = self.is_suspended
            || self.has_signals()
            || (self.met_pending && self.grant.marks.has_job)
            || self.is_stranded();
        self.grant.marks.unresolved || may_have_steps || is_owed || self.ledger.has_done_a_part()
    }

    pub(crate) fn met_temporary_error(&self) -> bool {
        self.met_temporary_error
    }

    pub(crate) fn is_lease_lost(&self) -> bool {
        self.lease_lost
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.chain.is_some()
    }
}
