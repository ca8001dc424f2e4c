//! Each entity's line is one sorted set of commands' ids.

use idempotency::RecordId;
use idempotency::store::port::async_trait;
use idempotency::store::{Lines, StoreError};
use redis::cmd;

use crate::RedisStore;
use crate::error::{classify, damaged};
use crate::script::{JOIN, LEAVE};

#[async_trait]
impl Lines for RedisStore {
    async fn join(&self, entity: &RecordId, command: &RecordId) -> Result<(), StoreError> {
        let line = self.keys.line(entity);
        self.link.run(&JOIN, &[&line], &[command.as_bytes()]).await.map_err(classify)
    }

    async fn front(&self, entity: &RecordId, limit: u32) -> Result<Vec<RecordId>, StoreError> {
        let Some(last) = limit.checked_sub(1) else { return Ok(Vec::new()) };
        let read = cmd("ZRANGE").arg(self.keys.line(entity)).arg(0).arg(last).take();
        let ids: Vec<Vec<u8>> = self.link.query(&read).await.map_err(classify)?;
        let parse = |id: Vec<u8>| id.try_into().map(RecordId::from_bytes).map_err(|_| damaged());
        ids.into_iter().map(parse).collect()
    }

    async fn leave(&self, entity: &RecordId, command: &RecordId) -> Result<(), StoreError> {
        let line = self.keys.line(entity);
        self.link.run(&LEAVE, &[&line], &[command.as_bytes()]).await.map_err(classify)
    }
}
