use std::time::{Duration, SystemTime};

use super::{Owner, StoreError, StoredResult};
use crate::{Fingerprint, RecordKey};

/// Where a record is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// An owner has claimed it and has not reported back.
    Running,
    /// The last attempt failed cleanly, so the next claim runs.
    Released,
    /// The last attempt ended in doubt.
    Abandoned,
    /// The request is done. This never changes back.
    Completed,
}

impl State {
    /// The number that stores keep for this state.
    pub const fn code(self) -> u8 {
        match self {
            Self::Running => 1,
            Self::Released => 2,
            Self::Abandoned => 3,
            Self::Completed => 4,
        }
    }

    /// The state with this [`code`](Self::code). An unknown one is from a newer version.
    pub fn from_code(code: i64) -> Result<Self, StoreError> {
        [Self::Running, Self::Released, Self::Abandoned, Self::Completed]
            .into_iter()
            .find(|state| i64::from(state.code()) == code)
            .ok_or_else(StoreError::unsupported_record)
    }

    /// The state's name in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Released => "released",
            Self::Abandoned => "abandoned",
            Self::Completed => "completed",
        }
    }
}

/// The part of a record that the state machine reads and writes.
///
/// Times are by the store's clock, in whole milliseconds since the Unix epoch.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The fingerprint that the key is bound to.
    pub fingerprint: Fingerprint,
    /// The state as written. [`state_at`](Self::state_at) allows for a lease that ran out.
    pub state: State,
    /// The last owner, in every state.
    pub owner: Owner,
    /// The number of the last attempt, from 1.
    pub attempt: u32,
    /// Whether any attempt before the last one ended in doubt.
    pub recovering: bool,
    /// When the first attempt was claimed.
    pub created_at: u64,
    /// When the lease runs out if running, otherwise when the attempt ended.
    pub ends_at: u64,
    /// How many milliseconds the record is kept after `ends_at`.
    pub retention: u64,
    /// What a duplicate gets, if the record is completed and has a result.
    pub result: Option<StoredResult>,
}

impl Entry {
    /// A first attempt with no result and all times zero, for a store to fill in.
    pub const fn new(fingerprint: Fingerprint, state: State, owner: Owner) -> Self {
        Self {
            fingerprint,
            state,
            owner,
            attempt: 1,
            recovering: false,
            created_at: 0,
            ends_at: 0,
            retention: 0,
            result: None,
        }
    }

    /// The first moment at which the record counts as absent.
    pub const fn expires_at(&self) -> u64 {
        self.ends_at.saturating_add(self.retention)
    }

    /// Whether the record counts as absent at `now`.
    pub const fn is_expired_at(&self, now: u64) -> bool {
        self.expires_at() <= now
    }

    /// The state at `now`: a running record whose lease has run out is abandoned.
    pub const fn state_at(&self, now: u64) -> State {
        match self.state {
            State::Running if self.ends_at <= now => State::Abandoned,
            state => state,
        }
    }

    /// Whether no transition has happened between `seen` and this.
    pub fn is_unchanged_since(&self, seen: &Self) -> bool {
        (self.owner, self.state, self.ends_at) == (seen.owner, seen.state, seen.ends_at)
    }
}

/// A record as it was at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its scope, tenant and key.
    pub key: RecordKey,
    /// Its state and result.
    pub entry: Entry,
    /// The store's clock when it was read, in milliseconds since the Unix epoch.
    pub read_at: u64,
}

impl Record {
    /// The record `key`, which held `entry` when the store's clock said `read_at`.
    pub const fn new(key: RecordKey, entry: Entry, read_at: u64) -> Self {
        Self { key, entry, read_at }
    }

    /// The state when it was read. A lease that had run out counts as abandoned.
    pub const fn state(&self) -> State {
        self.entry.state_at(self.read_at)
    }

    /// Whether it was past its retention when it was read.
    pub const fn is_expired(&self) -> bool {
        self.entry.is_expired_at(self.read_at)
    }
}

/// A duration in the unit that stores keep, rounded up so that no lease or retention is cut short.
pub fn millis(duration: Duration) -> u64 {
    let whole = duration.as_secs().saturating_mul(1000);
    whole.saturating_add(duration.subsec_nanos().div_ceil(1_000_000).into())
}

pub(super) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
