//! Behaviors that can stand on either side of the guard.

use std::time::Duration;

use idempotency::{Behavior, Context, Next};

use super::{Charge, Error};

/// Runs the rest of the chain up to three times, until it succeeds.
pub(crate) struct Retry;

impl Behavior<Charge> for Retry {
    async fn call(
        &self,
        charge: Charge,
        cx: &mut Context,
        next: &impl Next<Charge>,
    ) -> Result<u32, Error> {
        for _ in 0..2 {
            if let Ok(output) = next.run(charge.clone(), cx).await {
                return Ok(output);
            }
        }
        next.run(charge, cx).await
    }
}

/// Drops the rest of the chain after a time.
pub(crate) struct Timeout(pub(crate) Duration);

impl Behavior<Charge> for Timeout {
    async fn call(
        &self,
        charge: Charge,
        cx: &mut Context,
        next: &impl Next<Charge>,
    ) -> Result<u32, Error> {
        tokio::time::timeout(self.0, next.run(charge, cx)).await.unwrap_or(Err(Error::TimedOut))
    }
}

/// Fails, before or after running the rest of the chain.
pub(crate) enum Reject {
    Before,
    After,
}

impl Behavior<Charge> for Reject {
    async fn call(
        &self,
        charge: Charge,
        cx: &mut Context,
        next: &impl Next<Charge>,
    ) -> Result<u32, Error> {
        if let Self::After = self {
            let _ = next.run(charge, cx).await;
        }
        Err(Error::Rejected)
    }
}
