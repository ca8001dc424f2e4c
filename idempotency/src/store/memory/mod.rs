mod clock;
mod shard;

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;

use self::clock::Clock;
use self::shard::Shard;
use super::{
    Answer, Claim, Cursor, Decision, Entry, Fenced, Finding, Holder, Import, Page, Query, Record,
    Settlement, Severity, State, Store, StoreError, StoredResult, millis,
};
use crate::sync::lock;
use crate::{RecordId, RecordKey};

const DEFAULT_CAPACITY: usize = 1_000_000;

/// Keeps records in this process, for tests and for services that can afford to forget them.
///
/// Clones share their records. Expired records are freed as new ones arrive, with no background
/// task. When the store is full it refuses new keys, since evicting a live record would let its
/// request run again.
///
/// Its clock is Tokio's, so `tokio::time::pause` stops it. A test can also push it forward with
/// [`advance_clock`](Self::advance_clock).
#[derive(Clone)]
pub struct MemoryStore(Arc<Shared>);

struct Shared {
    shards: [Mutex<Shard>; 256],
    len: AtomicUsize,
    capacity: usize,
    clock: Clock,
}

struct Full;

impl MemoryStore {
    /// An empty store with room for a million records.
    pub fn new() -> Self {
        Self::with_capacity(DEFAULT_CAPACITY)
    }

    /// An empty store that holds at most `capacity` records. It allocates only as they arrive.
    pub fn with_capacity(capacity: usize) -> Self {
        let shards = std::array::from_fn(|_| Mutex::default());
        Self(Arc::new(Shared { shards, len: AtomicUsize::new(0), capacity, clock: Clock::new() }))
    }

    /// How many records it holds, counting expired ones that are not yet freed.
    pub fn len(&self) -> usize {
        self.0.len.load(Relaxed)
    }

    /// Whether it holds no records.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Forgets every record.
    pub fn clear(&self) {
        for shard in &self.0.shards {
            self.freed(lock(shard).clear());
        }
    }

    /// Moves the store's clock forward, so that leases run out and records expire at once.
    pub fn advance_clock(&self, by: Duration) {
        self.0.clock.advance(by);
    }

    /// The clock is read under the lock, so that each record sees time move only forward.
    fn open(&self, id: &RecordId) -> (MutexGuard<'_, Shard>, u64) {
        let shard = lock(&self.0.shards[usize::from(id.as_bytes()[0])]);
        (shard, self.0.clock.now())
    }

    fn freed(&self, records: usize) {
        if records > 0 {
            self.0.len.fetch_sub(records, Relaxed);
        }
    }

    fn sweep(&self, limit: usize) -> usize {
        let now = self.0.clock.now();
        self.0.shards.iter().fold(0, |total, shard| {
            let freed = if total < limit { lock(shard).sweep(now, limit - total) } else { 0 };
            self.freed(freed);
            total + freed
        })
    }

    /// Shows `decide` the record, and writes the entry that it returns, if any.
    fn upsert<T>(
        &self,
        key: &RecordKey,
        decide: impl Fn(Option<&Entry>, u64) -> (Option<Entry>, T),
    ) -> Result<T, StoreError> {
        let try_once = || {
            let (mut shard, now) = self.open(key.id());
            let found = shard.get(key.id());
            let (entry, answer) = decide(found, now);
            let Some(entry) = entry else { return Ok(answer) };
            if found.is_none() {
                if shard.is_due_a_sweep() {
                    self.freed(shard.sweep(now, usize::MAX));
                }
                let one_more = |len| (len < self.0.capacity).then_some(len + 1);
                self.0.len.fetch_update(Relaxed, Relaxed, one_more).map_err(|_| Full)?;
            }
            shard.insert(key, entry);
            Ok(answer)
        };
        try_once()
            .or_else(|Full| {
                self.sweep(usize::MAX);
                try_once()
            })
            .map_err(|Full| {
                StoreError::permanent(format!(
                    "the memory store is full with {} live records; raise its capacity or shorten retention",
                    self.0.capacity
                ))
            })
    }

