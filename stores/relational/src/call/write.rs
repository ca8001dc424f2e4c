//! A whole record to write, and the values of its statement.

use idempotency::RecordKey;
use idempotency::store::port::packing::KEPT;
use idempotency::store::port::{self, JobChange, StepChange, Wake, millis};
use idempotency::store::{Entry, State};

use crate::{Params, Sighting};

/// A record to write, with what becomes of its steps and its job.
#[derive(Debug, Clone)]
pub struct Write {
    pub(crate) key: RecordKey,
    pub(crate) entry: Entry,
    /// The time that the entry was made for.
    pub(crate) now: u64,
    /// The entry to replace, or `None` to insert.
    pub(crate) seen: Option<Sighting>,
    pub(crate) steps: StepChange,
    pub(crate) job: JobChange,
    /// Whether to write `ends_at` as it is, and not count it from the moment of the write.
    pub(crate) is_exact: bool,
    /// Whether to write the record as the statement `lock` would leave it.
    pub(crate) is_locked: bool,
}

impl Write {
    /// Writes what `entry` makes of the store's time in place of whatever was `seen`. If that has
    /// expired, its steps and its job go.
    pub(crate) fn new(
        key: &RecordKey,
        entry: impl FnOnce(u64) -> Entry,
        job: JobChange,
        seen: Option<&Sighting>,
    ) -> Self {
        let now = seen.map_or(0, |seen| seen.now);
        let left = seen.filter(|seen| seen.entry.is_expired_at(now)).map(|seen| seen.entry.marks);
        let left = left.unwrap_or_default();
        Self {
            key: key.clone(),
            entry: entry(now),
            now,
            seen: seen.cloned(),
            steps: if left.has_steps { StepChange::Delete } else { StepChange::Keep },
            job: if left.has_job && job == JobChange::Keep { JobChange::Delete } else { job },
            is_exact: false,
            is_locked: false,
        }
    }

    /// Makes the record `key`, whose `entry` counts its times from now.
    pub(crate) fn creating(
        (key, entry): &(RecordKey, Entry),
        change: &port::Change,
        seen: Option<&Sighting>,
    ) -> Self {
        let dated = |now| {
            let mut entry = entry.clone();
            (entry.created_at, entry.ends_at) = (now, entry.ends_at.saturating_add(now));
            entry
        };
        let write = Self::new(key, dated, change.job.clone(), seen);
        match &change.steps {
            // Any steps of an expired record are of another life, and are left to a purge.
            steps @ StepChange::Put(_) => Self { steps: steps.clone(), ..write },
            _ => write,
        }
    }

    pub(crate) fn attaches(&self) -> bool {
        self.steps != StepChange::Keep || self.job != JobChange::Keep
    }

    pub(crate) fn params(&self) -> Params<'_> {
        let mut params = Params {
            ends_at: self.is_exact.then_some(self.entry.ends_at),
            seen: self.seen.as_ref(),
            job: Some(&self.job),
            ..Params::entry(&self.key, &self.entry, self.now)
        };
        // It cannot expire before its job has run, so no purge need read it until then.
        if let (JobChange::Put(_, Wake::After(delay)), true) = (&self.job, self.entry.marks.kept) {
            params.purge_in = params.purge_in.saturating_add(millis(*delay));
        }
        if self.is_locked {
            (params.state, params.ends_in) = (State::Parked.code(), 0);
            params.flags += if self.entry.marks.kept { 64 } else { 192 };
            params.retention = Some(self.entry.retention + KEPT);
        }
        params
    }
}
