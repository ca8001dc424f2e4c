//! Makes a command safe to retry: its handler runs once per key, a duplicate gets the first result,
//! and a conflict arrives as your own error type.
//!
//! ```
//! use idempotency::{
//!     Context, Handler, Idempotency, IdempotencyError, IdempotentRequest, Mediator, MemoryStore,
//! };
//!
//! #[derive(IdempotentRequest)]
//! #[idempotency(scope = "tickets.draw", output = u64)]
//! struct Draw {
//!     #[idempotency(key)]
//!     request_id: &'static str,
//!     below: u64,
//! }
//!
//! struct Lottery;
//!
//! impl Handler<Draw> for Lottery {
//!     async fn handle(&self, draw: Draw, _: &mut Context) -> Result<u64, IdempotencyError> {
//!         Ok(fastrand::u64(..draw.below))
//!     }
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), IdempotencyError> {
//! let lottery = Mediator::new(Lottery, Idempotency::new(MemoryStore::new()));
//! let draw = |below| lottery.send(Draw { request_id: "a", below });
//!
//! assert_eq!(draw(1_000_000).await?, draw(1_000_000).await?);
//! assert_eq!(draw(10).await.unwrap_err().code(), "fingerprint_mismatch");
//! # Ok(()) }
//! ```
//!
//! # Where to look
//!
//! | To | Use |
//! |---|---|
//! | Describe a command | The derives [`IdempotentRequest`](derive@IdempotentRequest), [`Request`](derive@Request) and [`Canonical`](derive@Canonical) |
//! | Handle and send it | [`Handler`], [`Context`], [`Behavior`] and [`Mediator`] |
//! | Set leases, retention and waiting | [`IdempotencyBuilder`] |
//! | Do without a mediator | [`Idempotency::run`] and [`Idempotency::claim`] |
//! | Understand a refusal | [`IdempotencyError`] |
//! | Replay an error | [`FinalError`] |
//! | Keep records in a database | The crates `idempotency-sqlx`, `idempotency-redis` and `idempotency-stores`, or your own [`Store`] |
//!
//! # The guarantee
//!
//! Within a record's retention, and on a store that keeps what it has acknowledged:
//!
//! - Writes in a SQL store's shared transaction happen exactly once, whatever crashes.
//! - Any other effect happens once, unless an attempt ends in doubt. The next attempt is then
//!   [told](Context::is_recovering) and has the same [downstream key](Context::downstream_key), or
//!   is [refused](OnAbandoned::Refuse).
//!
//! A handler's `Err` frees its key, so it must mean that nothing took effect. Where that is not
//! known, call [`Context::mark_outcome_unknown`] first.
//!
//! # Features
//!
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `http` | The module `http`: an `Idempotency-Key` layer for tower |
//! | `axum` | That, with extractors and error responses for axum |
//! | `otel` | OpenTelemetry metrics, in [`telemetry`] |
//! | `bytes`, `chrono`, `jiff`, `rust_decimal`, `serde_json`, `time`, `uuid` | [`Canonical`](trait@Canonical) for that crate's types |

#![cfg_attr(docsrs, feature(doc_cfg))]

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
pub mod canonical;
mod context;
mod engine;
mod error;
#[cfg(feature = "http")]
pub mod http;
mod identity;
mod mediator;
mod policy;
mod request;
mod result;
pub mod store;
mod sync;
pub mod telemetry;

pub use canonical::Canonical;
pub use context::{Context, Origin};
pub use engine::{
    Claimed, ConfigError, Idempotency, IdempotencyBuilder, Lease, Lookup, Operation, Purger, Reply,
};
pub use error::{BoxError, IdempotencyError};
pub use idempotency_macros::{Canonical, IdempotentRequest, Request};
pub use identity::{DownstreamKey, Fingerprint, RecordId, RecordKey, RecordKeyBuilder};
pub use mediator::{Behavior, Guarded, Handler, Kind, Mediator, Next, Plain, Sender, WeakMediator};
pub use policy::{OnAbandoned, Policy};
pub use request::{IdempotentRequest, Request};
pub use result::{Codec, FinalError, Format, Json, MessagePack};
pub use store::{MemoryStore, Store};
