//! Waits for signals and timers.
//!
//! A wait has one outcome, a signal or a timeout, which is stored and replayed like a step.
//! `signal` writes signals and this file writes timeouts. Each write is refused if the other side
//! has written since it last read, so only one wins. `vigil` polls for outcomes, and suspends the
//! command.

pub(super) mod notes;
mod signal;
mod vigil;

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::join_all;
use tokio::time::Instant;

pub use self::notes::Wait;
pub(super) use self::notes::WaitNotes;
use self::notes::{READ, SIGNAL, Signal, TIMEOUT, WAIT, row_name};
pub use self::signal::Delivery;
#[cfg(feature = "testing")]
pub(crate) use self::signal::skip_time;
pub(crate) use self::signal::{awaited, signal};
pub(super) use self::vigil::Vigil;
use super::steps::{Notes, Rows, is_valid_name};
use super::{Attempt, AttemptEvent, ClaimKind, HandlerFrame};
use crate::error::misuse;
use crate::policy::LONGEST;
use crate::runtime::{Runtime, Watcher};
use crate::store::{Fenced, Step, millis};
use crate::sync::lock;
use crate::{IdempotencyError, RecordId};

/// Allocated on first use, as most requests never wait.
#[derive(Default)]
pub(super) struct Waits(OnceLock<Box<Mutex<Diary>>>);

#[derive(Default)]
struct Diary {
    reached: HashMap<String, Wait>,
    /// The store's time at the last read, and the local instant just after that read.
    clock: Option<(u64, Instant)>,
    /// The waits that are blocked until a signal or their timeout, by name.
    idle: BTreeMap<String, Waker>,
    /// The waits that were idle when the command was suspended.
    suspended_on: Vec<Wait>,
    /// The names of the waits that an earlier attempt was suspended on.
    slept_on: Vec<String>,
    /// Notes that signals were read, for the attempt's next write.
    reads: Vec<Step>,
    /// The children that the next run will send again, whose records must outlast the wait.
    children: HashMap<RecordId, Arc<Runtime>>,
}

impl Waits {
    fn diary(&self) -> MutexGuard<'_, Diary> {
        lock(self.0.get_or_init(Box::default))
    }

    fn look<T: Default>(&self, at: impl FnOnce(&mut Diary) -> T) -> T {
        self.0.get().map(|diary| at(&mut lock(diary))).unwrap_or_default()
    }

    /// Merges in the loaded notes, and wakes the waits that now have a signal. `Steps::recall` must
    /// run first, as it holds the outcomes.
    pub(super) fn recall(&self, notes: WaitNotes) {
        if !notes.reached.is_empty() {
            let mut diary = self.diary();
            diary.reached.extend(notes.reached);
            diary.slept_on = notes.awaited.into_iter().map(|wait| wait.name).collect();
        }
        self.wake(|wait| notes.signals.contains_key(&row_name(SIGNAL, &wait.name)));
    }

    fn wake(&self, is_due: impl Fn(&Wait) -> bool) {
        let due: Vec<_> = self.look(|Diary { idle, reached, .. }| {
            idle.extract_if(.., |name, _| is_due(&reached[name])).collect()
        });
        due.into_iter().for_each(|(_, waker)| waker.wake());
    }

    pub(super) fn has_waited(&self) -> bool {
        self.look(|diary| !diary.reached.is_empty())
    }

    pub(super) fn reads(&self) -> Vec<Step> {
        self.look(|diary| diary.reads.clone())
    }

    pub(super) fn confirm(&self, reads: &[Step]) {
        self.look(|diary| diary.reads.retain(|read| !reads.contains(read)));
    }

    pub(super) fn add_child(&self, runtime: &Arc<Runtime>, id: RecordId) {
        self.diary().children.insert(id, Arc::clone(runtime));
    }
}

/// Drop guard for a wait in progress: frees the wait's name if it is dropped before it ends.
struct Awaiting<'a> {
    attempt: &'a Attempt,
    name: &'a str,
    /// The name of its row, until it has ended.
    row: Option<Arc<str>>,
}

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        self.attempt.waits.look(|diary| diary.idle.remove(self.name));
        self.row.iter().for_each(|row| self.attempt.steps.free_name(row));
    }
}

