//! Claims and imports. A new key and a replay each take one plain command, and no script.

use std::time::Duration;

use idempotency::OnAbandoned;
use idempotency::store::{Answer, Claim, Fenced, Grant, Import, State, StoreError};
use redis::{RedisResult, Value};

use crate::error::{classify, damaged};
use crate::format::{First, Stored};
use crate::link::Link;
use crate::script::{CLAIM, command};

// The first number in a reply from `lua/claim.lua`.
const ACQUIRED: i64 = 1;
const FINAL: i64 = 2;
const IN_PROGRESS: i64 = 3;
const IN_DOUBT: i64 = 4;
const STALE: i64 = 5;

pub(crate) async fn claim(link: &Link, key: &[u8], claim: &Claim) -> Result<Answer, StoreError> {
    let first = First::of_claim(claim)?;
    match set_if_absent(link, key, &first).await {
        Ok(None) => return Ok(Answer::Acquired(Grant::FIRST)),
        Ok(Some(found)) => {
            if let Some(answer) = final_answer(claim, &found)? {
                return Ok(answer);
            }
        }
        // A full server refuses any `SET`, but the script can still answer a duplicate.
        Err(error) if error.code() == Some("OOM") => {}
        Err(error) => return Err(classify(error)),
    }
    Box::pin(decide(link, key, claim, &first)).await
}

pub(crate) async fn put(link: &Link, key: &[u8], import: &Import) -> Result<Fenced, StoreError> {
    match set_if_absent(link, key, &First::of_import(import)?).await.map_err(classify)? {
        Some(found) => Ok(Fenced::applied_if(Stored::parse(&found)?.owner == import.owner)),
        None => Ok(Fenced::Applied),
    }
}

/// Writes the value, or returns the one that is there and writes nothing.
async fn set_if_absent(link: &Link, key: &[u8], first: &First) -> RedisResult<Option<Vec<u8>>> {
    let lifetime = first.lifetime.to_string();
    link.query(&command(&[b"SET", key, &first.value], &[b"NX", b"GET", b"PX", lifetime.as_bytes()]))
        .await
}

/// The answers that need no clock, and that hold for as long as the record exists.
fn final_answer(claim: &Claim, found: &[u8]) -> Result<Option<Answer>, StoreError> {
    let found = Stored::parse(found)?;
    if found.fingerprint != claim.fingerprint {
        return Ok(Some(Answer::Mismatch(found.fingerprint)));
    }
    Ok((found.state == State::Completed).then(|| Answer::Completed(found.result())))
}

async fn decide(
    link: &Link,
    key: &[u8],
    claim: &Claim,
    first: &First,
) -> Result<Answer, StoreError> {
    use Value::{BulkString, Int};

    let may_take_over = if claim.on_abandoned == OnAbandoned::Retry { b"1" } else { b"0" };
    let reply: Vec<Value> =
        CLAIM.run(link, key, &[&first.value, may_take_over]).await.map_err(classify)?;
    let answer = match reply[..] {
        [Int(ACQUIRED), Int(attempt), Int(recovering), Int(took_over)] => u32::try_from(attempt)
            .ok()
            .map(|attempt| Answer::Acquired(Grant::new(attempt, recovering != 0, took_over != 0))),
        [Int(FINAL), BulkString(ref found)] => final_answer(claim, found)?,
        [Int(IN_PROGRESS), Int(left)] => {
            Some(Answer::InProgress(Duration::from_millis(left.unsigned_abs())))
        }
        [Int(IN_DOUBT)] => Some(Answer::InDoubt),
        [Int(STALE)] => Some(Answer::Stale),
        _ => None,
    };
    answer.ok_or_else(damaged)
}
