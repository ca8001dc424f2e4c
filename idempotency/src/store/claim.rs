use std::time::Duration;

use super::{Entry, Holder, Owner, State, StoredResult, millis};
use crate::{Fingerprint, OnAbandoned, RecordKey};

/// A request to run under a key.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Claim {
    /// The record to claim.
    pub key: RecordKey,
    /// What the request says.
    pub fingerprint: Fingerprint,
    /// The token, which stays the same when the claim is resent.
    pub owner: Owner,
    /// How long the key is held without a renewal.
    pub lease: Duration,
    /// How long the record is kept after the attempt ends.
    pub retention: Duration,
    /// Whether to take over an attempt that ended in doubt.
    pub on_abandoned: OnAbandoned,
}

/// A store's answer to a [`Claim`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// The record is running under the claim's owner.
    Acquired(Grant),
    /// The request is done, with this result if one was stored.
    Completed(Option<StoredResult>),
    /// Another owner's lease has this long left.
    InProgress(Duration),
    /// Someone's open transaction holds the key, for a time that the store cannot tell.
    Locked,
    /// The key is bound to this other fingerprint.
    Mismatch(Fingerprint),
    /// The last attempt ended in doubt, and the claim refuses to take over.
    InDoubt,
    /// The claim's own owner has already released or abandoned the record.
    Stale,
}

impl Answer {
    /// Whether someone else holds the key for now.
    pub(crate) fn is_busy(&self) -> bool {
        matches!(self, Self::InProgress(_) | Self::Locked)
    }
}

/// The attempt that a claim has won.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grant {
    /// Its number, from 1.
    pub attempt: u32,
    /// Whether any earlier attempt ended in doubt.
    pub recovering: bool,
    /// Whether this very call took the record from an abandoned attempt. It is only reported in
    /// telemetry, and is `false` in the answer to a resend.
    pub took_over: bool,
}

impl Grant {
    /// The grant of a key that was absent.
    pub const FIRST: Self = Self::new(1, false, false);

    /// A grant with these fields.
    pub const fn new(attempt: u32, recovering: bool, took_over: bool) -> Self {
        Self { attempt, recovering, took_over }
    }
}

/// What a store must do about a claim, from [`Claim::decide`]. There will never be a third.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    /// Write this entry, provided the record is still as it was read, and answer `Acquired`.
    Write(Entry, Grant),
    /// Write nothing, and give this answer.
    Answer(Answer),
}

impl Claim {
    /// A claim with a new owner, which takes over an abandoned attempt.
    pub fn new(
        key: RecordKey,
        fingerprint: Fingerprint,
        lease: Duration,
        retention: Duration,
    ) -> Self {
        let (owner, on_abandoned) = (Owner::random(), OnAbandoned::Retry);
        Self { key, fingerprint, owner, lease, retention, on_abandoned }
    }

    /// The record and owner that later calls name.
    pub fn holder(&self) -> Holder {
        Holder::new(*self.key.id(), self.owner)
    }

    /// The state machine: what this claim does to the entry `found` at the store's time `now`.
    pub fn decide(&self, found: Option<&Entry>, now: u64) -> Decision {
        let Some(found) = found.filter(|entry| !entry.is_expired_at(now)) else {
            return self.acquire(Grant::FIRST, now, now);
        };
        let acquire = |grant| self.acquire(grant, found.created_at, now);
        let next = found.attempt.saturating_add(1);

        Decision::Answer(match found.state_at(now) {
            _ if found.fingerprint != self.fingerprint => Answer::Mismatch(found.fingerprint),
            State::Completed => Answer::Completed(found.result.clone()),
            _ if found.owner == self.owner && found.state == State::Running => {
                return acquire(Grant::new(found.attempt, found.recovering, false));
            }
            _ if found.owner == self.owner => Answer::Stale,
            State::Running => Answer::InProgress(Duration::from_millis(found.ends_at - now)),
            State::Released => return acquire(Grant::new(next, found.recovering, false)),
            State::Abandoned => match self.on_abandoned {
                OnAbandoned::Retry => return acquire(Grant::new(next, true, true)),
                OnAbandoned::Refuse => Answer::InDoubt,
            },
        })
    }

    fn acquire(&self, grant: Grant, created_at: u64, now: u64) -> Decision {
        let entry = Entry {
            attempt: grant.attempt,
            recovering: grant.recovering,
            created_at,
            ends_at: now.saturating_add(millis(self.lease)),
            retention: millis(self.retention),
            ..Entry::new(self.fingerprint, State::Running, self.owner)
        };
        Decision::Write(entry, grant)
    }
}

/// A finished request to record without running it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Import {
    /// The record to make.
    pub key: RecordKey,
    /// What the request said.
    pub fingerprint: Fingerprint,
    /// The token by which a resend knows its own record.
    pub owner: Owner,
    /// How long the record is kept.
    pub retention: Duration,
    /// What a duplicate gets.
    pub result: Option<StoredResult>,
}

impl Import {
    /// An import with a new owner.
    pub fn new(
        key: RecordKey,
        fingerprint: Fingerprint,
        retention: Duration,
        result: Option<StoredResult>,
    ) -> Self {
        Self { key, fingerprint, owner: Owner::random(), retention, result }
    }

    /// The completed entry to write at the store's time `now`.
    pub fn entry(&self, now: u64) -> Entry {
        Entry {
            created_at: now,
            ends_at: now,
            retention: millis(self.retention),
            result: self.result.clone(),
            ..Entry::new(self.fingerprint, State::Completed, self.owner)
        }
    }
}
