//! How a handler's result becomes stored bytes, and comes back.

mod codec;
mod final_error;
mod format;
mod stored;

pub use codec::{Codec, Json, MessagePack};
pub use final_error::FinalError;
pub(crate) use format::Encoded;
pub use format::Format;
pub use stored::{ResultKind, ResultParts, StoredResult};
