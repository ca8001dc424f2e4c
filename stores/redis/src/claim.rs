//! Claims, and writes that make a record. A new key and a replay each take one round trip.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use idempotency::store::port::{Answer, Claim, Decision, Grant};
use idempotency::store::{Entry, Fenced, StoreError};
use idempotency::{RecordId, RecordKey};
use redis::RedisResult;

use crate::RedisStore;
use crate::error::{classify, contended};
use crate::format::{First, Stored, flags, span};
use crate::notes::{Change, Outcome};
use crate::replace::{MAX_RACES, Replacement, Seen};
use crate::script::{FIRST, GET_FOR_CLAIM, command};

/// With less than this, a dead attempt could expire between two passes of the scan, so its claim
/// leaves a copy to report. `lua/transition.lua` has the same bound.
const SHORT_RETENTION: Duration = Duration::from_secs(24 * 3600);

impl RedisStore {
    pub(crate) async fn acquire(&self, claim: &Claim) -> Result<Answer, StoreError> {
        if claim.job.is_none() && claim.resumes.is_none() {
            let (id, first) = (claim.key.id(), First::of_claim(claim)?);
            let found = if claim.retention < SHORT_RETENTION {
                Box::pin(self.set_with_copy(id, &first)).await
            } else {
                self.set_if_absent(id, &first).await
            };
            match found {
                Ok(None) => return Ok(Answer::Acquired(Grant::FIRST)),
                Ok(Some(found)) => {
                    if let Some(answer) = final_answer(claim, &found)? {
                        return Ok(answer);
                    }
                }
                // A full server refuses any `SET`, but can still answer a duplicate.
                Err(error) if error.code() == Some("OOM") => {}
                Err(error) => return Err(classify(error)),
            }
        }
        Box::pin(self.decide(claim)).await
    }

    pub(crate) async fn make(
        &self,
        (key, entry): &(RecordKey, Entry),
        change: Change<'_>,
    ) -> Result<Fenced, StoreError> {
        let first = First::new(key, entry)?;
        if !change.is_plain {
            return Ok(self.create(key.id(), &first, change).await?.fenced());
        }
        match self.set_if_absent(key.id(), &first).await.map_err(classify)? {
            Some(found) => Ok(Fenced::applied_if(Stored::parse(&found)?.owner == entry.owner)),
            None => Ok(Fenced::Applied),
        }
    }

    /// Writes the value, or returns the one that is there and writes nothing.
    async fn set_if_absent(&self, id: &RecordId, first: &First) -> RedisResult<Option<Vec<u8>>> {
        let (key, lifetime) = (self.keys.record(id), first.lifetime.to_string());
        let set =
            command(&[&[b"SET", &key, &first.value, b"NX", b"GET", b"PX", lifetime.as_bytes()]]);
        self.link.query(&set).await
    }

    /// Like [`set_if_absent`](Self::set_if_absent), and copies the value to the record's notes.
    async fn set_with_copy(&self, id: &RecordId, first: &First) -> RedisResult<Option<Vec<u8>>> {
        self.shared.leaves_copies.store(true, Relaxed);
        let (keys, lifetime) = (self.keys.family(id), first.lifetime.to_string());
        let keys = keys.each_ref().map(Vec::as_slice);
        self.link.run(&FIRST, &keys, &[&first.value, lifetime.as_bytes()]).await
    }

    /// Reads the record, and writes what [`Claim::decide`] makes of it unless it has changed since.
    async fn decide(&self, claim: &Claim) -> Result<Answer, StoreError> {
        let id = claim.key.id();

        for _ in 0..MAX_RACES {
            let found = self.read_by(&GET_FOR_CLAIM, id, true).await?;
            let now = found.as_ref().map_or(0, |(record, _)| record.read_at);
            let (entry, job, grant) = match claim.decide(found.as_ref().map(|it| &it.0.entry), now)
            {
                Decision::Write(entry, job, grant) => (entry, job, grant),
                Decision::Answer(answer) => return Ok(answer),
            };
            let is_plain =
                flags(&entry) == 0 && Duration::from_millis(entry.retention) >= SHORT_RETENTION;
            let change = Change { job: &job, is_plain, ..Change::NONE };
            let outcome = match &found {
                None => self.create(id, &First::new(&claim.key, &entry)?, change).await?,
                Some(seen) => {
                    let replacement = Replacement::Leased(&entry, span(claim.lease));
                    self.replace(Seen::new(&seen.0, Some(seen.1)), replacement, change).await?
                }
            };
            if outcome == Outcome::Written {
                return Ok(Answer::Acquired(grant));
            }
        }
        Err(contended())
    }
}

/// The answers that need no clock, and that hold for as long as the record exists.
fn final_answer(claim: &Claim, found: &[u8]) -> Result<Option<Answer>, StoreError> {
    let found = Stored::parse(found)?;
    if found.fingerprint != claim.fingerprint {
        return Ok(Some(Answer::Mismatch(found.fingerprint)));
    }
    Ok(found.is_final().then(|| Answer::Completed(found.result())))
}