impl Attempt {
    /// Returns the value of the signal `name`, or `None` after `timeout`. Call
    /// [`note_read`](Self::note_read) once the value has been decoded.
    pub(crate) async fn wait(
        self: &Arc<Self>,
        name: &str,
        timeout: Duration,
        takes_signal: bool,
    ) -> Result<Option<Vec<u8>>, IdempotencyError> {
        let (notes, row) = (Notes(self), Arc::from(row_name(WAIT, name)));
        let rows = self
            .check_can_wait(name)
            .and_then(|()| notes.rows().ok_or(IdempotencyError::Unguarded));
        let rows = rows.and_then(|rows| self.steps.take_name(&row, name).map(|()| rows));
        let rows = rows.map_err(|error| self.fail_handler(error))?;
        let mut awaiting = Awaiting { attempt: self, name, row: Some(row) };
        let (outcome, result) = loop {
            // Read the count first. A signal that arrives after the check below then makes the
            // timeout's write fail.
            let moves = self.machine().moves();
            if let Some(outcome) = self.outcome_of(name, takes_signal) {
                break outcome;
            }
            self.check_can_go_on(name)?;
            let advanced = self.advance(rows, (name, timeout, takes_signal), moves).await;
            advanced.map_err(|error| self.fail_handler(error))?;
        };
        self.steps.return_in_turn(&outcome).await;
        self.stop_unless_busy()?;
        awaiting.row = None;
        // A wait separates effects as a step does, so `on_final_error` cannot reach back past it.
        self.note(AttemptEvent::Planned);
        self.note(AttemptEvent::Unplanned);
        if outcome.starts_with(TIMEOUT) {
            return Ok(None);
        }
        let signal: Option<Signal> = rows.read(&Step::new(outcome, result));
        signal
            .map(|it| Some(it.value))
            .ok_or_else(|| self.fail_handler(IdempotencyError::UnsupportedRecord))
    }

    /// Notes that the handler is being given the signal `name`.
    pub(crate) fn note_read(&self, name: &str) {
        if !self.machine().has_read(name) {
            let read = Notes(self).rows().map(|rows| rows.row(row_name(READ, name), &()));
            self.waits.diary().reads.extend(read);
            self.note(AttemptEvent::Signalled { name: name.into(), is_read: true });
        }
    }

    fn outcome_of(
        &self,
        name: &str,
        takes_signal: bool,
    ) -> Option<(String, crate::store::StoredResult)> {
        let stored = |kind| {
            Some(row_name(kind, name)).and_then(|row| self.steps.stored(&row).map(|it| (row, it)))
        };
        stored(TIMEOUT).or_else(|| stored(SIGNAL).filter(|_| takes_signal))
    }

    /// Moves a wait with no outcome one stage on: stores the wait, stores its timeout, reads the
    /// store's clock, or blocks.
    async fn advance(
        &self,
        rows: Rows<'_>,
        (name, timeout, takes_signal): (&str, Duration, bool),
        moves: u16,
    ) -> Result<(), IdempotencyError> {
        let (notes, mut watcher) = (Notes(self), self.runtime.watch(*rows.id));
        let (until, clock) =
            self.waits.look(|it| (it.reached.get(name).map(|wait| wait.until), it.clock));
        match (until, clock, self.holder_after(moves)) {
            (None, ..) => {
                notes.close_to_older_releases().await?;
                let until =
                    self.look(&mut watcher).await?.saturating_add(millis(timeout.min(LONGEST)));
                let wait = Wait { name: name.into(), until, takes_signal };
                if self.outcome_of(name, takes_signal).is_none() {
                    notes.write_in_turn(rows.row(row_name(WAIT, name), &wait)).await?;
                    self.waits.diary().reached.insert(name.into(), wait);
                }
            }
            (Some(until), Some((now, _)), Some(holder)) if until <= now => {
                let first = self.first_to_end_before(until).unwrap_or_else(|| name.into());
                notes.write_unless_news(holder, rows.row(row_name(TIMEOUT, &first), &())).await?;
                self.waits.wake(|wait| wait.name == first);
            }
            (_, None, _) => _ = self.look(&mut watcher).await?,
            _ => self.be_idle(name, takes_signal).await,
        }
        Ok(())
    }

