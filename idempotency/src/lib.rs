//! Makes a command safe to retry.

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
