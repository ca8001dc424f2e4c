//! The claim protocol that every SQL store of `idempotency` shares, tied to no driver.
//!
//! Applications do not use this crate. A new database needs two things:
//!
//! - a [`Dialect`]: its clock, its schema, and any statement in which it departs from the standard
//!   ones in this crate's `sql/statements.sql`;
//! - a [`Driver`], which runs statements and says what each error code means.
//!
//! [`Relational`] then is a [`Store`](idempotency::Store), with both kinds of shared transaction.
//! The feature `pooled` has the types that the SQL Server and Oracle stores share.
//!
//! # The protocol
//!
//! A claim reads first, so a duplicate writes nothing and waits for no lock. If the record is
//! absent, it inserts, and the primary key picks the winner. If the record can be taken, it
//! replaces it on condition that nothing has changed. A loser reads again. Every other transition
//! is one `UPDATE` that names the owner.
//!
//! A handler's transaction locks the record's row, and that lock stands in for the lease. So before
//! a claim believes that a lease has run out, it probes for the lock, without waiting.

mod check;
mod claim;
mod delegate;
mod dialect;
mod driver;
mod error;
mod migrate;
mod params;
#[cfg(feature = "pooled")]
pub mod pooled;
mod retry;
mod row;
mod statements;
mod store;
mod table;
mod transaction;
mod turns;

#[doc(hidden)]
pub use check::Rule;
pub use dialect::{Dialect, Placeholders};
pub use driver::{Driver, DriverTransaction, Isolation, Reserved, Session};
pub use error::{Fault, SqlError};
pub use params::Param;
pub use row::{Row, Sighting, fingerprint_column};
pub use statements::{Sql, Statements};
pub use store::Relational;
pub use table::Table;
pub use transaction::{Enlisted, HandlerTransaction};

#[doc(hidden)]
pub use idempotency as __idempotency;
