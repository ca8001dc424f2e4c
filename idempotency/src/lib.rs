//! Makes a command safe to retry.

mod error;
mod identity;
mod mediator;
mod policy;
mod request;
mod result;
pub mod store;
mod sync;

pub use error::{BoxError, IdempotencyError};
pub use identity::{DownstreamKey, Fingerprint, RecordId, RecordKey, RecordKeyBuilder};
pub use mediator::{Guarded, Kind, Plain};
pub use policy::{OnAbandoned, Policy};
pub use request::{IdempotentRequest, Request};
pub use result::{Codec, FinalError, Format, Json, MessagePack};
pub use store::{MemoryStore, Store};
