//! Keeps broken connections out of the pool.

use std::io;
use std::time::Duration;

use deadpool::managed::{Metrics, Object, Pool, PoolError, RecycleError, RecycleResult};
use tokio::time::timeout;

use super::Backend;
use crate::{Fault, SqlError};

/// A connection that was lent this recently is not tested. If it has died, the engine resends.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

/// Short enough that a store call has time left to connect again.
const TEST_TIMEOUT: Duration = Duration::from_secs(2);

/// For a manager's `create`: gives up on a server that stays silent for `limit`.
pub async fn connect_within<T>(limit: Duration, connect: impl Future<Output = T>) -> io::Result<T> {
    timeout(limit, connect).await.map_err(|_| {
        let message = format!("the database did not answer within {limit:?}");
        io::Error::new(io::ErrorKind::TimedOut, message)
    })
}

/// For a manager's `recycle`: passes a connection that is clean and was in use just now, and any
/// other only if `test` soon says that it is fit.
pub async fn recycle<E>(
    is_clean: bool,
    age: &Metrics,
    test: impl Future<Output = bool>,
) -> RecycleResult<E> {
    if is_clean && age.last_used() < TRUSTED_FOR || timeout(TEST_TIMEOUT, test).await == Ok(true) {
        return Ok(());
    }
    Err(RecycleError::message("the connection failed its test"))
}

/// A pooled connection that is closed, not returned, unless it is known to be sound.
///
/// Closing also makes the server stop the statement, roll back and give up its locks.
pub(super) struct Held<B: Backend> {
    connection: Option<Object<B>>,
    is_sound: bool,
}

impl<B: Backend> Held<B> {
    pub(super) async fn acquire(pool: &Pool<B>) -> Result<Self, SqlError> {
        match pool.get().await {
            Ok(connection) => Ok(Self { connection: Some(connection), is_sound: true }),
            Err(PoolError::Backend(error)) => Err(B::classify(error)),
            Err(PoolError::Timeout(_)) => {
                Err(SqlError::new(Fault::Transient, "the pool gave no connection in time"))
            }
            Err(PoolError::Closed) => Err(SqlError::new(Fault::Permanent, "the pool is closed")),
            Err(PoolError::NoRuntimeSpecified) => {
                Err(SqlError::new(Fault::Permanent, "the pool has timeouts but no runtime"))
            }
            Err(PoolError::PostCreateHook(_)) => {
                Err(SqlError::new(Fault::Permanent, "the pool's `post_create` hook failed"))
            }
        }
    }

    /// The connection, which counts as unsound until [`finish`](Self::finish).
    pub(super) fn start(&mut self) -> &mut B::Type {
        self.is_sound = false;
        self.connection.as_mut().expect("only `drop` takes the connection")
    }

    pub(super) fn finish(&mut self) {
        self.is_sound = true;
    }

    pub(super) fn is_sound(&self) -> bool {
        self.is_sound
    }

    pub(super) fn peek(&self) -> &B::Type {
        self.connection.as_ref().expect("only `drop` takes the connection")
    }
}

impl<B: Backend> Drop for Held<B> {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take().filter(|_| !self.is_sound) {
            drop(Object::take(connection));
        }
    }
}
