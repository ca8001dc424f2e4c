//! The [`Store`] calls. Each change to a record is one command or one script on one key.

use std::time::Duration;

use idempotency::RecordId;
use idempotency::store::{
    Answer, Claim, Fenced, Finding, Holder, Import, Owner, Page, Query, Record, Settlement, State,
    Store, StoreError, StoredResult, async_trait,
};

use crate::error::classify;
use crate::format::{self, MAX_SIZE_WITHOUT_RESULT, Stored, result_bytes};
use crate::script::{GET, SETTLE, TRANSITION};
use crate::{RedisStore, check, claim, list};

impl RedisStore {
    async fn transition(
        &self,
        holder: &Holder,
        wanted: State,
        lease: u64,
        result: Option<&StoredResult>,
    ) -> Result<Fenced, StoreError> {
        let args = [&format::transition(wanted, &holder.owner, lease), result_bytes(result)];
        let applied = TRANSITION.run(&self.link, &self.key(&holder.id), &args).await;
        applied.map(Fenced::applied_if).map_err(classify)
    }

    pub(crate) async fn read(
        &self,
        key: &[u8],
        with_result: bool,
    ) -> Result<Option<Record>, StoreError> {
        let limit = if with_result { "-1".to_owned() } else { MAX_SIZE_WITHOUT_RESULT.to_string() };
        let reply: Option<(Vec<u8>, u64, u64, u64)> =
            GET.run(&self.link, key, &[limit.as_bytes()]).await.map_err(classify)?;
        let Some((value, created_at, ends_at, now)) = reply else { return Ok(None) };
        let stored = Stored::parse(&value)?;
        let mut record = stored.record(created_at, ends_at, now)?;
        if with_result {
            record.entry.result = stored.result();
        }
        Ok(Some(record))
    }
}

#[async_trait]
impl Store for RedisStore {
    fn kind(&self) -> &'static str {
        "redis"
    }

    async fn claim(&self, claim: &Claim) -> Result<Answer, StoreError> {
        claim::claim(&self.link, &self.key(claim.key.id()), claim).await
    }

    async fn renew(&self, holder: &Holder, lease: Duration) -> Result<Fenced, StoreError> {
        self.transition(holder, State::Running, format::span(lease), None).await
    }

    async fn complete(
        &self,
        holder: &Holder,
        result: Option<&StoredResult>,
    ) -> Result<Fenced, StoreError> {
        self.transition(holder, State::Completed, 0, result).await
    }

    async fn release(&self, holder: &Holder) -> Result<Fenced, StoreError> {
        self.transition(holder, State::Released, 0, None).await
    }

    async fn abandon(&self, holder: &Holder) -> Result<Fenced, StoreError> {
        self.transition(holder, State::Abandoned, 0, None).await
    }

    async fn get(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        self.read(&self.key(id), true).await
    }

    async fn put(&self, import: &Import) -> Result<Fenced, StoreError> {
        claim::put(&self.link, &self.key(import.key.id()), import).await
    }

    async fn purge(&self, _limit: u32) -> Result<u64, StoreError> {
        Ok(0)
    }

    async fn list(&self, query: &Query) -> Result<Page, StoreError> {
        list::page(self, query).await
    }

    async fn settle(&self, seen: &Record, settlement: &Settlement) -> Result<Fenced, StoreError> {
        let (wanted, result) = match settlement {
            Settlement::Release => (State::Released.code(), None),
            Settlement::Complete(result) => (State::Completed.code(), result.as_ref()),
            Settlement::Forget => (0, None),
            _ => {
                return Err(StoreError::permanent(
                    "this settlement needs a newer idempotency-redis",
                ));
            }
        };
        let [state, ends_at, wanted] =
            [seen.entry.state.code().into(), seen.entry.ends_at, wanted.into()]
                .map(|n| n.to_string());
        let nobody = Owner::random();
        let args = [
            seen.entry.owner.as_bytes(),
            state.as_bytes(),
            ends_at.as_bytes(),
            wanted.as_bytes(),
            nobody.as_bytes(),
            result_bytes(result),
        ];
        let applied = SETTLE.run(&self.link, &self.key(seen.key.id()), &args).await;
        applied.map(Fenced::applied_if).map_err(classify)
    }

    async fn check(&self) -> Result<Vec<Finding>, StoreError> {
        check::findings(&self.link).await.map_err(classify)
    }
}
