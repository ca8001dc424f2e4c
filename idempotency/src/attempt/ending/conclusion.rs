//! Turns the state machine's plan into the one write that ends an attempt.

use std::time::Duration;

use super::Verdict;
use crate::attempt::machine::{Machine, Plan, Stakes};
use crate::attempt::steps::Notes;
use crate::attempt::{Attempt, Effect, When};
use crate::jobs::{self, Ended, Ending};
use crate::runtime::Command;
use crate::seal::Place;
use crate::store::{Change, Grant, JobChange, Marking, State, StoredResult, Wake, Write};
use crate::telemetry::Incident;
use crate::{RecordKey, RecordKeyBuilder};

/// The scope of *carrier* records, which hold the outbox of a request that has no key.
const CARRIER_SCOPE: &str = "idempotency.outbox";

/// A plan, with the write and the commands that carry it out.
#[derive(Clone)]
pub(super) struct Conclusion {
    pub(super) plan: Plan,
    /// `None` if there is nothing to write.
    pub(super) change: Option<Change>,
    /// The enqueued commands to relay once the change is written.
    pub(super) commands: Vec<Command>,
    pub(super) stakes: Stakes,
    unaccounted: Vec<Effect>,
    /// An enqueued command ended in a final error or missed its deadline, and has no caller to
    /// tell.
    is_unheard: bool,
}

impl Conclusion {
    /// `grant` is the claim that the write is made under: the attempt's own, unless it had to claim
    /// again.
    pub(super) fn new(
        attempt: &Attempt,
        machine: &Machine,
        verdict: Option<&Verdict>,
        grant: Grant,
    ) -> Self {
        let (plan, runtime, settings) = (machine.plan(), &attempt.runtime, attempt.settings());
        let (result, when) = match (plan, verdict) {
            (Plan::Commit, Some(Verdict::Output(output))) => (output.clone(), When::Success),
            (Plan::Fail { by_chain: true }, Some(Verdict::FinalError(error))) => {
                (error.clone(), When::FinalError)
            }
            (Plan::Fail { .. }, _) => (attempt.commands.final_error(), When::FinalError),

            (Plan::CompleteWithoutResult, _) => (None, When::Success),
            (Plan::Cancel, _) | (_, Some(Verdict::FinalError(_))) => (None, When::FinalError),
            _ => (None, When::Success),
        };
        let mut commands = attempt.commands.due(when);
        let has_job = grant.marks.has_job;
        let stakes = Stakes {
            has_job,
            has_commands: !commands.is_empty(),
            has_caller: attempt.start.job.is_none(),
        };
        commands.retain(|_| plan.completes());
        if let Some(claim) = attempt.claim() {
            commands.iter_mut().for_each(|command| command.set_parent(&claim.key));
        }
        let unaccounted = machine.unaccounted();
        let is_unheard = (matches!(plan, Plan::Fail { .. })
            || (plan == Plan::Cancel && machine.is_overdue()))
            && attempt.start.job.as_ref().is_some_and(|job| job.was_enqueued);

        let change = match attempt.holder_after(machine.moves()) {
            None => carrier(attempt, &commands),
            Some(_) if plan == Plan::Forget => None,
            Some(holder) => {
                let (ended, notes) = if plan.completes() {
                    let result = result.filter(|result| settings.has_room_for(result));
                    let result =
                        result.map(|result| runtime.seal(&holder.id, Place::Result, result));
                    let keeps_steps = machine.has_signals()
                        || !unaccounted.is_empty()
                        || attempt.steps.fit_in_history();
                    let ended = Ended::Completed {
                        result: (plan == Plan::Cancel).then(StoredResult::cancellation).or(result),
                        is_unaccounted: !unaccounted.is_empty(),
                        is_unheard,
                        outbox: runtime.outbox(&holder.id, &commands),
                        keeps_steps,
                    };
                    (
                        ended,
                        [
                            Notes(attempt).unaccounted(&unaccounted),
                            attempt.closing_notes(&commands),
                        ]
                        .concat(),
                    )
                } else if let Plan::Wait { is_in_doubt } = plan {
                    let (wake_in, note) = attempt.awaited();
                    (
                        Ended::Waiting { is_in_doubt, wake_in },
                        [Notes(attempt).left_over(), note].concat(),
                    )
                } else {
                    let mut setback = machine.setback();
                    setback.time_left = attempt.time_to_deadline();
                    setback.can_be_noted = runtime.store.steps().is_ok();
                    setback.made_progress = attempt.steps.has_stored_one();
                    setback.message = attempt
                        .commands
                        .error_text()
                        .and_then(|it| runtime.seal_error(&holder.id, &it));
                    let is_in_doubt = matches!(plan, Plan::Abandon | Plan::Park);
                    let is_unfinished = machine.took_effect()
                        || grant.marks.unresolved
                        || !attempt.steps.unconfirmed().is_empty();
                    let keeps_steps = attempt.commands.has_undos()
                        || attempt.steps.is_any_stored()
                        || machine.met_pending()
                        || machine.is_past_unread()
                        || attempt.stores_digests();
                    (
                        Ended::Failed { is_in_doubt, is_unfinished, keeps_steps, setback },
                        Notes(attempt).left_over(),
                    )
                };
                let history = attempt.start.job.as_ref().map(|job| job.history);
                let has_written_steps = attempt.steps.has_written() || machine.moves() > 0;
                // The expiry job shortens this again, once the parent has completed.
                let mut settings = *settings;
                if attempt.steps.sender().is_some() {
                    settings.retain_for(settings.retention);
                }
                let change = Ending { holder, grant, history, has_written_steps, notes, ended }
                    .change(&settings);

                Some(change)
            }
        };
        Self { plan, change, commands, stakes, unaccounted, is_unheard }
    }

