use idempotency_relational::{Fault, SqlError};
use sqlx::Pool;
use sqlx::pool::PoolConnection;

use crate::backend::Backend;
use crate::error::classify;

/// A pooled connection that is closed, not returned, unless it is known to be sound.
///
/// sqlx would keep the connection of a dropped call until the server answered, which a server
/// behind a broken network never does. Closing also ends its transaction, once the server has
/// finished the statement in hand.
pub(crate) struct Held<DB: Backend> {
    connection: PoolConnection<DB>,
    is_sound: bool,
}

impl<DB: Backend> Held<DB> {
    pub(crate) async fn acquire(pool: &Pool<DB>) -> Result<Self, SqlError> {
        // This future holds a whole login. Unboxed it would swell each one around it, until a
        // nested send overflowed the stack of an unoptimized build.
        let connection = Box::pin(pool.acquire()).await.map_err(classify::<DB>)?;
        Ok(Self { connection, is_sound: true })
    }

    /// The connection, which counts as unsound until [`finish`](Self::finish).
    pub(crate) fn start(&mut self) -> &mut DB::Connection {
        self.is_sound = false;
        &mut self.connection
    }

    pub(crate) fn finish<T>(&mut self, result: sqlx::Result<T>) -> Result<T, SqlError> {
        let result = result.map_err(classify::<DB>);
        // A server that has become read-only, for one, is only left by connecting again.
        self.is_sound = !matches!(&result, Err(error) if error.fault() == Fault::Transient);
        result
    }

    pub(crate) fn peek(&self) -> &DB::Connection {
        &self.connection
    }
}

impl<DB: Backend> Drop for Held<DB> {
    fn drop(&mut self) {
        if !self.is_sound && !DB::IS_EMBEDDED {
            self.connection.close_on_drop();
        }
    }
}
