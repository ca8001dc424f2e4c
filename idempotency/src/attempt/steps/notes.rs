//! Stores an attempt's ledger and undos as notes, and loads those of earlier attempts.
//!
//! A final error or a cancel must account for what earlier attempts did, even those that crashed.
//! So a request that has final errors, undos or waits stores a note before each step and child.

use std::sync::Arc;

use tokio::time::Instant;

use super::past::Rows;
use crate::attempt::machine::Note;
use crate::attempt::{Attempt, AttemptEvent, ClaimKind, Effect};
use crate::store::{Change, Fenced, Holder, Step, millis};
use crate::{IdempotencyError, Mode, jobs};

/// How many times to re-read the record when a renewal changes it under a conditional write.
const MAX_RACES: usize = 4;

pub(in crate::attempt) struct Notes<'a>(pub(in crate::attempt) &'a Attempt);

impl Attempt {
    /// Stores the note of a call made outside any step. It is written in the background, because
    /// `downstream_key` is not async.
    ///
    /// It is skipped while nothing else is stored, since after a crash the next attempt then
    /// assumes that anything may have happened.
    pub(crate) fn announce_call(self: &Arc<Self>, call: Effect) {
        let has_stored = self.grant().marks.has_steps || self.steps.has_written();
        if has_stored && self.claim_kind() == ClaimKind::Leased && Notes(self).are_kept() {
            let attempt = Arc::clone(self);
            // If this fails, the attempt's next write includes the note.
            self.runtime
                .tasks
                .in_background(async move { _ = Notes(&attempt).announce(&call).await });
        }
    }
}

