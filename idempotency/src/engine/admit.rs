//! Admission: claims a request's key, and gives an attempt, a stored result or an error.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::{Idempotency, Reporter, Ticket};
use crate::attempt::{AttemptEvent, Child, ClaimKind, Running, Start, Verdict};
use crate::error::misuse;
use crate::runtime::{Bid, ByVersion, Claimant, FIRST_RETRY, Priority, StoredCommand};
use crate::seal::Place;
use crate::store::transaction::{CallerTransaction, Transaction};
use crate::store::{Answer, Claim, Grant, Job, JobKind, StoreError, StoredResult, millis};
use crate::{IdempotencyError, Mode, OnAbandoned, Origin};

pub(crate) enum Admission {
    Run(Running),
    Replay(Option<StoredResult>, Origin),
}

impl Admission {
    fn reported(self, reporter: &mut Reporter) -> Self {
        if let Self::Run(running) = &self {
            reporter.running(running.grant());
        }
        self
    }
}

impl Idempotency {
    /// Claims the key. The future is boxed, so that a request does not carry it while it runs.
    pub(crate) fn admit<'a>(
        &'a self,
        ticket: Ticket<'a>,
        reporter: &'a mut Reporter,
    ) -> BoxFuture<'a, Result<Admission, IdempotencyError>> {
        if self.is_observing(ticket.policy) && ticket.resumption.is_none() {
            return self.admit_observed(ticket, reporter);
        }
        if ticket.entity.is_some() {
            return Box::pin(self.admit_in_turn(ticket, reporter));
        }
        let by_version = ticket.by_version;
        match self.prepare(ticket, reporter.child()) {
            Ok(start) => Box::pin(self.claim_key(start, by_version, None, reporter)),
            Err(error) => Box::pin(std::future::ready(Err(error))),
        }
    }

    /// Sends the claim. With `patience`, it takes no longer than that, and does not wait for a
    /// running original.
    pub(super) async fn claim_key(
        &self,
        mut start: Box<Start>,
        by_version: ByVersion<'_>,
        patience: Option<Duration>,
        reporter: &mut Reporter,
    ) -> Result<Admission, IdempotencyError> {
        let (runtime, mut settings) = (self.runtime(), start.settings);
        let Some(bid) = &mut start.bid else {
            return Ok(Admission::Run(Running::new(runtime, start, None)));
        };
        if let Some(patience) = patience {
            (settings.wait, settings.store_timeout) =
                (Duration::ZERO, settings.store_timeout.min(patience));
        }
        reporter.was_turned_away = false;
        let may_have_expired = match reporter.child() {
            Some(child) => {
                Box::pin(child.announce(runtime, bid.claim.key.id())).await?;
                Box::pin(child.may_have_expired(&settings)).await?
            }
            None => false,
        };
        let (answer, origin, transaction) = {
            let mut claimant = Claimant::new(runtime, bid, &settings);
            (claimant.by_version, claimant.may_have_run) = (by_version, may_have_expired);
            claimant.terms.is_for_worker = start.job.is_some();
            if let Some((child, depth)) = reporter.child().and_then(|it| Some((it, it.depth()?))) {
                claimant.priority = Priority::Child(&child.parent().share);
                (claimant.terms.depth, claimant.terms.is_for_worker) =
                    (depth, child.parent().is_for_worker());
            } else if start.job.is_some() {
                claimant.priority = Priority::Worker;
            }
            let answer = claimant.claim().await;
            start.claimed_at = claimant.asked_at;
            (answer, origin_of(&claimant), claimant.transaction.take())
        };
        let mut answer = match answer {
            Ok(answer) => answer,
            Err(error) => {
                return Err(Box::pin(runtime.explain(
                    error,
                    &bid.claim.key,
                    start.fields.as_deref(),
                ))
                .await);
            }
        };

        let id = bid.claim.key.id();
        match (&mut answer, reporter.child()) {
            (Answer::InProgress(left), _) => {
                *left = Box::pin(runtime.retry_after(id, *left, &settings)).await;
            }
            // Make the child's record outlast its parent's. If this fails and the record expires,
            // `may_have_expired` still warns the next run.
            (Answer::Completed(_), Some(child)) if child.has_keyed_ancestor() => {
                let _ = Box::pin(runtime.retain(id, child.least_retention())).await;
            }
            _ => {}
        }
        let admission = match self.admission(start, (answer, origin), transaction)? {
            Admission::Run(running)
                if running.lease.is_near_expiry()
                    || may_have_expired
                    || running.start.job.is_some()
                    || running.grant().marks.has_steps
                    || running.start.entity.is_some()
                    || running.start.fields.is_some()
                    || running.start.sender.is_some()
                    || running.grant().took_over
                    || settings.deadline.is_some() =>
            {
                let attempt = Arc::clone(&running);
                let confirmed = Box::pin(confirm(running, may_have_expired)).await;
                reporter.was_turned_away = attempt.machine().was_turned_away();
                Admission::Run(confirmed?)
            }
            admission => admission,
        };
        Ok(admission.reported(reporter))
    }

    /// Claims the key inside the caller's transaction. That is an explicit call, so it always enforces.
    pub(crate) async fn admit_in(
        &self,
        transaction: &mut dyn CallerTransaction,
        ticket: Ticket<'_>,
        reporter: &mut Reporter,
    ) -> Result<Admission, IdempotencyError> {
        let runtime = self.runtime();
        runtime.check_store_is(transaction.store())?;
        let mut start = self.prepare(ticket, reporter.child())?;
        start.claim_kind = ClaimKind::CallersTransaction;
        let bid = start.bid.as_mut().ok_or(IdempotencyError::Unguarded)?;
        let mut claimant = Claimant::new(runtime, bid, &start.settings);
        let (answer, origin) = (claimant.claim_in(transaction).await, origin_of(&claimant));
        drop(claimant);
        let mut answer = match answer {
            Ok(answer) => answer,
            Err(error) => {
                return Err(runtime.explain(error, &bid.claim.key, start.fields.as_deref()).await);
            }
        };
        start.claimed_at = Some(Instant::now());
        if let Answer::InProgress(left) = &mut answer {
            *left = (start.settings.lease.saturating_sub(*left) / 4).max(FIRST_RETRY).min(*left);
        }
        Ok(self.admission(start, (answer, origin), None)?.reported(reporter))
    }

    /// Builds the attempt's inputs. The grant is a placeholder until the claim is answered.
    pub(super) fn prepare(
        &self,
        ticket: Ticket<'_>,
        child: Option<&Child>,
    ) -> Result<Box<Start>, IdempotencyError> {
        let mut settings = self.settings(ticket.policy)?;
        if let Some(resumption) = &ticket.resumption {
            if ticket.identity.as_ref().is_none_or(|(key, _)| *key.id() != resumption.id) {
                return Err(misuse(
                    "a behavior changed the key of a command that a worker sent; \
                     set the key before the command is enqueued",
                ));
            }
            settings.mode = Mode::Enforce;
        }
        let sender = settings
            .result_retention
            .and_then(|time| Some((child?.sender_in(self.runtime())?, millis(time))));
        if let Some(child) = child {
            child.check_can_write_to(self.runtime())?;
            settings.retain_for(child.least_retention());
        }
        if ticket.policy.has_entity && ticket.identity.is_some() {
            self.check_can_take_turns(ticket.entity.is_some(), &settings)?;
        }
        let claim_kind = match &ticket.identity {
            None => ClaimKind::Keyless,
            Some(_) if settings.transactional => ClaimKind::OneCommit,
            Some(_) => ClaimKind::Leased,
        };
        let mut bid = ticket.identity.map(|(key, fingerprint)| {
            // A behavior may have changed the command since the worker matched it with its record.
            let fingerprint = ticket.resumption.as_ref().map_or(fingerprint, |it| it.fingerprint);
            let stored =
                self.runtime().bound_fingerprint(key.id(), fingerprint, ticket.entity.is_some());
            Bid { claim: Claim::new(key, stored, settings.lease, settings.retention), fingerprint }
        });
        if let Some(Bid { claim, .. }) = &mut bid {
            claim.owner = self.runtime().with_key_check(claim.owner, claim.key.id());
            self.keep_purging(settings.shortest_retention());
            if settings.result_retention.is_some() {
                self.store().queue()?;
            }
            if ticket.fields.is_some() {
                self.store().steps()?;
            }
            self.runtime().note_record(&claim.key);
            claim.resumes = ticket.resumption.as_ref().map(|it| Box::new(it.entry.clone()));
            // Store the command only under a lease. A `transactional` request never leaves
            // half-done work for a worker.
            if let Some(command) = ticket
                .command
                .filter(|_| claim_kind == ClaimKind::Leased && !settings.is_atomic_under_lease)
            {
                self.store().queue()?;
                let payload = StoredCommand::payload(
                    command,
                    ticket.entity.as_deref(),
                    ticket.fields.clone(),
                    &settings,
                )?;
                claim.job = Some(Job::new(
                    JobKind::Sent,
                    self.runtime().seal(claim.key.id(), Place::Job, payload),
                ));
            }
        }
        Ok(Box::new(Start {
            claim_kind,
            settings,
            bid,
            unclaimed: None,
            entity: ticket.entity,
            fields: ticket.fields,
            grant: Grant::FIRST,
            sender,
            claimed_at: None,
            has_final_errors: ticket.has_final_errors,
            job: ticket.resumption.map(|resumption| resumption.job.clone()),
            parent: child.map(|child| Arc::clone(child.parent())),
        }))
    }

    fn admission(
        &self,
        mut start: Box<Start>,
        (answer, origin): (Answer, Origin),
        transaction: Option<Box<dyn Transaction>>,
    ) -> Result<Admission, IdempotencyError> {
        let claim = &start.bid.as_ref().ok_or(IdempotencyError::Unguarded)?.claim;
        let soon = || IdempotencyError::in_progress(start.settings.lease.min(FIRST_RETRY));
        Err(match answer {
            Answer::Acquired(grant) => {
                start.grant = grant;
                return Ok(Admission::Run(Running::new(self.runtime(), start, transaction)));
            }
            Answer::Completed(result) => {
                return self
                    .runtime()
                    .open_result(claim.key.id(), result)
                    .map(|result| Admission::Replay(result, origin));
            }
            Answer::InProgress(left) => IdempotencyError::in_progress(left),
            Answer::Pending(pause) => IdempotencyError::pending(pause),
            // A mismatch gets this far only if the record was replaced between two claims.
            Answer::Locked | Answer::Mismatch(_) => soon(),
            // Someone else has dealt with the record since the worker saw it.
            Answer::Stale if claim.resumes.is_some() => soon(),
            Answer::Stale => {
                StoreError::transient("the store says that this claim has ended").into()
            }
            Answer::InDoubt => IdempotencyError::OutcomeUnknown,
        })
    }
}

