//! The claim protocol that every SQL store of `idempotency` shares, tied to no driver.
//!
//! Applications do not use this crate. A new database needs two things:
//!
//! - a [`Dialect`]: its clock, its schema, and any statement in which it departs from the standard
//!   ones in this crate's folder `sql`;
//! - a [`Driver`], which opens connections, runs statements and says what each error code means.
//!
//! [`Relational`] then is a [`Store`](idempotency::Store), with steps, a queue, lines and every
//! kind of shared transaction. The feature `pooled` has the types that the SQL Server and Oracle stores
//! share.
//!
//! # The protocol
//!
//! A claim reads first, so a duplicate writes nothing and waits for no lock. If the record is
//! absent, it inserts, and the primary key picks the winner. If the record can be taken, it
//! replaces it on condition that nothing has changed. A loser reads again. Every other transition
//! is one `UPDATE` that names the owner. Steps and jobs are in tables of their own, and are written
//! in one transaction with their record.
//!
//! A handler's transaction locks the record's row, and that lock stands in for the lease. So before
//! a claim believes that a lease has run out, it probes for the lock, without waiting.
//!
//! The store's calls run on connections of its own, which no handler or application can use up or
//! leave in a transaction. Calls that arrive together can [share](Session::share) a commit.

mod call;
mod check;
mod delegate;
mod dialect;
mod driver;
mod error;
mod own;
mod params;
#[cfg(feature = "pooled")]
pub mod pooled;
pub mod postgres;
mod protocol;
pub mod replies;
mod retry;
mod row;
mod seats;
mod settings;
mod share;
mod statements;
mod store;
mod table;
mod transaction;
mod turns;

pub use call::{Call, Change, Shared, Write};
pub use check::Rule;
pub use dialect::{Dialect, Placeholders};
pub use driver::{
    Begin, Connection, Driver, DriverTransaction, Finish, Isolation, Limits, Opening, Rows, Session,
};
pub use error::{Fault, SqlError};
pub use params::{Param, Params};
pub use row::{Row, Sighting, fingerprint_column};
pub use settings::Settings;
pub use statements::{Sql, Statements};
pub use store::{Relational, Start};
pub use table::Table;
pub use transaction::{Enlisted, HandlerTransaction};

#[doc(hidden)]
pub use idempotency as __idempotency;

/// The guard of a mutex whose data stays valid through a panic.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
