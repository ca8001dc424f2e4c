//! The transactional outbox: turns the commands that a handler enqueued into records of their own.
//!
//! An attempt's commands are stored with its completion, as an *outbox* job on its own record. They
//! are then *relayed*, each to its own record, and the outbox is deleted. The process that
//! completed the attempt does that at once. If it dies first, any worker does. A large outbox is
//! relayed in rounds, and each round's write both shrinks it and postpones other relays.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::enqueue::Placed;
use super::{Command, Earlier, Hold, InOrder, Priority, Runtime};
use crate::jobs::{JobEvent, Next, Seen};
use crate::policy::Settings;
use crate::seal::Place;
use crate::store::{Job, JobKind, Queued, Record};
use crate::telemetry::Incident;
use crate::{IdempotencyError, RecordId};

/// A round ends after this many commands, or this long. A crash repeats no more than one round.
const ROUND: (usize, Duration) = (512, Duration::from_secs(1));

const AT_ONCE: usize = 64;

/// An outbox that is being relayed.
struct Relay {
    due: VecDeque<Command>,
    failed: Vec<(Command, IdempotencyError)>,
    /// The commands whose keys were found cancelled or refused, and when that had happened.
    ended: Vec<(Command, u64)>,
    /// The outbox's age, if an earlier relay may already have sent the next round.
    waited: Option<Duration>,
    order: InOrder,
}

