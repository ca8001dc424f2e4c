//! What an owner does to its running record, and the values of its statement.

use idempotency::store::State;
use idempotency::store::port::{JobChange, Marking, StepChange, Update, millis, packing};

use crate::{Params, Sighting};

/// Every flag but those that the statement `lock` sets.
const OWN_FLAGS: u8 = 63;

/// A renewal, a step or an ending.
#[derive(Debug, Clone)]
pub struct Change {
    pub(crate) update: Update,
    pub(crate) steps: StepChange,
    pub(crate) job: JobChange,
}

impl Change {
    pub(crate) fn new(update: &Update, change: &idempotency::store::port::Change) -> Self {
        Self { update: update.clone(), steps: change.steps.clone(), job: change.job.clone() }
    }

    pub(crate) fn attaches(&self) -> bool {
        self.steps != StepChange::Keep || self.job != JobChange::Keep
    }

    /// Whether the record that was `seen` can still take this change.
    pub(crate) fn may_apply_to(&self, seen: &Sighting) -> bool {
        seen.entry.owner == self.update.holder.owner
            && matches!(seen.entry.state, State::Running | State::Parked)
    }

    /// Whether the record that was `seen` is what an earlier send of this ending has made it.
    pub(crate) fn is_done_in(&self, Sighting { entry, now, .. }: &Sighting) -> bool {
        (entry.owner, entry.state.code()) == (self.update.holder.owner, self.update.state.code())
            && !entry.is_expired_at(*now)
    }

    pub(crate) fn params(&self) -> Params<'_> {
        let Update {
            holder, state, ends_in, result, result_retention, last_error, marking, ..
        } = &self.update;
        let (kept_flags, flags, keeps) = match *marking {
            Marking::Add(marks) => {
                (OWN_FLAGS, packing::flags(false, marks), marks.kept.then_some(true))
            }
            Marking::Set(marks, recovering) => {
                (0, packing::flags(recovering, marks), Some(marks.kept))
            }
        };
        let result = packing::value(result.as_ref(), *result_retention, last_error.as_ref());
        Params {
            state: state.code(),
            ends_in: millis(*ends_in),
            result,
            kept_flags,
            flags,
            keeps,
            ..Params::holder(holder)
        }
        .attaching(&self.steps, &self.job)
    }
}