fn origin_of(claimant: &Claimant<'_>) -> Origin {
    if claimant.is_unrecorded { Origin::Unrecorded } else { Origin::Replayed }
}

/// Before the handler runs: flags a child whose earlier record may have expired, loads what earlier
/// attempts stored, stops for a cancel, takes the entity, and renews a lease that aged in transit.
async fn confirm(running: Running, may_have_expired: bool) -> Result<Running, IdempotencyError> {
    let settings = *running.settings();
    if may_have_expired && running.grant().attempt == 1 {
        running.note(AttemptEvent::MayHaveRun);
        if settings.on_abandoned == OnAbandoned::Refuse {
            running.finish(Some(Verdict::Unknown)).await?;
            return Err(IdempotencyError::OutcomeUnknown);
        }
    }
    if let Err(error) = running.prepare().await {
        return Err(running.give_up(error).await);
    }
    if let Err(cancelled) = running.stop_unless_busy() {
        return running.finish(None).await.and(Err(cancelled));
    }
    let running = running.in_turn().await?;
    // The grant may have been so slow to arrive that its lease is over.
    if running.lease.is_near_expiry()
        && let Err(error) = running.lease.renew().await
    {
        return Err(match error {
            // The handler has not run here, so the caller is answered as a duplicate.
            IdempotencyError::LeaseLost => IdempotencyError::in_progress(settings.lease),
            error => running.give_up(error).await,
        });
    }
    Ok(running)
}
