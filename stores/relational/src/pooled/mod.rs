//! A whole store for a driver that has no pool or transaction type of its own.
//!
//! Implement deadpool's `Manager` and [`Backend`] for the driver, and [`PooledStore`] is its store,
//! with URLs, the start-up check and both kinds of shared transaction. It needs the feature `pooled`.

mod backend;
mod check;
mod driver;
mod pool;
mod store;
mod transaction;
mod url;

pub use self::backend::{Backend, Ending, Mode};
pub use self::check::Rule;
pub use self::pool::{connect_within, recycle};
pub use self::store::PooledStore;
pub use self::transaction::{SharedTransaction, Transaction};
pub use self::url::ServerUrl;
