use idempotency_relational::{Fault, SqlError};

use crate::backend::Backend;

pub(crate) fn fault<DB: Backend>(error: &sqlx::Error) -> Fault {
    match error {
        sqlx::Error::Database(error) => DB::classify(&**error),
        // A reply that was cut short shows as a protocol error.
        sqlx::Error::Io(_)
        | sqlx::Error::Protocol(_)
        | sqlx::Error::PoolTimedOut
        | sqlx::Error::WorkerCrashed => Fault::Transient,
        _ => Fault::Permanent,
    }
}

pub(crate) fn classify<DB: Backend>(error: sqlx::Error) -> SqlError {
    SqlError::new(fault::<DB>(&error), error)
}

/// For a statement that names no table of ours.
pub(crate) fn classify_control<DB: Backend>(error: sqlx::Error) -> SqlError {
    match fault::<DB>(&error) {
        Fault::MissingTable => SqlError::new(Fault::Permanent, error),
        fault => SqlError::new(fault, error),
    }
}
