//! The floor on Redis, and the server's own figures.

use anyhow::{Context, Result, ensure};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, InfoDict, cmd};

use crate::charge::{Charge, Receipt};
use crate::contender::Contender;

/// One connection, which all callers share. As a contender it sends two bare `SET`s, one before
/// the handler and one after.
#[derive(Debug)]
pub struct Bare(MultiplexedConnection);

impl Bare {
    /// Connects.
    pub async fn connect(url: &str) -> Result<Self> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        Ok(Self(Client::open(url)?.get_multiplexed_async_connection_with_config(&config).await?))
    }

    /// A number from `INFO`.
    pub async fn info(&self, field: &str) -> Result<f64> {
        let info: InfoDict = cmd("INFO").query_async(&mut self.0.clone()).await?;
        info.get(field).with_context(|| format!("INFO has no {field}"))
    }
}

impl Contender for Bare {
    const IS_GUARDED: bool = false;

    async fn deliver(&self, charge: Charge) -> Result<Receipt> {
        let (mut redis, key) = (self.0.clone(), format!("bare:{}:{}", charge.tenant, charge.key));
        let is_new: bool =
            cmd("SET").arg((&key, "running", "NX", "PX", 30_000)).query_async(&mut redis).await?;
        ensure!(is_new, "the key was taken");
        let receipt = Receipt::new(charge.cents, charge.delivery);
        let result = serde_json::to_vec(&receipt)?;
        cmd("SET").arg((&key, result, "PX", 604_800_000)).exec_async(&mut redis).await?;
        Ok(receipt)
    }
}
