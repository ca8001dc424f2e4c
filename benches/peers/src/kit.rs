//! The crate `idempotency-kit`.
//!
//! Its key is a hash of the request, so it cannot tell that a key was reused for another, and it
//! has no owner to fence. It stores bytes, here the receipt's JSON.

use std::time::Duration;

use anyhow::Result;
use idempotency::IdempotentRequest;
use idempotency_benches::charge::{Charge, Receipt};
use idempotency_benches::contender::Contender;
use idempotency_kit::{IdempotencyExecutor, IdempotencyKey, MemoryStore};

/// Its executor on its memory store.
#[derive(Default)]
pub struct Kit(MemoryStore);

impl Contender for Kit {
    async fn deliver(&self, charge: Charge) -> Result<Receipt> {
        let request = serde_json::to_vec(&(charge.tenant, &charge.key, charge.terms()))?;
        let key = IdempotencyKey::derive(Charge::SCOPE, &request)?;
        let mut fresh = None;
        let stored = IdempotencyExecutor::execute(&self.0, &key, Duration::from_secs(3600), || {
            let receipt = fresh.insert(Receipt::new(charge.cents, charge.delivery));
            std::future::ready(serde_json::to_vec(receipt))
        })
        .await?;
        Ok(fresh.map_or_else(|| serde_json::from_slice(&stored), Ok)?)
    }
}