    /// Moves the holder's running record to `state`, which ends `after` milliseconds from now.
    fn transition(
        &self,
        holder: &Holder,
        state: State,
        after: u64,
        result: Option<&StoredResult>,
    ) -> Fenced {
        let (mut shard, now) = self.open(&holder.id);
        let applied = shard.update(&holder.id, |entry| {
            if entry.owner != holder.owner || entry.is_expired_at(now) {
                return false;
            }
            if entry.state == State::Running {
                entry.state = state;
                entry.ends_at = now.saturating_add(after);
                entry.result = result.cloned();
            }
            entry.state == state
        });
        Fenced::applied_if(applied == Some(true))
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn kind(&self) -> &'static str {
        "memory"
    }

    async fn claim(&self, claim: &Claim) -> Result<Answer, StoreError> {
        self.upsert(&claim.key, |found, now| match claim.decide(found, now) {
            Decision::Write(entry, grant) => (Some(entry), Answer::Acquired(grant)),
            Decision::Answer(answer) => (None, answer),
        })
    }

    async fn renew(&self, holder: &Holder, lease: Duration) -> Result<Fenced, StoreError> {
        Ok(self.transition(holder, State::Running, millis(lease), None))
    }

    async fn complete(
        &self,
        holder: &Holder,
        result: Option<&StoredResult>,
    ) -> Result<Fenced, StoreError> {
        Ok(self.transition(holder, State::Completed, 0, result))
    }

    async fn release(&self, holder: &Holder) -> Result<Fenced, StoreError> {
        Ok(self.transition(holder, State::Released, 0, None))
    }

    async fn abandon(&self, holder: &Holder) -> Result<Fenced, StoreError> {
        Ok(self.transition(holder, State::Abandoned, 0, None))
    }

    async fn get(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        let (shard, now) = self.open(id);
        Ok(shard.record(id, now).filter(|record| !record.is_expired()))
    }

    async fn put(&self, import: &Import) -> Result<Fenced, StoreError> {
        self.upsert(&import.key, |found, now| {
            match found.filter(|entry| !entry.is_expired_at(now)) {
                Some(live) => (None, Fenced::applied_if(live.owner == import.owner)),
                None => (Some(import.entry(now)), Fenced::Applied),
            }
        })
    }

    async fn purge(&self, limit: u32) -> Result<u64, StoreError> {
        Ok(self.sweep(limit as usize) as u64)
    }

    async fn list(&self, query: &Query) -> Result<Page, StoreError> {
        let after = query.after.as_ref().map_or(&[][..], Cursor::as_bytes);
        let first_shard = after.first().map_or(0, |&byte| usize::from(byte));
        let mut room = query.page_size.max(1) as usize;
        let mut records = Vec::new();
        for shard in &self.0.shards[first_shard..] {
            let shard = lock(shard);
            let now = self.0.clock.now();
            let mut ids: Vec<_> = shard.ids().filter(|id| id.as_bytes()[..] > *after).collect();
            ids.sort_unstable();
            for id in ids {
                if let Some(mut record) =
                    shard.record(id, now).filter(|record| query.matches(record))
                {
                    record.entry.result = None;
                    records.push(record);
                }
                room -= 1;
                if room == 0 {
                    return Ok(Page::new(records, Some(Cursor::from_bytes(id.as_bytes()))));
                }
            }
        }
        Ok(Page::new(records, None))
    }

    async fn settle(&self, seen: &Record, settlement: &Settlement) -> Result<Fenced, StoreError> {
        let id = seen.key.id();
        let (mut shard, now) = self.open(id);
        let may_settle = |entry: &&Entry| {
            entry.is_unchanged_since(&seen.entry) && settlement.is_allowed(entry, now)
        };
        let Some(entry) = shard.get(id).filter(may_settle) else {
            return Ok(Fenced::Refused);
        };
        match settlement.apply(entry, now) {
            Some(settled) => shard.insert(&seen.key, settled),
            None => {
                shard.remove(id);
                self.freed(1);
            }
        }
        Ok(Fenced::Applied)
    }

    async fn check(&self) -> Result<Vec<Finding>, StoreError> {
        Ok(vec![Finding::new(
            Severity::Warning,
            "persistence",
            "Records are lost when this process ends, and no other process sees them.",
            "Use a database wherever a retry can outlive the process or reach another.",
        )])
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore")
            .field("len", &self.len())
            .field("capacity", &self.0.capacity)
            .finish()
    }
}
