//! The calls behind `idempotency-admin`, for an operator's tool of your own.
//!
//! | Command | Call |
//! |---|---|
//! | `migrate`, `schema` | [`idempotency_stores::connect`], [`idempotency_stores::schema_sql`] |
//! | `check` | [`Store::check`](idempotency::Store::check) |
//! | `show` | [`Store::get`](idempotency::Store::get), [`result_to_json`] |
//! | `list`, `stats` | [`pages`], [`Stats::gather`] |
//! | `release`, `complete`, `forget` | [`Store::settle`](idempotency::Store::settle), [`result_from_json`] |
//! | `erase` | [`ErasurePlan`] |
//! | `purge` | [`Purger::purge_batch`](idempotency::Purger::purge_batch) |
//! | `hash` | [`Caller::hash`](idempotency::http::Caller::hash) |

mod erasure;
mod json;
mod listing;

pub use self::erasure::ErasurePlan;
pub use self::json::{result_from_json, result_to_json};
pub use self::listing::{Counts, Stats, pages};
