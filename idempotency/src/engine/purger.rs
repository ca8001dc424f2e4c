use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::timeout;

use super::Idempotency;
use crate::store::StoreError;
use crate::telemetry::Event;

/// Deletes expired records, which a SQL store would otherwise keep for good.
///
/// An expired record already counts as absent, so purging only frees space. Any number of
/// processes can purge one store at once.
///
/// ```
/// # #[tokio::main] async fn main() {
/// # let idempotency = idempotency::Idempotency::new(idempotency::MemoryStore::new());
/// let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
/// let purging = tokio::spawn(idempotency.purger().batch_size(500).run_until(stopped));
///
/// drop(stop); // at shutdown
/// purging.await.unwrap();
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use = "a purger does nothing until it is run"]
pub struct Purger {
    engine: Idempotency,
    interval: Duration,
    batch_size: u32,
}

impl Idempotency {
    /// A purger for this engine's store.
    pub fn purger(&self) -> Purger {
        Purger { engine: self.clone(), interval: Duration::from_secs(60), batch_size: 1000 }
    }
}

impl Purger {
    /// How long to rest once nothing is left. The default is a minute, and the least is 1 ms.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval: interval.max(Duration::from_millis(1)), ..self }
    }

    /// How many records one statement deletes. The default is 1,000, and the least is 1.
    pub fn batch_size(self, batch_size: u32) -> Self {
        Self { batch_size: batch_size.max(1), ..self }
    }

    /// Deletes one batch, and says how many records that was.
    pub async fn purge_batch(&self) -> Result<u64, StoreError> {
        let engine = &self.engine;
        let purge = || engine.store().purge(self.batch_size);
        let records = engine.call("purge", engine.0.settings.store_timeout, purge).await?;
        engine.telemetry().emit(&Event::Purged { store: engine.store().kind(), records });
        Ok(records)
    }

    /// Clears the backlog now and after each interval, until `shutdown` is ready.
    ///
    /// It finishes the batch in hand before it returns. A failure is logged, and tried again after
    /// the interval.
    pub async fn run_until(self, shutdown: impl Future) {
        let mut shutdown = pin!(shutdown.map(drop));
        loop {
            let is_due_to_stop = match self.purge_batch().await {
                Ok(1..) => {
                    tokio::task::yield_now().await;
                    shutdown.as_mut().now_or_never().is_some()
                }
                done => {
                    if let Err(error) = done {
                        tracing::warn!(%error, "purging expired idempotency records failed");
                    }
                    timeout(self.interval, shutdown.as_mut()).await.is_ok()
                }
            };
            if is_due_to_stop {
                return;
            }
        }
    }
}
