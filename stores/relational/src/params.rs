use idempotency::store::{Entry, Holder, State, StoredResult, millis};
use idempotency::{RecordId, RecordKey};

use crate::row::fingerprint_column;

/// A value to bind. It keeps its type when it is null.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Param<'a> {
    /// A 64-bit integer.
    Int(i64),
    /// An id, an owner or a fingerprint: 1 to 33 bytes.
    Bytes(&'a [u8]),
    /// A result, which may be large and is never empty.
    Blob(Option<&'a [u8]>),
    /// A scope, a tenant or a key, of at most 16 KiB, to be compared exactly. It may be empty.
    Text(Option<&'a str>),
}

/// The value of every parameter that a statement may name.
#[derive(Default)]
pub(crate) struct Params<'a> {
    id: &'a [u8],
    texts: [Option<&'a str>; 3],
    fingerprint: Option<[u8; 33]>,
    owner: &'a [u8],
    state: u8,
    attempt: u32,
    recovering: bool,
    created_at: u64,
    ends_in: u64,
    retention: u64,
    result: Option<&'a StoredResult>,
    seen_owner: &'a [u8],
    seen_state: u8,
    seen_ends_at: u64,
    limit: u32,
}

pub(crate) type Getter = for<'a> fn(&'a Params<'a>) -> Param<'a>;

/// How to read the parameter called `name`.
pub(crate) fn getter(name: &str) -> Option<Getter> {
    Some(match name {
        "id" | "after" => |p| Param::Bytes(p.id),
        "scope" => |p| Param::Text(p.texts[0]),
        "tenant" => |p| Param::Text(p.texts[1]),
        "request_key" => |p| Param::Text(p.texts[2]),
        "fingerprint" => |p| Param::Bytes(p.fingerprint.as_ref().map_or(&[], |bytes| bytes)),
        "owner" => |p| Param::Bytes(p.owner),
        "state" => |p| Param::Int(p.state.into()),
        "attempt" => |p| Param::Int(p.attempt.into()),
        "recovering" => |p| Param::Int(p.recovering.into()),
        "created_at" => |p| time(p.created_at),
        "ends_in" => |p| time(p.ends_in),
        "retention" => |p| time(p.retention),
        "result" => |p| Param::Blob(p.result.map(StoredResult::as_bytes)),
        "seen_owner" => |p| Param::Bytes(p.seen_owner),
        "seen_state" => |p| Param::Int(p.seen_state.into()),
        "seen_ends_at" => |p| time(p.seen_ends_at),
        "limit" => |p| Param::Int(p.limit.into()),
        _ => return None,
    })
}

fn time(millis: u64) -> Param<'static> {
    Param::Int(i64::try_from(millis).unwrap_or(i64::MAX))
}

impl<'a> Params<'a> {
    pub(crate) fn id(id: &'a RecordId) -> Self {
        Self { id: id.as_bytes(), ..Self::default() }
    }

    /// An entry to write, made for the time `now`. The server counts its lease from the write.
    pub(crate) fn entry(key: &'a RecordKey, entry: &'a Entry, now: u64) -> Self {
        Self {
            texts: key.to_stored().map(Some),
            fingerprint: Some(fingerprint_column(&entry.fingerprint)),
            owner: entry.owner.as_bytes(),
            state: entry.state.code(),
            attempt: entry.attempt,
            recovering: entry.recovering,
            created_at: entry.created_at,
            ends_in: entry.ends_at.saturating_sub(now),
            retention: entry.retention,
            result: entry.result.as_ref(),
            ..Self::id(key.id())
        }
    }

    pub(crate) fn seen(self, seen: &'a Entry) -> Self {
        Self {
            seen_owner: seen.owner.as_bytes(),
            seen_state: seen.state.code(),
            seen_ends_at: seen.ends_at,
            ..self
        }
    }

    pub(crate) fn holder(holder: &'a Holder, result: Option<&'a StoredResult>) -> Self {
        Self { owner: holder.owner.as_bytes(), result, ..Self::id(&holder.id) }
    }

    pub(crate) fn moving_to(self, state: State, ends_in: std::time::Duration) -> Self {
        Self { state: state.code(), ends_in: millis(ends_in), ..self }
    }

    pub(crate) fn limit(limit: u32) -> Self {
        Self { limit, ..Self::default() }
    }

    pub(crate) fn page(
        after: &'a [u8],
        scope: Option<&'a str>,
        tenant: Option<&'a str>,
        limit: u32,
    ) -> Self {
        Self { id: after, texts: [scope, tenant, None], ..Self::limit(limit) }
    }
}
