//! Encodes and decodes a record's steps and notes. `FORMAT.md` has their format.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::attempt::commands::Undo;
use crate::attempt::machine::Note;
use crate::attempt::waits::WaitNotes;
use crate::attempt::{AttemptEvent, Effect};
use crate::result::{ResultKind, encode};
use crate::runtime::{Command, OutboxItem, Runtime};
use crate::seal::Place;
use crate::store::{Record, Step, StoredResult};
use crate::{IdempotencyError, MessagePack, RecordId};

const FIRST_RUN: &str = "\u{1f}first run";
const DUE: &str = "\u{1f}due";

/// The most effects that the note [`Step::UNACCOUNTED`] names.
const MAX_NAMED: usize = 100;

/// What earlier attempts, and anyone who has cancelled the request, have stored.
#[derive(Default)]
pub(in crate::attempt) struct Past {
    /// The steps, signals and timeouts, in the order in which they were stored.
    pub(in crate::attempt) steps: Vec<Step>,
    pub(in crate::attempt) waits: WaitNotes,
    pub(in crate::attempt) notes: Vec<(Effect, Note)>,
    pub(in crate::attempt) undos: Vec<Undo>,
    /// When a worker first ran the command, if it had been queued or suspended for long.
    pub(in crate::attempt) first_run_at: Option<u64>,
    /// When an enqueued command that has a deadline was first due.
    pub(in crate::attempt) due_at: Option<u64>,
    pub(in crate::attempt) is_cancel_requested: bool,
    /// The number of the last try whose failure is in the history.
    pub(in crate::attempt) last_failure: u64,
    pub(in crate::attempt) result_retention: Option<u64>,
    /// If it began as a child: its parent, and its own result retention.
    pub(in crate::attempt) sender: Option<(RecordId, u64)>,
}

impl Past {
    /// The events that bring a new state machine up to date with these rows.
    pub(in crate::attempt) fn events(&self) -> Vec<AttemptEvent> {
        let steps = self
            .steps
            .iter()
            .filter(|it| !it.is_note())
            .map(|step| step.name.as_str().into())
            .collect();
        let undone = self.undos.iter().filter_map(|undo| undo.effect.clone());
        let recalled = AttemptEvent::Recalled { notes: self.notes.clone(), steps };
        let cancel = self.is_cancel_requested.then_some(AttemptEvent::CancelRequested);
        undone
            .map(AttemptEvent::Compensated)
            .chain([recalled])
            .chain(cancel)
            .chain(self.waits.events())
            .collect()
    }
}

#[derive(Serialize, Deserialize)]
struct StoredUndo {
    effect: Option<Effect>,
    command: OutboxItem,
}

/// Encodes and decodes the rows of one record, sealing them if there is a keyring.
#[derive(Clone, Copy)]
pub(in crate::attempt) struct Rows<'a> {
    pub(in crate::attempt) runtime: &'a Runtime,
    pub(in crate::attempt) id: &'a RecordId,
}

impl Rows<'_> {
    /// Decodes `rows`. It fails if an undo is unreadable, since carrying on could lose that undo.
    pub(in crate::attempt) fn read_all(self, rows: Vec<Step>) -> Result<Past, IdempotencyError> {
        let mut past = Past::default();
        for row in rows {
            match &*row.name {
                _ if row.is_blank() => {
                    past.result_retention = row.result_retention().or(past.result_retention);
                    past.sender = row.sender().or(past.sender);
                }
                _ if let Some(failure) = row.failure() => {
                    past.last_failure = past.last_failure.max(failure.since);
                }
                _ if row.is_undo() => {
                    past.undos
                        .push(self.read_undo(&row).ok_or(IdempotencyError::UnsupportedRecord)?);
                }
                name if name.starts_with(Step::EFFECT) => {
                    past.notes.push(self.read(&row).unwrap_or((Effect::Earlier, Note::Happened)));
                }
                FIRST_RUN => past.first_run_at = Some(row.recorded_at),
                DUE => {
                    past.due_at =
                        Some(row.recorded_at.saturating_sub(self.read(&row).unwrap_or(0)));
                }
                Step::CANCEL => past.is_cancel_requested = true,
                _ if !row.is_note() || past.waits.read(self, &row)? => past.steps.push(row),
                _ => {}
            }
        }
        // A suspended command had its children's retention extended, so count from when it woke.
        past.first_run_at =
            past.first_run_at.max(past.waits.awaited.iter().map(|it| it.until).min());
        Ok(past)
    }

    /// Loads and decodes the steps and notes of `record`.
    pub(in crate::attempt) async fn load(self, record: &Record) -> Result<Past, IdempotencyError> {
        if !record.entry.marks.has_steps {
            return Ok(Past::default());
        }
        let (store, limit) = (self.runtime.store.steps()?, self.runtime.defaults.store_timeout);
        self.read_all(
            self.runtime.call("load_steps", limit, || store.load_with_notes(self.id)).await?,
        )
    }

    pub(in crate::attempt) fn note(self, note: &(Effect, Note)) -> Step {
        self.row(hashed(Step::EFFECT, &note.0), note)
    }

    pub(in crate::attempt) fn undo(self, Undo { effect, command }: &Undo) -> Step {
        let name = hashed(Step::UNDO, &(effect.clone(), command.key.id().to_string()));

        self.row(name, &StoredUndo { effect: effect.clone(), command: command.to_item() })
    }

    pub(in crate::attempt) fn first_run(self) -> Step {
        self.row(FIRST_RUN.into(), &())
    }

    /// The note that the command has been due for this many milliseconds.
    pub(in crate::attempt) fn due(self, due_for: u64) -> Step {
        self.row(DUE.into(), &due_for)
    }

    pub(in crate::attempt) fn cancel(self) -> Step {
        self.row(Step::CANCEL.into(), &())
    }

    /// The note that lists unaccounted `effects` for an operator, if there are any.
    pub(in crate::attempt) fn unaccounted(self, effects: &[Effect]) -> Option<Step> {
        let names: Vec<_> = effects.iter().take(MAX_NAMED).map(Effect::to_string).collect();
        let can_store = !names.is_empty() && self.runtime.store.steps().is_ok();
        can_store.then(|| self.row(Step::UNACCOUNTED.into(), &names))
    }

    fn read_undo(self, row: &Step) -> Option<Undo> {
        let StoredUndo { effect, command } = self.read(row)?;
        Some(Undo { effect, command: Command::from_item(&command)? })
    }

    pub(in crate::attempt) fn row<T: Serialize + DeserializeOwned>(
        self,
        name: String,
        value: &T,
    ) -> Step {
        let sealed = self.runtime.seal(self.id, Place::Step(&name), packed(value));
        Step::new(name, sealed)
    }

    pub(in crate::attempt) fn read<T: Serialize + DeserializeOwned>(self, row: &Step) -> Option<T> {
        let opened = self.runtime.open(self.id, Place::Step(&row.name), row.result.clone());
        opened.ok()?.parts().ok()?.decode()
    }
}

pub(in crate::attempt) fn hashed<T: Serialize + DeserializeOwned>(
    prefix: &str,
    value: &T,
) -> String {
    let hash = Sha256::digest(packed(value).as_bytes());
    format!("{prefix}{:x}", base16ct::HexDisplay(&hash[..16]))
}

fn packed<T: Serialize + DeserializeOwned>(value: &T) -> StoredResult {
    encode::<MessagePack, T>(ResultKind::Output, value).expect("texts and bytes always encode")
}
