//! What a worker reads and writes, as one line of JSON each.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) const LEASE: Duration = Duration::from_millis(400);
pub(crate) const STORE_TIMEOUT: Duration = Duration::from_secs(2);
pub(crate) const MAX_RUN_TIME: Duration = Duration::from_secs(3);

/// Names one send of a command. A handler writes and returns it, so every run's effect and result
/// differ from every other's.
pub(crate) type SendId = u32;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) send: SendId,
    pub(crate) key: u32,
    pub(crate) mode: Mode,
    /// How long the handler works before its effect, and after it.
    pub(crate) work: [Duration; 2],
    /// Whether the handler fails cleanly.
    pub(crate) fails: bool,
}

/// Whose transaction holds the effect. Redis has none, and ignores this.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Mode {
    Handler,
    Caller,
    ByHand,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Event {
    Ready,
    /// An effect outside the store. The pipe keeps it even if the worker is killed next.
    Effect(SendId, Run),
    Replied(SendId, Reply),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) attempt: u32,
    pub(crate) is_recovering: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// The handler ran, and its result is on record.
    Fresh,
    Replayed(SendId),
    /// The handler ran, and the store has not confirmed its result.
    Unrecorded,
    /// An error which promises that nothing took effect, by its code.
    Failed(String),
    /// An error which makes no such promise, or the death of the worker.
    InDoubt(String),
}
