use idempotency::BoxError;
use idempotency::store::StoreError;

/// What a driver's error means to the protocol. Tell them apart by code, never by text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The key, table or index already exists.
    Duplicate,
    /// A deadlock or a serialization failure, after which the server undid the work.
    Conflict,
    /// A lock was not granted in time, and nothing was written.
    Busy,
    /// Another transaction has written the record and not ended, and the statement would not wait
    /// for it. A claim answers `Locked`.
    Held,
    /// The table does not exist.
    MissingTable,
    /// The login lacks the right to do this.
    Denied,
    /// The connection or the server failed, and may be back soon.
    Transient,
    /// Anything that no other variant describes.
    Permanent,
    /// A prepared statement is missing or its name is taken, as behind a pooler that tracks none.
    WrongStatement,
}

/// A driver's error, with its meaning.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{error}")]
pub struct SqlError {
    fault: Fault,
    error: StoreError,
}

impl SqlError {
    /// The error `cause`, which must not display a password or a bound value.
    pub fn new(fault: Fault, cause: impl Into<BoxError>) -> Self {
        let error = match fault {
            Fault::Conflict | Fault::Busy | Fault::Held | Fault::Transient => {
                StoreError::transient(cause)
            }
            Fault::MissingTable => StoreError::permanent(MissingTable(cause.into())),
            Fault::WrongStatement => StoreError::permanent(WrongStatement(cause.into())),
            Fault::Duplicate | Fault::Denied | Fault::Permanent => StoreError::permanent(cause),
        };
        Self { fault, error }
    }

    /// What it means.
    pub fn fault(&self) -> Fault {
        self.fault
    }
}

impl From<SqlError> for StoreError {
    fn from(error: SqlError) -> Self {
        error.error
    }
}

impl From<StoreError> for SqlError {
    fn from(error: StoreError) -> Self {
        Self {
            fault: if error.is_transient() { Fault::Transient } else { Fault::Permanent },
            error,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the idempotency table is missing; {MIGRATE}")]
struct MissingTable(#[source] BoxError);

#[derive(Debug, thiserror::Error)]
#[error("a prepared statement is missing, or its name is taken. {CHANGE_POOLER}")]
struct WrongStatement(#[source] BoxError);

pub(crate) const MIGRATE: &str = "call `migrate` at start-up, or run `idempotency-admin migrate`";

pub(crate) const CHANGE_POOLER: &str = "Connect directly, in session mode, or through a pooler that tracks \
    prepared statements, such as PgBouncer 1.21 with max_prepared_statements.";
