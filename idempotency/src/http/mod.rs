//! An `Idempotency-Key` layer for any tower service over `http` types.
//!
//! ```
//! use axum::{Router, routing::post};
//! use idempotency::http::{Caller, IdempotencyLayer};
//! use idempotency::{Idempotency, MemoryStore};
//!
//! let idempotency = Idempotency::new(MemoryStore::new());
//! let app: Router = Router::new()
//!     .route("/payments", post(async || "charged"))
//!     .layer(IdempotencyLayer::new(idempotency, Caller::header("x-tenant-id")));
//! ```
//!
//! The first request with a key runs. A retry gets the same status, headers and body, plus
//! `Idempotency-Replayed: true`. Anything else that reuses the key gets a [`Problem`].
//!
//! Put the layer **inside authentication**, since a replay never reaches the layers within it, and
//! **inside compression**, so that what is stored suits every client.
//!
//! With axum, turn on the feature `axum`. It makes [`Context`](crate::Context) and
//! [`IdempotencyKey`] extractors and [`IdempotencyError`](crate::IdempotencyError) a response, and
//! lets a layer in a nested router see the part of the path that axum strips.

// A request goes from `service`, which decides whether it is guarded, to `exchange`, which reads
// its body and hands it to the engine. `handled` says what the response means for the record.

#[cfg(feature = "axum")]
mod axum;
mod body;
mod buffer;
mod caller;
mod exchange;
mod fingerprint;
mod handled;
mod headers;
mod json;
mod key;
mod layer;
mod problem;
mod rules;
mod service;
mod stored;

pub use self::body::Body;
pub use self::caller::Caller;
pub use self::exchange::context;
pub use self::json::canonical_json;
pub use self::key::IdempotencyKey;
pub use self::layer::IdempotencyLayer;
pub use self::problem::{Problem, ProblemKind, Problems};
pub use self::service::{IdempotencyService, ResponseFuture};
