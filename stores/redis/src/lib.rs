//! Keeps the records of [`idempotency`] in Redis or Valkey: one server, a Cluster or a Sentinel group.
//!
//! ```no_run
//! use idempotency::Idempotency;
//! use idempotency_redis::RedisStore;
//!
//! # async fn example() -> Result<(), idempotency::store::StoreError> {
//! let store = RedisStore::connect("redis://:password@cache:6379/0?prefix=shop:").await?;
//! let guard = Idempotency::new(store);
//! # Ok(())
//! # }
//! ```
//!
//! A record that Redis loses is a request that can run again. So the start-up check refuses a server
//! without `appendonly yes`, `appendfsync always` and `maxmemory-policy noeviction`, or with replicas
//! and no `min-replicas-to-write`. Each write is answered only once the replicas have it.
//!
//! The feature `tls` enables `rediss` URLs.

mod check;
mod claim;
mod error;
mod format;
mod index;
mod keys;
mod lines;
mod link;
mod list;
mod notes;
mod port;
mod replace;
mod script;
mod sentinel;
mod store;
mod url;

/// The driver, for making the clients that [`RedisStore`] takes.
pub use redis;

pub use self::store::RedisStore;
