//! Decides what the caller is told, once the fate of the attempt's final write is known.

use super::{Chain, Loss, Machine, Plan};

/// What became of the attempt's final write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Recorded,
    /// The store did not answer. The write goes on in the background, unless the process dies.
    Unconfirmed,
    /// The attempt no longer holds the key. If the write was resent, its first copy may have freed
    /// it.
    Refused {
        was_resent: bool,
    },
}

/// What else depends on the final write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stakes {
    /// A worker will run the command, unless the write removes its job.
    pub(crate) has_job: bool,

    /// There are enqueued commands or undos to send with this outcome.
    pub(crate) has_commands: bool,
    /// The request was not sent by a worker.
    pub(crate) has_caller: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallerAnswer {
    /// What the chain gave.
    Own,
    Cancelled,
    Pending,
    InProgress,
    OutcomeUnknown,
    LeaseLost,
}

impl Machine {
    /// Invariant: a caller gets a result, or is told that nothing happened, only if no worker can
    /// still produce another outcome and the result's enqueued commands are stored.
    pub(crate) fn reply(&self, fate: Fate, stakes: Stakes) -> CallerAnswer {
        let Stakes { has_job, has_commands, has_caller } = stakes;
        let (plan, chain) = (self.plan(), self.chain.unwrap_or(Chain::Nothing));
        let is_result = matches!(chain, Chain::Output | Chain::FinalError);
        let misleads = match (fate, self.transaction, chain) {
            // The first copy of the write landed, and a signal or a worker has changed the record
            // since.
            (Fate::Refused { was_resent: true }, ..) if matches!(plan, Plan::Wait { .. }) => {
                return CallerAnswer::Pending;
            }
            (Fate::Refused { was_resent }, ..)
                if !was_resent || plan.completes() || has_job || self.lease_lost =>
            {
                return CallerAnswer::LeaseLost;
            }
            (Fate::Recorded, ..) if plan == Plan::Cancel => return CallerAnswer::Cancelled,
            _ if plan == Plan::Cancel => true,
            _ if self.is_suspended && plan != Plan::Park => return CallerAnswer::Pending,
            // A cancel could still reach the record before the write does.
            (Fate::Unconfirmed, _, Chain::Output) if self.could_be_undone() => true,
            (_, Some(Loss::Leak), _) | (_, Some(_), Chain::Output) => true,
            (_, _, Chain::Output) if matches!(plan, Plan::Fail { .. }) => true,
            _ if is_result && !plan.completes() => has_job || has_commands,
            // The handler may be passing on `Store` or `Overloaded`, which say that nothing will run.
            (_, _, Chain::Error)
                if plan == Plan::Abandon && self.met_busy && has_job && has_caller =>
            {
                true
            }
            (Fate::Unconfirmed, ..) => has_job || (has_commands && plan.completes()),
            _ => false,
        };
        match chain {
            _ if misleads => CallerAnswer::OutcomeUnknown,
            Chain::Error if self.is_stranded() && !plan.completes() => CallerAnswer::InProgress,
            _ => CallerAnswer::Own,
        }
    }
}