    /// The key of the record to write: the request's own, or a carrier's.
    pub(super) fn key<'a>(&'a self, attempt: &'a Attempt) -> Option<&'a RecordKey> {
        match &self.change.as_ref()?.write {
            Write::Create(carrier) => Some(&carrier.0),
            _ => attempt.claim().map(|claim| &claim.key),
        }
    }

    /// Whether the command frees its entity, once any outbox is relayed.
    pub(super) fn lets_go(&self) -> bool {
        let Some(Write::Update(update)) = self.change.as_ref().map(|it| &it.write) else {
            return false;
        };
        self.plan.completes()
            || matches!(update.marking, Marking::Set(marks, _) if !marks.has_job && update.state != State::Parked)
    }

    /// Whether the command is suspended with its signal already stored, so that a worker can run it
    /// now.
    pub(super) fn is_due_at_once(&self) -> bool {
        let job = JobChange::Amend { wake: Some(Wake::NOW), tries: Some(0) };
        matches!(self.plan, Plan::Wait { .. })
            && self.change.as_ref().is_some_and(|it| it.job == job)
    }

    /// Logs the incidents that follow from this outcome. Call it once the write is confirmed.
    pub(super) fn announce(&self, attempt: &Attempt) {
        let Some(Write::Update(update)) = self.change.as_ref().map(|it| &it.write) else { return };
        let id = update.holder.id;
        for effect in &self.unaccounted {
            // A call's name may hold request data, so it goes in the record but not in the log.
            let effect = if let Effect::Call(_) = effect { &Effect::Handler } else { effect };
            tracing::warn!(%id, %effect, "a request has completed with an effect unaccounted for");
        }
        match (update.state, self.plan) {
            (State::Parked, _) => attempt.report(Incident::Parked),
            (_, Plan::Release { unfinished: true }) if !attempt.machine().met_pending() => {
                attempt.report(Incident::Unresolved);
            }
            _ if self.is_unheard || !self.unaccounted.is_empty() => {
                attempt.report(Incident::Unresolved);
            }
            _ => {}
        }
        if update.state == State::Completed && update.result.is_none() {
            attempt.report(Incident::ResultNotStored);
        }
    }
}

fn carrier(attempt: &Attempt, commands: &[Command]) -> Option<Change> {
    // Use a command's tenant, so that erasing that tenant also deletes the carrier.
    let tenant = commands.first()?.key.tenant_parts();
    let key = tenant.fold(RecordKey::builder(CARRIER_SCOPE), RecordKeyBuilder::tenant);
    let key = key.key(format!("{:032x}", u128::from_le_bytes(crate::random::bytes()))).build();
    let key = key.expect("its parts are those of another key, and a number");
    attempt.runtime.note_record(&key);
    let outbox = attempt.runtime.outbox(key.id(), commands)?;
    Some(jobs::outbox(key, attempt.settings().retention.min(Duration::from_secs(3600)), outbox))
}
