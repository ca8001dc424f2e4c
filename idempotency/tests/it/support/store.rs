//! A `MemoryStore` behind a faulty network, with row locks and transactions as SQL has them.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use idempotency::store::transaction::{Lent, Terms, Transaction};
use idempotency::store::{
    Answer, Claim, Fenced, Holder, Import, Page, Query, Record, Settlement, State, StoreError,
    StoreIdentity, StoredResult, async_trait,
};
use idempotency::{Context, IdempotencyError, MemoryStore, RecordId, Store};
use tokio::sync::OwnedMutexGuard;

use super::faults::{Call, Fault, Network};

type Reply<T> = Result<T, StoreError>;

#[derive(Clone)]
pub(crate) struct FaultyStore {
    server: Arc<Server>,
    network: Arc<Network>,
    identity: StoreIdentity,
    is_exclusive: bool,
}

#[derive(Default)]
struct Server {
    records: MemoryStore,
    row_locks: Mutex<HashMap<RecordId, Arc<tokio::sync::Mutex<()>>>>,
    committed: Mutex<Vec<u32>>,
}

impl Server {
    fn row(&self, id: &RecordId) -> Arc<tokio::sync::Mutex<()>> {
        self.row_locks.lock().unwrap().entry(*id).or_default().clone()
    }
}

impl Default for FaultyStore {
    fn default() -> Self {
        let (server, network) = Default::default();
        Self { server, network, identity: StoreIdentity::unique(), is_exclusive: false }
    }
}

impl FaultyStore {
    /// Another store on the same records, with a network of its own.
    pub(crate) fn reconnect(&self) -> Self {
        Self { server: self.server.clone(), ..Self::default() }
    }

    /// The same store, whose transactions say that they are its only writer, as in SQLite.
    pub(crate) fn with_one_writer(&self) -> Self {
        Self { is_exclusive: true, ..self.clone() }
    }

    /// The records, without the network.
    pub(crate) fn records(&self) -> &MemoryStore {
        &self.server.records
    }

    /// What transactions have written and committed.
    pub(crate) fn committed(&self) -> Vec<u32> {
        self.server.committed.lock().unwrap().clone()
    }

    pub(crate) fn calls(&self) -> Vec<Call> {
        self.network.calls.lock().unwrap().clone()
    }

    pub(crate) fn count(&self, call: Call) -> usize {
        self.calls().into_iter().filter(|made| *made == call).count()
    }

    pub(crate) fn plan(&self, plan: impl FnMut(Call) -> Option<Fault> + Send + 'static) {
        *self.network.plan.lock().unwrap() = Some(Box::new(plan));
    }

    pub(crate) fn always(&self, call: Call, fault: Fault) {
        self.plan(move |made| (made == call).then_some(fault));
    }

    pub(crate) fn once(&self, call: Call, fault: Fault) {
        let mut fault = Some(fault);
        self.plan(move |made| fault.take_if(|_| made == call));
    }

    pub(crate) fn heal(&self) {
        self.plan(|_| None);
    }

    pub(crate) async fn transaction(&self, cx: &Context) -> Result<Lent<Tx>, IdempotencyError> {
        let begin = |terms| self.network.carry(Call::Begin, self.clone().begin(terms));
        Lent::borrow(cx, self.identity, begin).await
    }

    async fn begin(self, terms: Terms) -> Reply<Option<Tx>> {
        let mut row = None;
        if let Some(holder) = terms.holder {
            row = Some(self.server.row(&holder.id).lock_owned().await);
            let found = self.records().get(&holder.id).await?;
            let found = found.map(|record| (record.entry.state, record.entry.owner));
            if found != Some((State::Running, holder.owner)) {
                return Ok(None);
            }
        }
        Ok(Some(Tx { store: self, _row: row, writes: Vec::new(), completion: None }))
    }

    /// Sends a write that waits for any transaction on the row.
    async fn write<F>(
        &self,
        call: Call,
        id: RecordId,
        write: impl FnOnce(MemoryStore) -> F,
    ) -> Reply<Fenced>
    where
        F: Future<Output = Reply<Fenced>> + Send + 'static,
    {
        let (row, write) = (self.server.row(&id), write(self.records().clone()));
        let apply = async move {
            let _row = row.lock().await;
            write.await
        };
        self.network.carry(call, apply).await
    }
}

