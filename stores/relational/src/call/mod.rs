//! The store's reads and writes as plain data, which a driver may get several of at once.

mod change;
mod write;

use idempotency::RecordId;
use idempotency::store::Step;
use idempotency::store::port::{JobChange, StepChange};

pub use self::change::Change;
pub use self::write::Write;
use crate::{Params, Sighting};

/// A call that puts more steps and notes than this travels alone.
const MAX_STEPS: usize = 8;

/// A call that may share a statement with others of its kind.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Call {
    /// The statement `read`.
    Read(RecordId),
    /// Reads the record, or if it is absent runs `insert`.
    Insert(Box<Write>),
    /// The statement `resume`.
    Resume(Box<Write>),
    /// The statement `change`.
    Change(Box<Change>),
}

/// What came of a [`Call`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Shared {
    /// Its write took effect.
    Applied,
    /// This is the record, and nothing was written.
    Found(Sighting),
    /// A read found no record.
    Absent,
}

impl Call {
    /// A result or payload of more bytes than this travels alone, so that it delays nobody else.
    pub const MAX_BYTES: usize = 32 * 1024;

    /// The record that it is about.
    pub fn id(&self) -> &RecordId {
        match self {
            Self::Read(id) => id,
            Self::Insert(write) | Self::Resume(write) => write.key.id(),
            Self::Change(change) => &change.update.holder.id,
        }
    }

    /// The values of its statements.
    pub fn params(&self) -> Params<'_> {
        match self {
            Self::Read(id) => Params::id(id),
            Self::Insert(write) | Self::Resume(write) => write.params(),
            Self::Change(change) => change.params(),
        }
    }

    /// What it does to its record's steps and job, in the same commit.
    pub fn attachments(&self) -> (&StepChange, &JobChange) {
        match self {
            Self::Read(_) => (&StepChange::Keep, &JobChange::Keep),
            Self::Insert(write) | Self::Resume(write) => (&write.steps, &write.job),
            Self::Change(change) => (&change.steps, &change.job),
        }
    }

    /// The values of a statement for each step that it puts.
    pub fn step_params(&self) -> impl Iterator<Item = Params<'_>> {
        self.steps().iter().map(|step| Params { step: Some(step), ..Params::id(self.id()) })
    }

    fn steps(&self) -> &[Step] {
        if let StepChange::Put(steps) = self.attachments().0 { steps } else { &[] }
    }

    /// Whether it changes either.
    pub fn attaches(&self) -> bool {
        self.attachments() != (&StepChange::Keep, &JobChange::Keep)
    }

    pub(crate) fn is_usual(&self) -> bool {
        let has_room_for_steps = match self {
            Self::Change(_) => self.steps().len() <= MAX_STEPS,
            Self::Insert(it) => it.steps == StepChange::Keep,
            Self::Read(_) | Self::Resume(_) => true,
        };
        let step_bytes: usize = self.steps().iter().map(|step| step.result.as_bytes().len()).sum();
        has_room_for_steps && self.params().payload_bytes() + step_bytes <= Self::MAX_BYTES
    }
}
