//! An attempt's steps: which are stored, and which the current run has started.
//!
//! `planned` and `running` take one step from its start to its write, and `order` decides when it
//! returns to the handler. `notes` stores the ledger, in the rows that `past` encodes and decodes.

mod frame;
mod notes;
mod order;
mod past;
mod planned;
mod running;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use foldhash::{HashMap, HashSet};
use tokio::sync::{OnceCell, OwnedRwLockWriteGuard, RwLock};

pub(crate) use self::frame::Frame;
pub(super) use self::notes::Notes;
pub(super) use self::past::{Past, Rows, hashed};
pub(super) use self::planned::is_valid_name;
pub(crate) use self::planned::{Planned, Started, Terms};
use super::Effect;
use super::machine::{End, Note};
use crate::IdempotencyError;
use crate::error::misuse;
use crate::store::{Step, StoredResult};
use crate::sync::lock;

const MAX_STEPS: usize = 100_000;

/// Allocated on first use, as most requests have no steps.
#[derive(Default)]
pub(super) struct Steps(OnceLock<Box<StepsInUse>>);

#[derive(Default)]
struct StepsInUse {
    /// Set once the record is marked so that releases without undos refuse to run it.
    marked: OnceCell<()>,
    /// Held to write a step, so that the store has them in the order in which they finished.
    writing: tokio::sync::Mutex<()>,

    /// Held shared for a step's write, and exclusively for a step's transaction. That transaction
    /// locks the record, so any other write would only block on the server.
    record: Arc<RwLock<()>>,
    book: Mutex<Book>,
}

#[derive(Default)]
struct Book {
    /// Each stored step by name, with its position in the order of storing.
    stored: HashMap<String, (usize, StoredResult)>,
    /// How many of the stored steps are from earlier attempts.
    recalled: usize,
    /// The positions of the stored steps that this run has yet to return to the handler.
    unreturned: BTreeSet<usize>,
    /// The steps of earlier attempts that no run has reached, except harmless ones.
    unreached: BTreeSet<Arc<str>>,
    /// Steps that were interrupted and may have taken effect, and have not been run again.
    cut_off: BTreeSet<Arc<str>>,
    /// The steps of earlier attempts that have a note.
    noted: HashSet<Arc<str>>,
    wants_notes: bool,
    /// When an enqueued command that has a deadline was first due.
    due_at: Option<u64>,
    sender: Option<(crate::RecordId, u64)>,

    /// Steps whose write got no answer. That write may still land, so a retry must write the same
    /// result.
    unconfirmed: HashMap<String, Step>,
    has_written: bool,
    has_stored_one: bool,
    /// When a worker first ran the command, if it had been queued or suspended for long.
    first_run_at: Option<u64>,
    /// The number of the last try whose failure is in the history.
    last_failure: u64,
    /// The steps of this run that are running or done.
    started: HashSet<Arc<str>>,
    failed: BTreeSet<Arc<str>>,
    running: usize,
}

impl Steps {
    fn shared(&self) -> &StepsInUse {
        self.0.get_or_init(Box::default)
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        lock(&self.shared().book)
    }

    fn look<T: Default>(&self, at: impl FnOnce(&mut Book) -> T) -> T {
        self.0.get().map(|shared| at(&mut lock(&shared.book))).unwrap_or_default()
    }

    pub(super) fn start_run(&self) {
        self.look(|book| {
            (book.started, book.failed) = Default::default();
            book.unreturned = (0..book.stored.len()).collect();
        });
    }

    pub(super) fn is_any_running(&self) -> bool {
        self.look(|book| book.running > 0)
    }

    /// Whether the store has been sent a step or a note, confirmed or not.
    pub(super) fn has_written(&self) -> bool {
        self.look(|book| book.has_written)
    }

    /// Whether any step is stored, by this attempt or an earlier one.
    pub(super) fn is_any_stored(&self) -> bool {
        self.look(|book| !book.stored.is_empty())
    }

    /// Whether this attempt has stored a new step.
    pub(super) fn has_stored_one(&self) -> bool {
        self.look(|book| book.has_stored_one)
    }

    /// The steps that ran, and that the store may not have.
    pub(super) fn unconfirmed(&self) -> Vec<Step> {
        self.look(|book| book.unconfirmed.values().cloned().collect())
    }

    pub(super) fn first_run_at(&self) -> Option<u64> {
        self.look(|book| book.first_run_at)
    }

    pub(super) fn last_failure(&self) -> u64 {
        self.look(|book| book.last_failure)
    }

    pub(super) fn fit_in_history(&self) -> bool {
        !self.look(|book| {
            !super::history::has_room_for(book.stored.values().map(|(_, result)| result))
        })
    }

