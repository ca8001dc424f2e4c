//! Spans, warnings and metrics.
//!
//! Every guarded request has a `tracing` span named `idempotency.request`, and every store call
//! one named `idempotency.store`. For metrics, give the engine an [`Observer`]. No payload or
//! result appears in any of them, and keys and tenants only after
//! [`trace_keys`](crate::IdempotencyBuilder::trace_keys).

mod observer;
mod trace;

pub use self::observer::{Event, Incident, Observer, Outcome};
pub(crate) use self::trace::{Telemetry, Trace};
