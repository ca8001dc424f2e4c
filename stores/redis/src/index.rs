//! The index: one sorted set of hints, each of which says to look at a record at some time.
//!
//! A hint is its list's name, a time (6 bytes), the record's id (32) and a token (8).
//!
//! | List | Look because |
//! |---|---|
//! | `q`, a scope, NUL | The record's job is due. Outboxes are under the empty scope |
//! | `n`, NUL | Its job is parked, which is checked daily |
//! | `s`, a scope, NUL | None: it is the twin of a hint in `n`, and gives its scope. Version 0.2 knows only `n` |
//! | `w`, NUL | It should have expired, leaving notes behind. Every record that waits or is parked is here |
//! | `h`, NUL | The same, for a record that is done and whose notes are only its history |
//! | `p`, NUL | A write to its job was announced, and nobody has published the outcome |
//!
//! In a cluster the index is in another slot than the record, so one script cannot write both. The
//! truth is in the record's notes, and three rules keep a job from being lost:
//!
//! 1. A write that makes a job due is announced here first, and is refused if it arrives late.
//! 2. A hint is removed only in the step that adds the record's current hints, read after it.
//! 3. Each write gives its hint a new token, so a delayed removal cannot hit a newer hint.

use std::collections::HashSet;
use std::time::Duration;

use idempotency::RecordId;
use idempotency::store::{Backlog, StoreError};
use redis::FromRedisValue;

use crate::RedisStore;
use crate::error::classify;
use crate::format::{number, span};
use crate::script::{ANNOUNCE, INDEX};

pub(crate) const PARKED: &[u8] = b"n\0";
pub(crate) const EXPIRIES: &[u8] = b"w\0";
pub(crate) const HISTORIES: &[u8] = b"h\0";
pub(crate) const ANNOUNCED: &[u8] = b"p\0";

/// An announced write may arrive for this many milliseconds. Its record is looked at after twice
/// that, which allows for masters whose clocks differ.
const TIME_TO_WRITE: u64 = 10_000;

/// The size of a hint's time, id and token.
const END: usize = 46;

/// The list of the jobs of `scope`.
pub(crate) fn jobs_of(scope: &str) -> Vec<u8> {
    [b"q", scope.as_bytes(), b"\0"].concat()
}

/// A member of the index.
#[derive(Clone)]
pub(crate) struct Hint {
    pub(crate) bytes: Vec<u8>,
    pub(crate) at: u64,
    pub(crate) id: RecordId,
}

impl Hint {
    fn parse(bytes: Vec<u8>) -> Option<Self> {
        let (at, rest) = bytes.last_chunk::<END>()?.split_first_chunk()?;
        Some(Self { at: number(at), id: RecordId::from_bytes(*rest.first_chunk()?), bytes })
    }

    pub(crate) fn list(&self) -> &[u8] {
        &self.bytes[..self.bytes.len() - END]
    }
}

/// What a script on a record asks of the index.
pub(crate) struct Update {
    pub(crate) current: Vec<Vec<u8>>,
    pub(crate) outdated: Vec<Vec<u8>>,
}

impl RedisStore {
    /// Announces a write to a job. Returns the hint, and the time by which the write must arrive.
    pub(crate) async fn announce(
        &self,
        id: &RecordId,
        token: &[u8],
    ) -> Result<(Vec<u8>, u64), StoreError> {
        let wait = (2 * TIME_TO_WRITE).to_string();
        let args = [id.as_bytes(), token, wait.as_bytes()];
        let (hint, now): (_, u64) =
            self.link.run(&ANNOUNCE, &[&self.keys.index()], &args).await.map_err(classify)?;
        Ok((hint, now + TIME_TO_WRITE))
    }

    pub(crate) async fn publish(&self, update: &Update) -> Result<(), StoreError> {
        let Update { current, outdated } = update;
        if current.is_empty() && outdated.is_empty() {
            return Ok(());
        }
        let count = outdated.len().to_string();
        let mut args = vec![b"publish", count.as_bytes()];
        args.extend(outdated.iter().chain(current).map(Vec::as_slice));
        self.on_index(&args).await
    }

    pub(crate) async fn put_off(&self, hint: &Hint, wait: Duration) -> Result<(), StoreError> {
        self.on_index(&[b"put_off", &hint.bytes, span(wait).to_string().as_bytes()]).await
    }

    /// For each list, at most so many hints whose time has come. All together are oldest first.
    pub(crate) async fn due(&self, lists: &[(Vec<u8>, usize)]) -> Result<Vec<Hint>, StoreError> {
        let counts: Vec<_> = lists.iter().map(|(_, count)| count.to_string()).collect();
        let pairs =
            lists.iter().zip(&counts).flat_map(|((list, _), count)| [list, count.as_bytes()]);
        let found: Vec<Vec<u8>> =
            self.on_index(&[&b"due"[..]].into_iter().chain(pairs).collect::<Vec<_>>()).await?;
        let mut hints: Vec<_> = found.into_iter().filter_map(Hint::parse).collect();
        hints.sort_by_key(|hint| hint.at);
        Ok(hints)
    }

    /// The next hints of a list, whatever their times.
    pub(crate) async fn hints_after(
        &self,
        list: &[u8],
        after: &[u8],
        count: u32,
    ) -> Result<Vec<Hint>, StoreError> {
        let found: Vec<Vec<u8>> =
            self.on_index(&[b"page", list, after, count.to_string().as_bytes()]).await?;
        Ok(found.into_iter().filter_map(Hint::parse).collect())
    }

    /// Those of `scopes` come first. Any other may be one of theirs that version 0.2 parked.
    pub(crate) async fn parked_jobs(
        &self,
        scopes: &[&str],
        limit: u32,
    ) -> Result<Vec<RecordId>, StoreError> {
        let (count, mut seen) = (limit.to_string(), HashSet::new());
        let args = ["parked", &count].into_iter().chain(scopes.iter().copied()).map(str::as_bytes);
        let found: Vec<Vec<u8>> = self.on_index(&args.collect::<Vec<_>>()).await?;
        let ids = found.into_iter().filter_map(Hint::parse).map(|hint| hint.id);
        Ok(ids.filter(|id| seen.insert(*id)).take(limit as usize).collect())
    }

    pub(crate) async fn count_jobs(&self) -> Result<Vec<(String, Backlog)>, StoreError> {
        let lists: Vec<(String, u64, u64, u64)> = self.on_index(&[b"backlog"]).await?;
        let backlog = |(scope, due, oldest, parked)| {
            let mut backlog = Backlog::default();
            (backlog.due, backlog.oldest, backlog.parked) =
                (due, Duration::from_millis(oldest), parked);
            (scope, backlog)
        };
        Ok(lists.into_iter().map(backlog).collect())
    }

    async fn on_index<T: FromRedisValue>(&self, args: &[&[u8]]) -> Result<T, StoreError> {
        self.link.run(&INDEX, &[&self.keys.index()], args).await.map_err(classify)
    }
}