impl Runtime {
    /// The outbox job that holds `commands` for the record `id`, and their number. `None` if there
    /// are none.
    pub(crate) fn outbox<'a>(
        &self,
        id: &RecordId,
        commands: impl IntoIterator<Item = &'a Command>,
    ) -> Option<(Job, usize)> {
        let commands: Vec<_> = commands.into_iter().collect();
        let payload = || self.seal(id, Place::Job, Command::to_outbox(&commands));
        (!commands.is_empty()).then(|| (Job::new(JobKind::Outbox, payload()), commands.len()))
    }

    /// Relays the outbox that this process has just written to the record `id`. A large one is
    /// relayed in the background. After any failure, the outbox is still there for a worker.
    ///
    /// `hold` is released afterwards, so that these commands join their lines before any that the
    /// entity's next holder enqueues.
    pub(crate) async fn relay_own(
        self: &Arc<Self>,
        id: RecordId,
        commands: Vec<Command>,
        settings: Settings,
        hold: Option<Hold>,
    ) {
        let mut relay = Relay {
            due: commands.into(),
            failed: Vec::new(),
            ended: Vec::new(),
            order: InOrder::default(),
            waited: None,
        };
        let is_small = relay.due.len() <= JobEvent::SMALL_OUTBOX;
        if is_small {
            self.relay_round(&mut relay, &settings).await;
        }
        let (runtime, relaying, is_awaited) =
            (Arc::clone(self), self.tasks.relays.token(), is_small && hold.is_some());
        let finish = async move {
            if let Ok(Some(record)) = runtime.get(&id, settings.store_timeout).await {
                let _ = runtime.finish_relay(record, relay, &settings).await;
            }
            if let Some(hold) = hold {
                runtime.let_go(&hold).await;
            }
            drop(relaying);
        };
        if is_awaited { finish.await } else { self.tasks.in_background(finish) }
    }

    /// Relays an outbox that a worker has taken. `false` means that it cannot be read.
    pub(crate) async fn relay(
        &self,
        Queued { record, job, .. }: &Queued,
    ) -> Result<bool, IdempotencyError> {
        let payload = self.open(record.key.id(), Place::Job, job.payload.clone()).ok();
        let Some(commands) = payload.as_ref().and_then(Command::from_outbox) else {
            return Ok(false);
        };
        let relay = Relay {
            due: commands.into(),
            failed: Vec::new(),
            ended: Vec::new(),
            order: InOrder::default(),
            waited: Some(record.idle_for()),
        };
        self.finish_relay(record.clone(), relay, &self.defaults).await.map(|()| true)
    }

    /// Relays the remaining rounds. It stops if anyone else changes the record, such as an operator
    /// who cancels.
    async fn finish_relay(
        &self,
        mut record: Record,
        mut relay: Relay,
        settings: &Settings,
    ) -> Result<(), IdempotencyError> {
        let id = *record.key.id();
        let rest = |relay: &Relay| {
            self.outbox(&id, relay.failed.iter().map(|it| &it.0).chain(&relay.due)).map(|it| it.0)
        };
        // A key that had ended so before this request did will not run for it, and someone must know.
        // One that ended since was relayed earlier, and answers for itself.
        let completed_at = record.entry.ends_at;
        let keep_refused = |relay: &mut Relay| {
            let refused = relay.ended.drain(..).filter(|(_, time)| *time < completed_at);
            relay.failed.extend(refused.map(|(command, _)| (command, IdempotencyError::Cancelled)));
        };
        keep_refused(&mut relay);
        let mut left = None;
        while !relay.due.is_empty() {
            if !self.apply(&mut record, JobEvent::Relaying(left.take()), settings).await? {
                return Ok(());
            }
            self.relay_round(&mut relay, settings).await;
            keep_refused(&mut relay);
            relay.waited = None;
            left = rest(&relay).filter(|_| !relay.due.is_empty());
        }

        let is_refusal = |error: &_| {
            matches!(
                error,
                IdempotencyError::FingerprintMismatch { .. }
                    | IdempotencyError::OutcomeUnknown
                    | IdempotencyError::Cancelled
            )
        };
        let is_stuck =
            !relay.failed.is_empty() && relay.failed.iter().all(|(_, error)| is_refusal(error));
        if self
            .apply(&mut record, JobEvent::Relayed { left: rest(&relay), is_stuck }, settings)
            .await?
            && is_stuck
        {
            for (Command { key, .. }, error) in &relay.failed {
                let (scope, id, code) = (key.scope(), key.id(), error.code());
                tracing::warn!(scope, %id, code, "an enqueued command's key is parked, was cancelled or refused earlier, or is bound to other content");
            }
            self.telemetry.incident(&record.key, record.entry.attempt, Incident::Parked);
        }
        Ok(())
    }

    async fn apply(
        &self,
        record: &mut Record,
        event: JobEvent,
        settings: &Settings,
    ) -> Result<bool, IdempotencyError> {
        let Next::Write(change) = event.decide(Seen::Record(record), settings) else {
            return Ok(false);
        };
        self.replace(record, &change, settings.store_timeout).await.map_err(Into::into)
    }

    async fn relay_round(
        &self,
        Relay { due, failed, ended, waited, order }: &mut Relay,
        settings: &Settings,
    ) {
        // After the first transient store error, the remaining commands are not sent.
        let (outage, started, waited) =
            (&OnceLock::<IdempotencyError>::new(), Instant::now(), *waited);
        let relay = |command: Command| {
            let delay = command.delay.saturating_sub(waited.unwrap_or_default());
            let earlier = match waited {
                None => Earlier::No,
                Some(waited) if waited < command.delay + command.retention => Earlier::MayBeThere,
                Some(_) => Earlier::MayHaveExpired,
            };
            let sooner = Command { delay, ..command.clone() };
            let enqueued = order.then(sooner.line().map(|it| *it.id()), async move {
                self.enqueue(&sooner, Priority::Worker, settings, earlier).await
            });
            async move {
                let placed = enqueued.await;
                if let Err(error @ IdempotencyError::Store { source }) = &placed
                    && source.is_transient()
                {
                    outage.get_or_init(|| error.clone());
                }
                (command, placed)
            }
        };
        let goes_on = || outage.get().is_none() && started.elapsed() < ROUND.1;
        let next = std::iter::from_fn(|| goes_on().then(|| due.pop_front())?).take(ROUND.0);
        let relays = stream::iter(next).map(relay).buffered(self.at_once(AT_ONCE));
        for (command, placed) in relays.collect::<Vec<_>>().await {
            match placed {
                Ok(Placed::Open | Placed::Succeeded) => {}
                Ok(Placed::FailedAt(time)) => ended.push((command, time)),
                Err(error) => failed.push((command, error)),
            }
        }
        if let Some(error) = outage.get() {
            failed.extend(due.drain(..).map(|command| (command, error.clone())));
        }
    }
}