impl Notes<'_> {
    /// Loads the record's steps and notes into the attempt.
    pub(in crate::attempt) async fn load(&self) -> Result<(), IdempotencyError> {
        let Self(attempt) = self;
        let Some(rows) = self.rows() else { return Ok(()) };
        let (store, limit) = (attempt.runtime.store.steps()?, attempt.settings().store_timeout);
        let load = attempt.runtime.call("load_steps", limit, || store.load_with_notes(rows.id));
        let mut past = rows.read_all(load.await?)?;
        let is_first = attempt.machine().is_past_unread();
        attempt.commands.recall(&past.undos);
        for event in past.events() {
            if is_first || !matches!(event, AttemptEvent::Recalled { .. }) {
                attempt.note(event);
            }
        }
        if !attempt.start.has_final_errors {
            attempt.note(AttemptEvent::PastUnnoted);
        }
        let waits = std::mem::take(&mut past.waits);
        attempt.steps.recall(past, is_first, attempt.grant().recovering);
        attempt.waits.recall(waits);
        Ok(())
    }

    /// Stores the note that must be there before `effect` begins.
    pub(in crate::attempt) async fn announce(
        &self,
        effect: &Effect,
    ) -> Result<(), IdempotencyError> {
        if !self.are_kept() {
            self.0.note(AttemptEvent::Unnoted(effect.clone()));
            return Ok(());
        }
        let due = self.0.machine().notes_due(Some(effect));
        if !due.is_empty() || self.0.commands.has_unstored() {
            let _turn = self.0.steps.shared().record.read().await;
            if !self.0.is_open() || self.0.transaction.is_wanted_by_handler() {
                // The record may be locked, so the note goes with the final write instead.
                return Ok(());
            }
            self.unless_observing(self.write(self.notes(&due)).await)?;
            self.0.note(AttemptEvent::Noted(due));
        }
        Ok(())
    }

    /// Notes of two times that the record's age does not give: a worker's late first run, and when
    /// a command with a deadline was first due.
    pub(in crate::attempt) fn times(&self) -> Vec<Step> {
        let Self(attempt) = self;
        let Some(rows) = self.rows() else { return Vec::new() };
        let is_late = attempt.grant().attempt == 1
            && attempt
                .start
                .job
                .as_ref()
                .is_some_and(|it| it.age > millis(attempt.settings().retention) / 4);
        let due_for = attempt.newly_due_for().filter(|_| attempt.grant().marks.kept);
        is_late
            .then(|| rows.first_run())
            .into_iter()
            .chain(due_for.map(|it| rows.due(it)))
            .collect()
    }

    /// The rows that an attempt which does not complete must store for the next one.
    pub(in crate::attempt) fn left_over(&self) -> Vec<Step> {
        // Later attempts and cancels must know of a child that is waiting.
        let has_waiting_child =
            self.0.machine().met_pending() && self.0.runtime.store.steps().is_ok();
        let due = if self.are_kept() || has_waiting_child {
            self.0.machine().notes_due(None)
        } else {
            Vec::new()
        };
        let times = if self.0.claim_kind() == ClaimKind::Leased {
            Vec::new()
        } else {
            [self.times(), self.0.opening_notes()].concat()
        };
        [
            self.notes(&due),
            self.0.steps.unconfirmed(),
            self.unstored_undos(),
            self.0.waits.reads(),
            times,
        ]
        .concat()
    }

    /// The rows that show an operator which effects a completion left unaccounted for.
    pub(in crate::attempt) fn unaccounted(&self, effects: &[Effect]) -> Vec<Step> {
        let note = self.rows().and_then(|rows| rows.unaccounted(effects));
        note.map(|note| [vec![note], self.0.steps.unconfirmed()].concat()).unwrap_or_default()
    }

    /// Stores steps or notes outside any transaction, and with them each undo that is not yet stored.
    pub(in crate::attempt) async fn write(&self, rows: Vec<Step>) -> Result<(), IdempotencyError> {
        while let Some(holder) = self.0.holder()
            && !self.write_as(holder, rows.clone()).await?
        {}
        Ok(())
    }

    /// Stores a wait's timeout, unless a cancel or a signal has arrived since `holder`. In that
    /// case it reads the new notes instead.
    pub(in crate::attempt) async fn write_unless_news(
        &self,
        holder: Holder,
        row: Step,
    ) -> Result<(), IdempotencyError> {
        let shared = self.0.steps.shared();
        let (_turn, _in_order) = (shared.record.read().await, shared.writing.lock().await);
        if self.write_as(holder, vec![row.clone()]).await? {
            self.0.steps.book().store(&row);
        }
        Ok(())
    }

    /// Like [`write`](Self::write), once no step's transaction has the record locked.
    pub(in crate::attempt) async fn write_in_turn(
        &self,
        row: Step,
    ) -> Result<(), IdempotencyError> {
        let _turn = self.0.steps.shared().record.read().await;
        self.write(vec![row]).await
    }

    /// Returns `false` if a cancel or a signal has advanced the owner token past `holder`.
    async fn write_as(&self, holder: Holder, rows: Vec<Step>) -> Result<bool, IdempotencyError> {
        let Self(attempt) = self;
        let _share = attempt.share.acquire().await;
        let (asked_at, undos, reads) =
            (Instant::now(), attempt.commands.count_undos(), attempt.waits.reads());
        let change = self.change(holder, [rows, reads.clone()].concat());
        let answer = attempt.runtime.write(&change, attempt.settings().store_timeout).await?;
        if !answer.is_applied() && Box::pin(attempt.follow(holder)).await? {
            return Ok(false);
        }
        attempt.lease.held_if(answer)?;
        attempt.lease.renewed(asked_at);
        attempt.commands.confirm(undos);
        attempt.waits.confirm(&reads);
        Ok(true)
    }

    /// The change that stores `rows`, which the caller is about to send.
    pub(super) fn change(&self, holder: Holder, mut rows: Vec<Step>) -> Change {
        rows.extend(self.unstored_undos());
        let mut book = self.0.steps.book();
        if !std::mem::replace(&mut book.has_written, true) {
            rows.extend(jobs::result_retention_note(self.0.settings()));
        }
        let has_tries = self.0.start.job.is_some() && !book.has_stored_one;
        jobs::progress(&holder, self.0.settings().lease, rows, has_tries)
    }

    /// Marks the record before its first undo or wait is stored, so that an older release, which
    /// would ignore them, refuses to run it.
    pub(in crate::attempt) async fn close_to_older_releases(&self) -> Result<(), IdempotencyError> {
        let Self(attempt) = self;
        let Some(claim) = attempt.claim().filter(|it| !it.fingerprint.is_closed()) else {
            return Ok(());
        };
        let (runtime, limit) = (&attempt.runtime, attempt.settings().store_timeout);
        let close = async || {
            let _turn = attempt.steps.whole_record().await;
            for _ in 0..MAX_RACES {
                let found = runtime.get(claim.key.id(), limit).await?;
                let Some(record) = attempt.see_moves(found.as_ref()).and(found) else {
                    return attempt.lease.held_if(Fenced::Refused);
                };
                if record.entry.fingerprint.is_closed()
                    || runtime.write(&jobs::closed(&record), limit).await?.is_applied()
                {
                    return Ok(());
                }
            }
            Err(IdempotencyError::store("the record keeps changing, or is locked"))
        };
        attempt.steps.shared().marked.get_or_try_init(close).await.map(drop)
    }

    /// In observe mode, swallows a store error so that the request goes on. If the request then
    /// fails, it is abandoned.
    pub(in crate::attempt) fn unless_observing(
        &self,
        call: Result<(), IdempotencyError>,
    ) -> Result<(), IdempotencyError> {
        if call.is_err() && self.0.settings().mode == Mode::Observe {
            self.0.note(AttemptEvent::MayHaveRun);
            return Ok(());
        }
        call
    }

    pub(in crate::attempt) fn are_kept(&self) -> bool {
        let Self(attempt) = self;
        let is_wanted = attempt.start.has_final_errors
            || attempt.steps.wants_notes()
            || attempt.commands.has_undos();
        is_wanted && attempt.claim().is_some() && attempt.runtime.store.steps().is_ok()
    }

    pub(in crate::attempt) fn rows(&self) -> Option<Rows<'_>> {
        Some(Rows { runtime: &self.0.runtime, id: self.0.identity()?.0 })
    }

    fn notes(&self, notes: &[(Effect, Note)]) -> Vec<Step> {
        self.rows().iter().flat_map(|rows| notes.iter().map(|note| rows.note(note))).collect()
    }

    fn unstored_undos(&self) -> Vec<Step> {
        let undos = self.0.commands.unstored();
        let rows =
            self.rows().filter(|_| !undos.is_empty() && self.0.runtime.store.steps().is_ok());
        rows.iter().flat_map(|rows| undos.iter().map(|undo| rows.undo(undo))).collect()
    }
}
