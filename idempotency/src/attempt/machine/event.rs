//! What goes into the state machine, and what comes out.

use std::sync::Arc;
use std::time::Duration;

use super::ledger::{Effect, End, Note};

/// How an attempt holds its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ClaimKind {
    /// By a committed claim and its lease.
    Leased,
    /// It has no key, and so no record.
    Keyless,
    /// By a transaction that the engine began, and that writes the record as it commits.
    OneCommit,
    /// By a transaction that the caller began and will end.
    CallersTransaction,
}

/// How much reason there is to think that something took effect without being stored, from least to
/// most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Doubt {
    #[default]
    None,
    /// A call to another system may have been made. A final error is taken as that system's answer.
    Suspected,
    /// Work was dropped midway. A final error is still stored, but does not account for that work.
    Interrupted,
    /// The handler or a child reported an unknown outcome. Only the handler's success clears this.
    Unknown,
}

/// What the behaviors inside the guard and the handler returned, taken together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Chain {
    Output,
    FinalError,
    Error,
    /// A response that does not show how far the request got, such as a 500.
    Unknown,
    /// It was dropped, it panicked, or it ran too long.
    Nothing,
}

/// How the handler's transaction was lost, from least to most serious.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Loss {
    /// It was rolled back with writes in it that should have stayed.
    Writes,
    /// It should have committed with the result, and did not.
    Commit,
    /// The application's own SQL ended it, so writes may have committed without the result.
    Leak,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum AttemptEvent {
    RunStarted,
    RunSucceeded {
        in_transaction: bool,
    },
    RunFailed {
        is_final: bool,
    },
    /// An effect may have begun whose end the library cannot see, as when a downstream key is
    /// taken.
    Suspected(Effect, Doubt),
    MarkedNoEffect,
    /// The library returned its own error to the handler, as when a transaction cannot begin.
    LibraryFailed {
        is_busy: bool,
    },
    /// The handler met an error that a retry could cure.
    MetTemporaryError {
        is_busy: bool,
    },
    /// The handler called `retry_after`.
    RetryAfter(Duration),
    /// The work may have been done before, though the record does not show it.
    MayHaveRun,
    /// A step's future was created. `Unplanned` follows when it is dropped.
    Planned,
    Unplanned,
    /// A step or a child request has started.
    Began(Effect),
    Ended(Effect, End),
    /// A child of this step has taken effect.
    Touched(Arc<str>),
    /// The handler is given this step's value.
    Returned(Arc<str>),
    /// A command will undo this after a final error or a cancel.
    Compensated(Effect),
    /// This step needs no undo.
    Harmless(Effect),
    /// No run of this attempt has reached these steps of earlier attempts.
    Unreached(Vec<Arc<str>>),
    /// A signal with this name is stored. `is_read` is whether a run has received it.
    Signalled {
        name: Arc<str>,
        is_read: bool,
    },
    /// Another command holds the entity. If this one is in the entity's line, its job sleeps for
    /// the given time.
    OutOfTurn(Option<Duration>),
    /// The handler was dropped because it was only waiting for a signal or a timer.
    Suspended,
    /// A request that the handler sent, or asked for the result of, answered `Pending`.
    MetPending,
    /// Whoever sent the request will send it again after `Pending`, as an HTTP client or a parent
    /// does.
    Polled,
    /// The notes of this many cancels and signals have been read.
    CaughtUp(u16),
    CancelRequested,
    DeadlinePassed,
    /// The request is cancelled here: the handler gets `Cancelled`, or does not run.
    Stopped,
    /// The notes and steps of earlier attempts were loaded from the store.
    Recalled {
        notes: Vec<(Effect, Note)>,
        steps: Vec<Arc<str>>,
    },
    /// This effect begins before its note is stored.
    Unnoted(Effect),
    /// Earlier attempts may have begun effects without storing notes.
    PastUnnoted,
    /// The store has confirmed these notes.
    Noted(Vec<(Effect, Note)>),
    TransactionLost(Loss),
    LeaseLost,
    Closed(Chain),
}

/// Why the handler may not run now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refusal {
    Closed,
    LeaseLost,
    /// The handler has succeeded, or may have.
    MayRepeat,
    /// The handler has returned a final error, which is returned again.
    Final,
    WritesLost,
    Cancelled,
    Suspended,
}

/// What to write. Only `Commit` keeps the writes of an open transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Plan {
    /// Complete with the chain's output.
    Commit,
    /// Complete with no result: the handler succeeded, but the chain lost its output.
    CompleteWithoutResult,
    /// Complete with a final error: the chain's, or else the handler's.
    Fail { by_chain: bool },
    /// Complete as cancelled, whatever the chain gave.
    Cancel,
    /// Suspend the command until a signal or a timeout wakes it.
    Wait { is_in_doubt: bool },
    /// Free the key for a retry.
    Release { unfinished: bool },
    /// Free the key, and tell the retry that this attempt may have taken effect.
    Abandon,
    /// Let nothing run until an operator has looked.
    Park,
    /// Roll back, and write nothing.
    Forget,
}

impl Plan {
    pub(crate) fn completes(self) -> bool {
        matches!(
            self,
            Self::Commit | Self::CompleteWithoutResult | Self::Fail { .. } | Self::Cancel
        )
    }
}
