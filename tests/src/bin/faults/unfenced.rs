//! Stores that do not ask whether the one who completes a key still owns it.

use std::time::Duration;

use idempotency::store::transaction::{self, CallerTransaction};
use idempotency::store::{
    Answer, Claim, Fenced, Holder, Import, Page, Query, Record, Settlement, StoreError,
    StoreIdentity, StoredResult, async_trait,
};
use idempotency::{IdempotencyError, Lease, RecordId, Store};
use idempotency_sqlx::SqlxStore;
use idempotency_tests::Db;

use crate::messages::SendId;
use crate::worker::Error;

/// Tells a stale owner that its completion applied.
#[derive(Debug)]
pub(crate) struct Unfenced<S>(pub(crate) S);

#[async_trait]
impl<S: Store> Store for Unfenced<S> {
    async fn complete(
        &self,
        holder: &Holder,
        result: Option<&StoredResult>,
    ) -> Result<Fenced, StoreError> {
        self.0.complete(holder, result).await.map(|_| Fenced::Applied)
    }

    fn kind(&self) -> &'static str {
        self.0.kind()
    }

    async fn claim(&self, claim: &Claim) -> Result<Answer, StoreError> {
        self.0.claim(claim).await
    }

    async fn renew(&self, holder: &Holder, lease: Duration) -> Result<Fenced, StoreError> {
        self.0.renew(holder, lease).await
    }

    async fn release(&self, holder: &Holder) -> Result<Fenced, StoreError> {
        self.0.release(holder).await
    }

    async fn abandon(&self, holder: &Holder) -> Result<Fenced, StoreError> {
        self.0.abandon(holder).await
    }

    async fn get(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        self.0.get(id).await
    }

    async fn put(&self, import: &Import) -> Result<Fenced, StoreError> {
        self.0.put(import).await
    }

    async fn purge(&self, limit: u32) -> Result<u64, StoreError> {
        self.0.purge(limit).await
    }

    async fn list(&self, query: &Query) -> Result<Page, StoreError> {
        self.0.list(query).await
    }

    async fn settle(&self, seen: &Record, settlement: &Settlement) -> Result<Fenced, StoreError> {
        self.0.settle(seen, settlement).await
    }
}

/// The store's `complete_in`, with a statement that names no owner.
pub(crate) async fn complete_in<DB: Db>(
    store: &SqlxStore<DB>,
    connection: &mut DB::Connection,
    lease: Lease<SendId, Error>,
    output: SendId,
) -> Result<(), IdempotencyError> {
    transaction::complete_in(lease, &mut Anyone { store, connection }, &output).await
}

struct Anyone<'a, DB: Db> {
    store: &'a SqlxStore<DB>,
    connection: &'a mut DB::Connection,
}

#[async_trait]
impl<DB: Db> CallerTransaction for Anyone<'_, DB> {
    fn store(&self) -> StoreIdentity {
        self.store.identity().expect("a SQL store has an identity")
    }

    async fn claim(&mut self, _: &Claim) -> Result<Answer, StoreError> {
        Err(StoreError::permanent("this transaction only completes"))
    }

    async fn complete(
        &mut self,
        holder: &Holder,
        result: Option<&StoredResult>,
    ) -> Result<Fenced, StoreError> {
        let literal = |bytes| match (self.store.kind(), base16ct::lower::encode_string(bytes)) {
            ("postgres", hex) => format!(r"'\x{hex}'"),
            (_, hex) => format!("x'{hex}'"),
        };
        let complete = format!(
            "UPDATE idempotency_records SET state = 4, result = {} WHERE id = {}",
            literal(result.expect("a number is always stored").as_bytes()),
            literal(holder.id.as_bytes()),
        );
        DB::run(self.connection, complete).await.map_err(StoreError::transient)?;
        Ok(Fenced::Applied)
    }
}
