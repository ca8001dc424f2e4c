//! From a key to the right to run, or to the reason why not.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::attempt::Unsettled;
use super::calls::Backoff;
use super::{Attempt, Idempotency, Settings};
use crate::store::{Answer, Claim, Fenced, Holder, StoreError, StoredResult};
use crate::{Fingerprint, IdempotencyError, Policy, RecordKey};

/// The advice for a key held by a transaction, whose end nobody can foresee.
const RETRY_AFTER_LOCKED: Duration = Duration::from_secs(1);

/// Bounds the tasks that an outage can pile up. Past it, a claim that did land runs out its lease.
const MAX_RELEASING: usize = 1024;

pub(super) enum Admission {
    Run(Unsettled),
    Replay(Option<StoredResult>),
}

/// A store's answer, and a time before the store gave it, from which a lease safely counts.
pub(super) type Timed = (Answer, Instant);

impl Settings {
    #[inline]
    pub(super) fn claim(&self, key: RecordKey, fingerprint: Fingerprint) -> Claim {
        let mut claim = Claim::new(key, fingerprint, self.lease, self.retention);
        claim.on_abandoned = self.on_abandoned;
        claim
    }
}

impl Idempotency {
    /// Claims the key, waiting for an original that is still running if the settings say so.
    pub(super) async fn admit(
        &self,
        key: RecordKey,
        fingerprint: Fingerprint,
        policy: &Policy,
    ) -> Result<Admission, IdempotencyError> {
        let settings = self.0.settings.with(policy)?;
        let claim = settings.claim(key, fingerprint);
        let answer = {
            let mut claimant =
                Claimant { engine: self, claim: &claim, settings: &settings, unanswered: 0 };
            match claimant.ask().await? {
                busy if busy.0.is_busy() && !settings.wait.is_zero() => {
                    Box::pin(self.wait(&mut claimant, busy)).await?
                }
                answer => answer,
            }
        };
        let admission = self.admission(claim, &settings, answer)?;
        if let Admission::Run(attempt) = &admission
            && attempt.is_past_lease()
        {
            Box::pin(attempt.confirm()).await?;
        }
        Ok(admission)
    }

    #[inline]
    pub(super) fn admission(
        &self,
        claim: Claim,
        settings: &Settings,
        (answer, asked_at): Timed,
    ) -> Result<Admission, IdempotencyError> {
        Err(match answer {
            Answer::Acquired(grant) => {
                let attempt = Attempt::claimed(self, settings, claim, grant, asked_at);
                return Ok(Admission::Run(Unsettled::new(attempt)));
            }
            Answer::Completed(result) => return Ok(Admission::Replay(result)),
            Answer::InProgress(left) => IdempotencyError::in_progress(left),
            Answer::Locked => IdempotencyError::in_progress(settings.lease.min(RETRY_AFTER_LOCKED)),
            Answer::Mismatch(stored) => mismatch(&stored, &claim.fingerprint),
            Answer::InDoubt => IdempotencyError::OutcomeUnknown,
            Answer::Stale => {
                StoreError::transient("the store says that this claim has ended").into()
            }
        })
    }

    /// Frees a key that a claim may have won without our knowing.
    fn release_unanswered(&self, holder: Holder, store_timeout: Duration) {
        if self.0.tasks.releasing.load(Relaxed) >= MAX_RELEASING {
            return;
        }
        let engine = self.clone();
        self.in_background(async move {
            let release = async {
                // The claim may still be on its way, so one refusal proves nothing.
                let mut pauses = [50, 250, 1000].map(Duration::from_millis).into_iter();
                let mut backoff = Backoff::up_to(Duration::from_secs(1));
                loop {
                    let turn = engine.0.tasks.release_turns.acquire().await;
                    let release = || engine.0.store.release(&holder);
                    let answer = engine.call("release", store_timeout, release).await;
                    drop(turn);
                    match answer {
                        Ok(Fenced::Applied) => return engine.0.waiters.wake(&holder.id),
                        Ok(Fenced::Refused) => match pauses.next() {
                            Some(pause) => sleep(pause).await,
                            None => return,
                        },
                        Err(_) => backoff.pause().await,
                    }
                }
            };
            engine.0.tasks.releasing.fetch_add(1, Relaxed);
            let _ = timeout(engine.0.background_retry, release).await;
            engine.0.tasks.releasing.fetch_sub(1, Relaxed);
        });
    }
}

/// The error for a key that is bound to the fingerprint `stored`, and not to the one `sent`.
pub(super) fn mismatch(stored: &Fingerprint, sent: &Fingerprint) -> IdempotencyError {
    match [Fingerprint::VERSION, sent.version()].contains(&stored.version()) {
        true => IdempotencyError::FingerprintMismatch,
        false => IdempotencyError::UnsupportedRecord,
    }
}

/// Sends one claim as often as needed, and cleans up after any send that had no answer.
pub(super) struct Claimant<'a> {
    engine: &'a Idempotency,
    pub(super) claim: &'a Claim,
    pub(super) settings: &'a Settings,
    unanswered: u32,
}

impl Claimant<'_> {
    pub(super) async fn ask(&mut self) -> Result<Timed, StoreError> {
        let Self { engine, claim, settings, unanswered } = self;
        let asked_at = Instant::now();
        let send = || {
            *unanswered += 1;
            engine.0.store.claim(claim)
        };
        let answer = engine.call("claim", settings.store_timeout, send).await;
        match &answer {
            // After these two, a send that is still on its way can change nothing.
            Ok(Answer::Acquired(_) | Answer::Completed(_)) => *unanswered = 0,
            Err(error) if error.is_transient() => {}
            _ => *unanswered -= 1,
        }
        Ok((answer?, asked_at))
    }
}

impl Drop for Claimant<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.unanswered > 0 {
            self.engine.release_unanswered(self.claim.holder(), self.settings.store_timeout);
        }
    }
}