#[async_trait]
impl Store for FaultyStore {
    fn kind(&self) -> &'static str {
        "faulty"
    }

    async fn claim(&self, claim: &Claim) -> Reply<Answer> {
        let (server, claim) = (self.server.clone(), claim.clone());
        let apply = async move {
            match server.row(claim.key.id()).try_lock() {
                Ok(_row) => server.records.claim(&claim).await,
                Err(_) => Ok(Answer::Locked),
            }
        };
        self.network.carry(Call::Claim, apply).await
    }

    async fn renew(&self, &holder: &Holder, lease: Duration) -> Reply<Fenced> {
        self.write(Call::Renew, holder.id, async move |it| it.renew(&holder, lease).await).await
    }

    async fn complete(&self, &holder: &Holder, result: Option<&StoredResult>) -> Reply<Fenced> {
        let result = result.cloned();
        let complete = async move |it: MemoryStore| it.complete(&holder, result.as_ref()).await;
        self.write(Call::Complete, holder.id, complete).await
    }

    async fn release(&self, &holder: &Holder) -> Reply<Fenced> {
        self.write(Call::Release, holder.id, async move |it| it.release(&holder).await).await
    }

    async fn abandon(&self, &holder: &Holder) -> Reply<Fenced> {
        self.write(Call::Abandon, holder.id, async move |it| it.abandon(&holder).await).await
    }

    async fn get(&self, &id: &RecordId) -> Reply<Option<Record>> {
        let records = self.records().clone();
        self.network.carry(Call::Get, async move { records.get(&id).await }).await
    }

    async fn put(&self, import: &Import) -> Reply<Fenced> {
        let import = import.clone();
        self.write(Call::Put, *import.key.id(), async move |it| it.put(&import).await).await
    }

    async fn purge(&self, limit: u32) -> Reply<u64> {
        let records = self.records().clone();
        self.network.carry(Call::Purge, async move { records.purge(limit).await }).await
    }

    async fn list(&self, query: &Query) -> Reply<Page> {
        self.records().list(query).await
    }

    async fn settle(&self, seen: &Record, settlement: &Settlement) -> Reply<Fenced> {
        self.records().settle(seen, settlement).await
    }

    fn identity(&self) -> Option<StoreIdentity> {
        Some(self.identity)
    }
}

impl fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FaultyStore").finish_non_exhaustive()
    }
}

/// Holds its record's row, and applies nothing before the commit.
pub(crate) struct Tx {
    store: FaultyStore,
    _row: Option<OwnedMutexGuard<()>>,
    writes: Vec<u32>,
    completion: Option<(Holder, Option<StoredResult>)>,
}

impl Tx {
    pub(crate) fn write(&mut self, value: u32) {
        self.writes.push(value);
    }

    async fn apply(self: Box<Self>) -> Reply<()> {
        if let Some((holder, result)) = &self.completion {
            let answer = self.store.records().complete(holder, result.as_ref()).await?;
            assert_eq!(answer, Fenced::Applied, "the row changed under its lock");
        }
        self.store.server.committed.lock().unwrap().extend(&self.writes);
        Ok(())
    }
}

#[async_trait]
impl Transaction for Tx {
    async fn complete(
        &mut self,
        holder: Option<&Holder>,
        result: Option<&StoredResult>,
    ) -> Reply<Fenced> {
        self.completion = holder.map(|holder| (*holder, result.cloned()));
        self.store
            .network
            .clone()
            .carry(Call::CompleteInTransaction, async { Ok(Fenced::Applied) })
            .await
    }

    async fn commit(self: Box<Self>) -> Reply<()> {
        self.store.network.clone().carry(Call::Commit, self.apply()).await
    }

    async fn rollback(self: Box<Self>) -> Reply<()> {
        self.store.network.clone().carry(Call::Rollback, async { Ok(()) }).await
    }

    fn is_exclusive(&self) -> bool {
        self.store.is_exclusive
    }
}
