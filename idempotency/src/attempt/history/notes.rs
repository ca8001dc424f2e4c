//! The notes that only a history needs. `FORMAT.md` has their format.

use serde::{Deserialize, Serialize};

use crate::attempt::steps::{Notes, Rows};
use crate::attempt::{Attempt, ClaimKind};
use crate::runtime::{Command, Relative};
use crate::store::{Cause, Failure, Step, StoredResult};

pub(super) const ENQUEUED: &str = "\u{1f}enqueued";
const MAX_ENQUEUED: usize = 100;
const MAX_STEPS: usize = 1000;
const MAX_BYTES: usize = 1024 * 1024;

#[derive(Serialize, Deserialize)]
pub(super) struct Enqueued {
    pub(super) first: Vec<Relative>,
    pub(super) more: usize,
}

/// Whether steps with these results are few and small enough to stay as a completed record's
/// history.
pub(in crate::attempt) fn has_room_for<'a>(
    results: impl ExactSizeIterator<Item = &'a StoredResult>,
) -> bool {
    results.len() <= MAX_STEPS && results.map(|it| it.as_bytes().len()).sum::<usize>() <= MAX_BYTES
}

/// The notes that a completion adds: the record's own command, and the `commands` that it enqueues.
pub(in crate::attempt) fn closing_notes(
    rows: Rows<'_>,
    payload: Option<StoredResult>,
    commands: &[Command],
) -> Vec<Step> {
    let enqueued = (!commands.is_empty()).then(|| {
        let first: Vec<_> =
            commands.iter().take(MAX_ENQUEUED).map(|it| Relative::of(&it.key)).collect();
        rows.row(ENQUEUED.into(), &Enqueued { more: commands.len() - first.len(), first })
    });
    payload.map(|payload| Step::new(Step::COMMAND, payload)).into_iter().chain(enqueued).collect()
}

impl Attempt {
    /// The notes to store before the handler runs: the request's field digests, and the previous
    /// attempt's crash, which that attempt could not record.
    pub(in crate::attempt) fn opening_notes(&self) -> Vec<Step> {
        let (notes, before) = (Notes(self), self.grant().attempt.saturating_sub(1));
        let Some(rows) = notes.rows().filter(|_| self.runtime.store.steps().is_ok()) else {
            return Vec::new();
        };
        let has_crashed = match &self.start.job {
            Some(job) => job.has_crashed,
            None => {
                self.grant().took_over
                    && self.steps.last_failure() < before.into()
                    && !self.waits.has_waited()
            }
        };
        let crash =
            has_crashed.then(|| Step::of_failure(before, &Failure::new(Cause::Crashed, 0, None)));
        let fields = self.start.fields.as_ref().filter(|_| self.stores_digests());
        // A worker that finishes a child has no other way to know of its parent.
        let sender = self
            .start
            .sender
            .filter(|_| self.grant().marks.has_job && self.claim_kind() == ClaimKind::Leased);
        let fields = fields.map(|it| rows.row(Step::FIELDS.into(), it));
        [crash, fields, sender.map(Step::of_sender)].into_iter().flatten().collect()
    }

    /// Whether the field digests need a note. A stored command has them in its payload instead.
    pub(in crate::attempt) fn stores_digests(&self) -> bool {
        self.start.fields.is_some() && !self.grant().marks.has_job
    }

    pub(in crate::attempt) fn closing_notes(&self, commands: &[Command]) -> Vec<Step> {
        let sent = self.claim().and_then(|claim| claim.job.as_ref()).map(|job| &job.payload);
        let payload = self.start.job.as_ref().map(|job| &job.payload).or(sent).cloned();
        let notes = Notes(self);
        let Some(rows) = notes.rows().filter(|_| self.runtime.store.steps().is_ok()) else {
            return Vec::new();
        };
        // With a lease, the opening notes were stored before the handler ran.
        let opening =
            if self.claim_kind() == ClaimKind::Leased { Vec::new() } else { self.opening_notes() };
        let sender = Vec::from_iter(self.start.sender.or(self.steps.sender()).map(Step::of_sender));
        [opening, sender, closing_notes(rows, payload, commands)].concat()
    }
}
