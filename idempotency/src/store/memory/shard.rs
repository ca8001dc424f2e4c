use foldhash::HashMap;

use crate::store::{Entry, Record};
use crate::{RecordId, RecordKey};

/// The records whose ids start with one byte.
#[derive(Default)]
pub(super) struct Shard {
    // Boxed, so that the table's spare room costs a pointer for each place and not a record.
    slots: HashMap<RecordId, Box<Slot>>,
    /// No record here expires before this.
    earliest_expiry: u64,
    inserts_since_sweep: usize,
}

struct Slot {
    key: Box<str>,
    entry: Entry,
}

impl Shard {
    pub(super) fn get(&self, id: &RecordId) -> Option<&Entry> {
        self.slots.get(id).map(|slot| &slot.entry)
    }

    pub(super) fn record(&self, id: &RecordId, now: u64) -> Option<Record> {
        let slot = self.slots.get(id)?;
        Some(Record::new(RecordKey::from_text(*id, &slot.key), slot.entry.clone(), now))
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &RecordId> {
        self.slots.keys()
    }

    pub(super) fn insert(&mut self, key: &RecordKey, entry: Entry) {
        self.earliest_expiry = self.earliest_expiry.min(entry.expires_at());
        self.inserts_since_sweep += 1;
        self.slots.insert(*key.id(), Box::new(Slot { key: key.text().into(), entry }));
    }

    pub(super) fn update<T>(
        &mut self,
        id: &RecordId,
        change: impl FnOnce(&mut Entry) -> T,
    ) -> Option<T> {
        let entry = &mut self.slots.get_mut(id)?.entry;
        let answer = change(entry);
        self.earliest_expiry = self.earliest_expiry.min(entry.expires_at());
        Some(answer)
    }

    pub(super) fn remove(&mut self, id: &RecordId) {
        self.slots.remove(id);
    }

    pub(super) fn clear(&mut self) -> usize {
        std::mem::take(self).slots.len()
    }

    /// Whether enough was inserted to pay for a pass over every record.
    pub(super) fn is_due_a_sweep(&self) -> bool {
        self.inserts_since_sweep * 4 >= self.slots.len()
    }

    /// Frees at most `limit` expired records, and says how many.
    pub(super) fn sweep(&mut self, now: u64, limit: usize) -> usize {
        if now < self.earliest_expiry {
            return 0;
        }
        let (mut freed, mut earliest) = (0, u64::MAX);
        self.slots.retain(|_, slot| {
            if freed < limit && slot.entry.is_expired_at(now) {
                freed += 1;
                return false;
            }
            earliest = earliest.min(slot.entry.expires_at());
            true
        });
        self.slots.shrink_to(2 * self.slots.len());
        (self.earliest_expiry, self.inserts_since_sweep) = (earliest, 0);
        freed
    }
}