    pub(super) fn due_at(&self) -> Option<u64> {
        self.look(|book| book.due_at)
    }

    /// The parent that an earlier attempt ran under, and the request's own result retention.
    pub(super) fn sender(&self) -> Option<(crate::RecordId, u64)> {
        self.look(|book| book.sender)
    }

    pub(super) fn unreached(&self) -> Vec<Arc<str>> {
        self.look(|book| book.unreached.union(&book.cut_off).cloned().collect())
    }

    /// The stored step, signal or timeout with this row name.
    pub(super) fn stored(&self, row: &str) -> Option<StoredResult> {
        self.look(|book| book.stored.get(row).map(|(_, result)| result.clone()))
    }

    /// A number that rises as this run gets further.
    pub(super) fn progress(&self) -> usize {
        self.look(|book| book.started.len())
    }

    /// Reserves a wait's name for this run. From here on the attempt stores notes.
    pub(super) fn take_name(&self, row: &Arc<str>, name: &str) -> Result<(), IdempotencyError> {
        let mut book = self.book();
        book.wants_notes = true;
        book.take_name(row, name)
    }

    pub(super) fn free_name(&self, row: &str) {
        self.book().started.remove(row);
    }

    fn wants_notes(&self) -> bool {
        self.look(|book| book.wants_notes)
    }

    /// Merges in what was loaded from the store. Only the first load describes earlier attempts:
    /// later ones also hold this attempt's own writes.
    fn recall(&self, past: Past, is_first: bool, is_recovering: bool) {
        let mut book = self.book();
        past.steps.iter().for_each(|step| book.store(step));
        if is_first {
            (book.first_run_at, book.due_at) = (past.first_run_at, past.due_at);
            (book.last_failure, book.sender) = (past.last_failure, past.sender);
            (book.recalled, book.wants_notes) = (past.steps.len(), !past.notes.is_empty());
            book.unreached = past
                .steps
                .into_iter()
                .filter(|it| !it.is_note())
                .map(|step| step.name.into())
                .collect();
            for (effect, note) in past.notes {
                let Effect::Step(name) = effect else { continue };
                if note == Note::Harmless {
                    book.unreached.remove(&name);
                } else if note == Note::Begun && is_recovering && !book.stored.contains_key(&*name)
                {
                    book.cut_off.insert(Arc::clone(&name));
                }
                book.noted.insert(name);
            }
        }
    }

    pub(super) fn is_used(&self) -> bool {
        self.0.get().is_some()
    }

    /// Waits for all steps' writes and transactions to end, and blocks new ones while the guard
    /// lives.
    pub(super) async fn whole_record(&self) -> OwnedRwLockWriteGuard<()> {
        Arc::clone(&self.shared().record).write_owned().await
    }

    pub(super) fn check_none_has_failed(&self, name: &str) -> Result<(), IdempotencyError> {
        let book = self.book();
        if let Some(failed) = book.failed.first().filter(|_| !book.failed.contains(name)) {
            return Err(misuse(format!(
                "{name:?} cannot start, because the step {failed:?} has failed and the next attempt \
                 would try that again; to go on after a refusal, return it as the step's `Ok` value"
            )));
        }
        Ok(())
    }

    fn start(&self, name: &Arc<str>) -> Result<(), IdempotencyError> {
        let mut book = self.book();
        book.take_name(name, name)?;
        book.running += 1;
        Ok(())
    }

    fn end(&self, name: &Arc<str>, end: End) {
        let mut book = self.book();
        book.running -= 1;
        match end {
            End::Done => _ = book.failed.remove(name),
            End::NotRun => _ = book.started.remove(name),
            End::Failed { .. } | End::Waiting => {
                book.started.remove(name);
                book.failed.insert(Arc::clone(name));
            }
        }
    }

    fn confirm(&self, step: &Step) {
        let mut book = self.book();
        book.unconfirmed.remove(&step.name);
        book.store(step);
        book.has_stored_one = true;
    }
}

impl Book {
    fn take_name(&mut self, row: &Arc<str>, name: &str) -> Result<(), IdempotencyError> {
        if self.started.len() >= MAX_STEPS {
            return Err(misuse("a request can have at most 100,000 steps and waits"));
        } else if !self.started.insert(Arc::clone(row)) {
            let kind = if **row == *name { "steps" } else { "waits" };
            return Err(misuse(format!("two {kind} are named {name:?}; give each its own name")));
        }
        Ok(())
    }

    fn store(&mut self, step: &Step) {
        let place = self.stored.len();
        if !self.stored.contains_key(&step.name) {
            self.stored.insert(step.name.clone(), (place, step.result.clone()));
            self.unreturned.insert(place);
        }
    }
}
