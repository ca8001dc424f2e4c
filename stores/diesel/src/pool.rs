//! The pools of diesel-async.

use std::fmt;
use std::ops::DerefMut;
use std::sync::Arc;

use diesel_async::AsyncPgConnection;
use idempotency::store::port::async_trait;
use idempotency_relational::{Limits, SqlError};

/// Your pool of `AsyncPgConnection`s. It converts from deadpool's or bb8's, with that feature on.
#[derive(Clone)]
pub struct Pool(pub(crate) Arc<dyn Source>);

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").finish_non_exhaustive()
    }
}

#[async_trait]
pub(crate) trait Source: Send + Sync {
    fn limits(&self) -> Limits;

    /// Waits for a connection with no deadline: a handler is not failed for being in line.
    async fn lend(&self, depth: u32) -> Result<Box<dyn LentConnection>, SqlError>;

    /// Opens a connection that does not count against the pool.
    async fn open(&self) -> Result<AsyncPgConnection, SqlError>;

    /// Takes a connection out of the pool for good, if `open` does not run the pool's hooks.
    async fn take(&self) -> Result<Option<AsyncPgConnection>, SqlError> {
        Ok(None)
    }

    fn is_closed(&self) -> bool {
        false
    }
}

/// A connection that goes back to its pool, if it has one, when it is dropped.
pub(crate) trait LentConnection: DerefMut<Target = AsyncPgConnection> + Send + Sync {
    /// Closes it now, so that the server ends its transaction and frees its locks.
    fn close(self: Box<Self>);
}

impl LentConnection for Box<AsyncPgConnection> {
    fn close(self: Box<Self>) {}
}

#[cfg(any(feature = "bb8", feature = "deadpool"))]
fn classify(error: diesel_async::pooled_connection::PoolError) -> SqlError {
    use diesel_async::pooled_connection::PoolError;

    match error {
        PoolError::ConnectionError(error) => crate::error::classify_connecting(error),
        PoolError::QueryError(error) => crate::error::classify_control(error),
    }
}

#[cfg(feature = "deadpool")]
mod with_deadpool {
    use deadpool::managed::{Manager, Timeouts};
    use diesel_async::pooled_connection::deadpool::{Object, Pool, PoolError};
    use idempotency_relational::Fault;

    use super::{
        Arc, AsyncPgConnection, LentConnection, Limits, Source, SqlError, async_trait, classify,
    };

    impl From<Pool<AsyncPgConnection>> for super::Pool {
        fn from(pool: Pool<AsyncPgConnection>) -> Self {
            Self(Arc::new(pool))
        }
    }

    #[async_trait]
    impl Source for Pool<AsyncPgConnection> {
        fn limits(&self) -> Limits {
            Limits::new(self.status().max_size)
        }

        async fn lend(&self, depth: u32) -> Result<Box<dyn LentConnection>, SqlError> {
            let connection = get(self).await?;
            Ok(match self.limits().must_leave_pool(depth) {
                true => Box::new(Box::new(Object::take(connection))),
                false => Box::new(connection),
            })
        }

        async fn take(&self) -> Result<Option<AsyncPgConnection>, SqlError> {
            Ok(Some(Object::take(get(self).await?)))
        }

        async fn open(&self) -> Result<AsyncPgConnection, SqlError> {
            self.manager().create().await.map_err(classify)
        }

        fn is_closed(&self) -> bool {
            Pool::is_closed(self)
        }
    }

    async fn get(pool: &Pool<AsyncPgConnection>) -> Result<Object<AsyncPgConnection>, SqlError> {
        let got = pool.timeout_get(&Timeouts { wait: None, ..pool.timeouts() }).await;
        got.map_err(|error| match error {
            PoolError::Backend(error) => classify(error),
            PoolError::Timeout(_) => SqlError::new(Fault::Transient, error),
            _ => SqlError::new(Fault::Permanent, error),
        })
    }

    impl LentConnection for Object<AsyncPgConnection> {
        /// The pool would not look at it until someone next asked for a connection.
        fn close(self: Box<Self>) {
            drop(Object::take(*self));
        }
    }
}

#[cfg(feature = "bb8")]
mod with_bb8 {
    use diesel_async::pooled_connection::bb8::{Pool, PooledConnection, RunError};
    use idempotency_relational::Fault;

    use super::{
        Arc, AsyncPgConnection, LentConnection, Limits, Source, SqlError, async_trait, classify,
    };

    impl From<Pool<AsyncPgConnection>> for super::Pool {
        fn from(pool: Pool<AsyncPgConnection>) -> Self {
            Self(Arc::new(pool))
        }
    }

    #[async_trait]
    impl Source for Pool<AsyncPgConnection> {
        fn limits(&self) -> Limits {
            let config = self.config();
            let mut limits = Limits::new(config.max_size as usize);
            limits.max_lifetime = config.max_lifetime;
            limits
        }

        async fn lend(&self, depth: u32) -> Result<Box<dyn LentConnection>, SqlError> {
            if depth > 0 {
                return Ok(Box::new(Box::new(self.open().await?)));
            }
            loop {
                match self.get_owned().await {
                    Ok(connection) => return Ok(Box::new(connection)),
                    Err(RunError::User(error)) => return Err(classify(error)),
                    Err(_) if self.state().connections >= self.config().max_size => {}
                    Err(error) => return Err(SqlError::new(Fault::Transient, error)),
                }
            }
        }

        async fn open(&self) -> Result<AsyncPgConnection, SqlError> {
            self.dedicated_connection().await.map_err(classify)
        }
    }

    impl LentConnection for PooledConnection<'static, AsyncPgConnection> {
        /// The pool closes a broken connection as it comes back.
        fn close(mut self: Box<Self>) {
            crate::session::status(&mut self).set_in_error();
        }
    }
}
