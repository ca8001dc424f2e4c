//! Jobs, each in the notes of its record, and found through the index.

use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use idempotency::RecordId;
use idempotency::store::port::{Want, async_trait, packing};
use idempotency::store::{Backlog, Job, JobKind, Queue, Queued, StoreError, StoredResult};

use super::IN_FLIGHT;
use super::tend::{Also, RawJob};
use crate::RedisStore;
use crate::format::{parse_record, take};
use crate::index::{ANNOUNCED, PARKED, jobs_of};
use crate::script::PEEK;

/// How often one call reads the index, when hints turn out to be stale or other workers are faster.
const MAX_ROUNDS: usize = 8;

/// How many parked jobs each count checks against their records.
const PARKED_CHECKS: u32 = 16;

#[async_trait]
impl Queue for RedisStore {
    async fn take(&self, wants: &[Want<'_>], hold: Duration) -> Result<Vec<Queued>, StoreError> {
        let mut room: Vec<_> =
            wants.iter().map(|want| (jobs_of(want.scope), want.limit as usize)).collect();
        room.push((ANNOUNCED.to_vec(), IN_FLIGHT));
        let mut taken = Vec::new();
        match self.take_from(&mut room, hold, &mut taken).await {
            Err(error) if taken.is_empty() => return Err(error),
            _ => taken.sort_by_key(|queued| queued.due_at),
        }
        Ok(taken)
    }

    async fn peek(&self, id: &RecordId) -> Result<Option<Queued>, StoreError> {
        let found: Option<RawJob> = self.on_family(&PEEK, id, &[b"job"]).await?;
        found.map(parse).transpose()
    }

    async fn parked(&self, scopes: &[&str], limit: u32) -> Result<Vec<RecordId>, StoreError> {
        self.parked_jobs(scopes, limit).await
    }

    async fn backlogs(&self) -> Result<Vec<(String, Backlog)>, StoreError> {
        let counts = self.count_jobs().await?;
        if counts.iter().any(|(_, it)| it.parked > 0) && self.remove_stale_parked().await? {
            return self.count_jobs().await;
        }
        Ok(counts)
    }
}

impl RedisStore {
    /// Checks the oldest hints of parked jobs, and says whether any was stale. A writer that dies
    /// just after it resumes a job leaves one, which would raise an alarm until its daily check.
    async fn remove_stale_parked(&self) -> Result<bool, StoreError> {
        let hints = self.hints_after(PARKED, PARKED, PARKED_CHECKS).await?;
        let looks: Vec<_> =
            hints.iter().map(|it| self.tend(&it.id, Some(it), Also::Nothing)).collect();
        Ok(join_all(looks).await.iter().flatten().any(|it| it.is_hint_removed))
    }

    /// Adds to `taken`, which holds jobs that are on hold by now even if a later command fails.
    async fn take_from(
        &self,
        room: &mut [(Vec<u8>, usize)],
        hold: Duration,
        taken: &mut Vec<Queued>,
    ) -> Result<(), StoreError> {
        for _ in 0..MAX_ROUNDS {
            let hints = self.due(room).await?;
            let looks: Vec<_> =
                hints.iter().map(|it| self.follow(it, Also::Take(it.list(), hold))).collect();
            let looks: Vec<_> = stream::iter(looks).buffered(IN_FLIGHT).collect().await;

            let (mut was_misled, mut outage) = (false, Ok(()));
            for (hint, look) in hints.iter().zip(looks) {
                match look.map(|tended| (tended.taken.map(parse), tended.is_hint_removed)) {
                    // With a short hold, a later round can meet a job again.
                    Ok((Some(Ok(job)), _)) => {
                        taken.retain(|other| other.record.key != job.record.key);
                        taken.push(job);
                        room.iter_mut()
                            .filter(|it| it.0 == hint.list())
                            .for_each(|it| it.1 = it.1.saturating_sub(1));
                    }
                    Ok((_, is_hint_removed)) => was_misled |= is_hint_removed,
                    Err(error) if error.is_transient() => outage = Err(error),
                    Err(_) => was_misled = true,
                }
            }
            if !was_misled || outage.is_err() {
                return outage;
            }
        }
        Ok(())
    }
}

fn parse((record, job, payload, due_at): RawJob) -> Result<Queued, StoreError> {
    let rest = &mut &job[..];
    let [kind] = take(rest)?;
    let mut job = Job::new(JobKind::from_code(kind.into())?, StoredResult::from_bytes(&payload));
    let record = parse_record(&record, true)?;
    job.tries = packing::tries(record.entry.attempt, i64::from_be_bytes(take(rest)?));
    Ok(Queued::new(record, job, due_at))
}
