//! The record inside the handler's transaction, and inside the caller's.

mod begin;
mod caller;
mod enqueue;
mod handler;
mod leak;
mod one_commit;

pub use self::caller::Enlisted;
pub use self::handler::HandlerTransaction;
