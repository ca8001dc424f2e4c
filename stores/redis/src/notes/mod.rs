//! What the store keeps beside a record: a hash of notes, and a hash of steps.
//!
//! Neither has an expiry. A renewal prolongs a record without touching them, and a
//! report must outlive its record. They count only while `copy` is of the record's present life, and
//! a purge deletes them afterwards.
//!
//! | Note | Holds |
//! |---|---|
//! | `copy` | The record's expiry (6 bytes) and its value without the result |
//! | `job` | The job's kind (1 byte) and baseline (8) |
//! | `payload` | The job's payload |
//! | `due`, `watch`, `parked` | The record's current [hints](crate::index) |
//! | `expired` | The copies of lives that expired unresolved and are yet to be reported |
//!
//! A step's field is its name. Its value is a time (6 bytes), a serial number (4) and the result.

mod change;
mod purge;
mod queue;
mod scan;
mod steps;
mod tend;
mod unpublished;

use idempotency::RecordId;
use idempotency::store::{Record, StoreError};
use redis::FromRedisValue;

pub(crate) use self::change::{Change, Outcome};
use crate::RedisStore;
use crate::error::classify;
use crate::format::parse_copy;
use crate::script::{PEEK, Script};

/// How many records one call works on at a time.
const IN_FLIGHT: usize = 64;

impl RedisStore {
    /// The record as it last was, if it has gone and its notes are yet to be purged.
    pub(crate) async fn remains(&self, id: &RecordId) -> Result<Option<Record>, StoreError> {
        let copy: Option<Vec<u8>> = self.on_family(&PEEK, id, &[b"remains"]).await?;
        copy.map(|copy| parse_copy(&mut &copy[..])).transpose()
    }

    async fn on_family<T: FromRedisValue>(
        &self,
        script: &Script,
        id: &RecordId,
        args: &[&[u8]],
    ) -> Result<T, StoreError> {
        let keys = self.keys.family(id);
        self.link.run(script, &keys.each_ref().map(Vec::as_slice), args).await.map_err(classify)
    }
}
