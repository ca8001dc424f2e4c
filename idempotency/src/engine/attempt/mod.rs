//! One claim on a key, from the grant to the settled record.

mod progress;
mod renewal;
mod settle;
mod sharing;

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use tokio::time::Instant;

use self::progress::Progress;
pub(crate) use self::progress::Verdict;
pub(super) use self::renewal::Interruption;
pub(super) use self::settle::Unsettled;
pub use self::sharing::Lent;
use super::{Idempotency, Settings};
use crate::context::Report;
use crate::store::{Claim, Grant, Holder};
use crate::sync::lock;
use crate::telemetry::Incident;

/// What the engine and the handler's context both see of a running request.
pub(crate) struct Attempt {
    engine: Idempotency,
    settings: Settings,
    /// `None` for a request that came without its optional key, and so has no record.
    claim: Option<Claim>,
    grant: Grant,
    claimed_at: Instant,
    progress: Mutex<Progress>,
    /// Held to renew, and to begin a transaction. A renewal sent after the transaction had locked
    /// the row would sit on a connection until the handler finished.
    row: tokio::sync::Mutex<()>,
    on_lost: Notify,
    /// How often the write that ends the attempt has been sent.
    endings_sent: AtomicU32,
}

impl Attempt {
    pub(super) fn claimed(
        engine: &Idempotency,
        settings: &Settings,
        claim: Claim,
        grant: Grant,
        claimed_at: Instant,
    ) -> Arc<Self> {
        let attempt = Self::new(engine, settings, Some(claim), grant, claimed_at);
        if grant.took_over {
            attempt.report(Incident::Takeover);
        }
        attempt
    }

    pub(super) fn keyless(engine: &Idempotency, settings: &Settings) -> Arc<Self> {
        Self::new(engine, settings, None, Grant::FIRST, Instant::now())
    }

    fn new(
        engine: &Idempotency,
        settings: &Settings,
        claim: Option<Claim>,
        grant: Grant,
        claimed_at: Instant,
    ) -> Arc<Self> {
        Arc::new(Self {
            engine: engine.clone(),
            settings: *settings,
            claim,
            grant,
            claimed_at,
            progress: Mutex::default(),
            row: tokio::sync::Mutex::new(()),
            on_lost: Notify::new(),
            endings_sent: AtomicU32::new(0),
        })
    }

    pub(crate) fn claim(&self) -> Option<&Claim> {
        self.claim.as_ref()
    }

    pub(crate) fn grant(&self) -> Grant {
        self.grant
    }

    /// Whether the engine has yet to decide how the attempt ended.
    pub(crate) fn is_open(&self) -> bool {
        !lock(&self.progress).closed
    }

    #[cfg(feature = "http")]
    pub(crate) fn is_in_transaction(&self) -> bool {
        lock(&self.progress).transaction.is_open()
    }

    pub(crate) fn notes(&self) -> Report {
        lock(&self.progress).notes
    }

    pub(crate) fn note(&self, change: impl FnOnce(&mut Report)) {
        change(&mut lock(&self.progress).notes);
    }

    pub(crate) fn is_lost(&self) -> bool {
        lock(&self.progress).lost
    }

    pub(crate) async fn lost(&self) {
        let lost = self.on_lost.notified();
        if !self.is_lost() {
            lost.await;
        }
    }

    fn holder(&self) -> Option<Holder> {
        self.claim().map(Claim::holder)
    }

    fn mark_lost(&self) {
        if !std::mem::replace(&mut lock(&self.progress).lost, true) {
            self.report(Incident::LeaseLost);
            self.on_lost.notify_waiters();
        }
    }

    fn report(&self, incident: Incident) {
        if let Some(claim) = &self.claim {
            self.engine.telemetry().incident(&claim.key, self.grant.attempt, incident);
        }
    }
}