    /// The earliest open wait that timed out before `time`. A late worker finds several waits
    /// overdue, and must store their timeouts in order.
    fn first_to_end_before(&self, time: u64) -> Option<String> {
        let earlier: Vec<_> = self.waits.look(|Diary { slept_on, reached, .. }| {
            slept_on
                .iter()
                .filter_map(|name| reached.get(name))
                .filter(|it| it.until < time)
                .cloned()
                .collect()
        });
        let open =
            earlier.into_iter().filter(|it| self.outcome_of(&it.name, it.takes_signal).is_none());
        open.min_by_key(|wait| wait.until).map(|wait| wait.name)
    }

    /// Blocks until the wait is woken.
    async fn be_idle(&self, name: &str, takes_signal: bool) {
        let mut is_new = true;
        poll_fn(|cx| {
            let was_idle =
                self.waits.diary().idle.insert(name.into(), cx.waker().clone()).is_some();
            // Another thread may have loaded the signal just before this wait was listed as idle.
            let is_woken = if std::mem::take(&mut is_new) {
                self.outcome_of(name, takes_signal).is_some()
            } else {
                !was_idle
            };
            if is_woken {
                self.waits.diary().idle.remove(name);
            }
            if is_woken { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Reads the record and any new cancel or signal, and returns the store's time.
    async fn look(&self, watcher: &mut Watcher) -> Result<u64, IdempotencyError> {
        let record = watcher.read().await?;
        self.lease.held_if(Fenced::applied_if(self.see_moves(record.as_ref()).is_some()))?;
        let now = record.map_or(0, |record| record.read_at);
        self.waits.diary().clock = Some((now, Instant::now()));
        self.read_news().await?;
        self.waits.wake(|wait| wait.until <= now);
        Ok(now)
    }

    fn check_can_wait(self: &Arc<Self>, name: &str) -> Result<(), IdempotencyError> {
        Err(misuse(match self.claim_kind() {
            _ if !is_valid_name(name) => {
                "a wait's name is 1 to 255 characters, none of them a control character"
            }
            _ if !self.is_open() || !self.machine().is_run_unfinished() => {
                "only a running handler can wait"
            }
            _ if HandlerFrame::step_of(self).is_some() => {
                "a step cannot wait; do so after it, with the handler's context"
            }
            ClaimKind::Leased
                if self.grant().marks.has_job && !self.settings().is_atomic_under_lease =>
            {
                return Ok(());
            }
            _ => "only a `resumable` command that has a key and is not `transactional` can wait",
        }))
    }

    /// Fails if a wait must end without its outcome. These errors bypass `fail_handler`, so they do
    /// not prevent a final error.
    fn check_can_go_on(&self, name: &str) -> Result<(), IdempotencyError> {
        self.machine().check_transaction()?;
        self.stop_unless_busy()?;
        if self.lease.is_lost() {
            return Err(IdempotencyError::LeaseLost);
        } else if self.transaction.is_wanted_by_handler() {
            return Err(misuse(
                "a handler cannot wait with its transaction open; ask for that afterwards, or in a step",
            ));
        }
        self.steps.check_none_has_failed(name)
    }

    /// How long to suspend the command, and the note that lists what it waits for.
    pub(super) fn awaited(&self) -> (Duration, Vec<Step>) {
        let (waits, clock) = self.waits.look(|diary| (diary.suspended_on.clone(), diary.clock));
        let now = clock.map_or(0, |(now, at)| now + millis(at.elapsed()).saturating_sub(1));
        let left = |wait: &Wait| match self.outcome_of(&wait.name, wait.takes_signal) {
            Some(_) => Duration::ZERO,
            None => Duration::from_millis(wait.until.saturating_sub(now)),
        };
        let wake_in =
            waits.iter().map(left).chain(self.time_to_deadline()).min().unwrap_or_default();
        (
            wake_in,
            Notes(self)
                .rows()
                .map(|rows| rows.row(Step::AWAITED.into(), &waits))
                .into_iter()
                .collect(),
        )
    }

    /// Extends the children's retention past the wait. If that fails, the command is retried soon
    /// instead of being suspended.
    pub(super) async fn retain_children(&self) {
        let (children, time) =
            (self.waits.look(|it| it.children.clone()), self.awaited().0 + self.time_to_rerun());
        let retain = async |(id, runtime): (RecordId, Arc<Runtime>)| {
            let _share = self.share.acquire().await;
            runtime.retain(&id, time).await.unwrap_or(false)
        };
        if join_all(children.into_iter().map(retain)).await.contains(&false) {
            self.note(AttemptEvent::MetTemporaryError { is_busy: true });
        }
    }
}
