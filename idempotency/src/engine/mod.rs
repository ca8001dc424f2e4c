//! The one engine behind the mediator, the direct calls and the HTTP layer.
//!
//! A request goes through `execute`, which reads as the whole story:
//!
//! 1. `admit` claims the key, and `waiters` lets a duplicate wait for the original.
//! 2. `attempt` is the claim while the handler runs: it renews the lease, notes how the handler
//!    ended, lends it a transaction, and settles the record.
//!
//! Every store call goes through `calls`, which resends and times out. `tasks` keeps what must
//! not be cancelled running, and counts it for `drain`.

mod admit;
mod attempt;
mod builder;
mod calls;
mod direct;
mod execute;
mod guard;
mod purger;
mod scopes;
mod settings;
mod tasks;
mod waiters;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::attempt::Lent;
pub(crate) use self::attempt::{Attempt, Verdict};
pub use self::builder::IdempotencyBuilder;
pub use self::direct::{Claimed, Lease, Lookup, Operation, Reply, claim_in, complete_in};
#[cfg(feature = "http")]
pub(crate) use self::execute::Recorder;
pub use self::purger::Purger;
use self::scopes::Scopes;
pub use self::settings::ConfigError;
use self::settings::Settings;
pub(crate) use self::tasks::Detached;
use self::tasks::Tasks;
use self::waiters::Waiters;
use crate::store::{IntoStore, Store};
use crate::telemetry::Telemetry;

/// Runs each request once per key. It is the engine, and also the mediator's guarding behavior.
///
/// Clones share everything. It needs a Tokio runtime with the timer enabled.
#[derive(Clone)]
pub struct Idempotency(Arc<Engine>);

struct Engine {
    store: Arc<dyn Store>,
    settings: Settings,
    poll_interval: Duration,
    background_retry: Duration,
    telemetry: Telemetry,
    scopes: Scopes,
    waiters: Waiters,
    tasks: Tasks,
}

impl Idempotency {
    /// An engine with the defaults that [`IdempotencyBuilder`] lists.
    pub fn new(store: impl IntoStore) -> Self {
        Self::builder(store).assemble()
    }

    /// Starts an engine with other settings.
    pub fn builder(store: impl IntoStore) -> IdempotencyBuilder {
        IdempotencyBuilder::new(store.into_store())
    }

    /// The store, for the start-up check and the operator's calls.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.0.store
    }

    /// Waits until no guarded request is running and nothing is left to record.
    ///
    /// Call it at shutdown, once nothing new is sent. It refuses no requests, and does not wait
    /// for a [`Lease`] that you still hold. A handler can keep
    /// it waiting for `max_run_time` and a store that is down for `background_retry`, so wrap it
    /// in a timeout if shutdown has a deadline.
    pub async fn drain(&self) {
        self.0.tasks.idle().await;
    }

    /// The size of the largest result stored under `policy`, if the policy can work.
    #[cfg(feature = "http")]
    pub(crate) fn max_result_size(
        &self,
        policy: &crate::Policy,
    ) -> Result<usize, crate::IdempotencyError> {
        Ok(self.0.settings.with(policy)?.max_result_size)
    }

    pub(crate) fn telemetry(&self) -> &Telemetry {
        &self.0.telemetry
    }
}

impl fmt::Debug for Idempotency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Idempotency")
            .field("store", &self.0.store.kind())
            .field("settings", &self.0.settings)
            .finish_non_exhaustive()
    }
}
