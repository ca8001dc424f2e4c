//! What is measured, and the check that it did the work.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

use anyhow::{Result, ensure};
use idempotency::{Idempotency, Mediator, MemoryStore, Store};

use crate::charge::{Charge, Payments, Receipt};

/// One way to run a charge.
pub trait Contender: Send + Sync + 'static {
    /// Whether a second delivery gets the first one's receipt.
    const IS_GUARDED: bool = true;

    /// Runs the charge, or replays it.
    fn deliver(&self, charge: Charge) -> impl Future<Output = Result<Receipt>> + Send;
}

impl Contender for Mediator<Payments> {
    async fn deliver(&self, charge: Charge) -> Result<Receipt> {
        Ok(self.send(charge).await?)
    }
}

/// This library on `store`, with every default.
pub fn ours(store: impl Store) -> Mediator<Payments> {
    Mediator::new(Payments, Idempotency::new(store))
}

/// This library on an empty memory store.
pub fn ours_in_memory() -> Mediator<Payments> {
    ours(MemoryStore::new())
}

/// A sequence of charges, and the receipts that they must get.
#[derive(Debug, Clone, Copy)]
pub struct Deliveries {
    series: u64,
    delivery: u64,
    /// For redeliveries, how many keys of the series are stored.
    stored: Option<u64>,
}

impl Deliveries {
    /// Keys that no store has seen.
    pub fn fresh() -> Self {
        let series = unique();
        Self { series, delivery: series, stored: None }
    }

    /// The first `stored` of these keys again, endlessly and in a scattered order.
    pub fn again(self, stored: u64) -> Self {
        Self { delivery: unique(), stored: Some(stored), ..self }
    }

    /// The charge at position `n`.
    pub fn charge(&self, n: u64) -> Charge {
        const PRIME: u64 = 2_654_435_761;
        let index = self.stored.map_or(n, |stored| {
            let start = self.delivery % stored * PRIME % stored * PRIME % stored;
            (start + n % stored * PRIME) % stored
        });
        Charge::new(self.series, index, self.delivery)
    }

    /// Delivers one of these charges, and fails unless the receipt is that of its first delivery.
    pub async fn deliver(&self, contender: &impl Contender, charge: Charge) -> Result<()> {
        let cents = charge.cents;
        let receipt = contender.deliver(charge).await?;
        ensure!(receipt.cents == cents, "a charge got the receipt of another");
        ensure!(receipt.delivery == self.series, "the receipt is not from the first delivery");
        Ok(())
    }

    /// Fails unless a guarded contender replays a sample of the `sent` charges that it was given.
    pub async fn check_recorded<C: Contender>(self, contender: &C, sent: u64) -> Result<()> {
        if C::IS_GUARDED && self.stored.is_none() {
            let again = self.again(sent);
            for n in 0..4 {
                again.deliver(contender, again.charge(n)).await?;
            }
        }
        Ok(())
    }
}

/// Starts at the time, so that a later run against the same server has keys of its own.
fn unique() -> u64 {
    static NEXT: LazyLock<AtomicU64> =
        LazyLock::new(|| AtomicU64::new(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() << 20));
    NEXT.fetch_add(1, Relaxed)
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Forgetful;

    impl Contender for Forgetful {
        async fn deliver(&self, charge: Charge) -> Result<Receipt> {
            Ok(Receipt::new(charge.cents, charge.delivery))
        }
    }

    async fn run_and_replay(contender: impl Contender) -> Result<()> {
        let fresh = Deliveries::fresh();
        for n in 0..10 {
            fresh.deliver(&contender, fresh.charge(n)).await.unwrap();
        }
        fresh.check_recorded(&contender, 10).await
    }

    #[tokio::test]
    async fn a_side_that_runs_a_charge_twice_fails_the_check() {
        assert!(run_and_replay(ours_in_memory()).await.is_ok());
        assert!(run_and_replay(Forgetful).await.is_err());
    }

    #[test]
    fn redeliveries_visit_every_stored_key() {
        let again = Deliveries::fresh().again(1000);
        let mut cents: Vec<_> = (0..1000).map(|n| again.charge(n).cents).collect();
        cents.sort_unstable();
        assert_eq!(cents, Vec::from_iter(100..1100));
    }
}
