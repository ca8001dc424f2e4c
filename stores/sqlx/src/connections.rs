//! Passes a connection from one of the store's calls to the next.
//!
//! sqlx pings each connection that its pool gets back, which doubles a call's round trips. So a
//! connection that has just worked is kept for a moment, where that keeps nobody waiting long.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use idempotency_relational::SqlError;
use sqlx::Pool;
use sqlx::pool::PoolConnection;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use crate::backend::Backend;
use crate::error::classify;
use crate::held::Held;

/// The longest that a connection is kept unused.
const KEPT_FOR: Duration = Duration::from_millis(2);

/// After this many calls it goes back, for the application's own queries to have their turn and
/// for the pool to retire it.
const MAX_CALLS: u8 = 16;

#[derive(Debug)]
pub struct Connections<DB: Backend> {
    pool: Pool<DB>,
    /// Calls beyond the pool's size wait here, since in the pool they would miss a kept connection.
    line: Arc<Semaphore>,
    in_line: Crowd,
    at_pool: Crowd,
    /// `Some` while a task is due to return them.
    kept: Mutex<Option<Vec<Used<DB>>>>,
}

/// A connection, and how many calls it has served since it left the pool.
#[derive(Debug)]
pub(crate) struct Used<DB: Backend> {
    pub(crate) connection: PoolConnection<DB>,
    calls: u8,
}

impl<DB: Backend> Connections<DB> {
    pub(crate) fn new(pool: Pool<DB>) -> Arc<Self> {
        let size = (pool.options().get_max_connections() as usize).min(Semaphore::MAX_PERMITS);
        let line = Arc::new(Semaphore::new(size));
        let (in_line, at_pool, kept) = Default::default();
        Arc::new(Self { pool, line, in_line, at_pool, kept })
    }

    pub(crate) fn pool(&self) -> &Pool<DB> {
        &self.pool
    }

    /// A connection for statements that each commit by themselves.
    pub(crate) async fn for_call(self: &Arc<Self>) -> Result<Held<DB>, SqlError> {
        let place = self.place().await?;
        let kept = self.kept().as_mut().and_then(Vec::pop).filter(|_| !self.pool.is_closed());
        let used = match kept {
            Some(used) => used,
            None => self.acquire().await?,
        };
        Ok(Held::new(used, Some((Arc::clone(self), place))))
    }

    /// A connection for the application's own SQL, which must have been through the pool's hooks:
    /// they may set the session's tenant.
    pub(crate) async fn for_transaction(&self) -> Result<Held<DB>, SqlError> {
        if !self.has_spare() {
            let kept = self.kept().as_mut().map(std::mem::take);
            drop(kept);
        }
        Ok(Held::new(self.acquire().await?, None))
    }

    async fn place(&self) -> Result<OwnedSemaphorePermit, SqlError> {
        let _in_line = self.in_line.join();
        let patience = self.pool.options().get_acquire_timeout();
        let place = timeout(patience, Arc::clone(&self.line).acquire_owned()).await;
        place.ok().and_then(Result::ok).ok_or_else(|| classify::<DB>(sqlx::Error::PoolTimedOut))
    }

    async fn acquire(&self) -> Result<Used<DB>, SqlError> {
        let _at_pool = self.at_pool.join();
        // This future holds a whole login. Unboxed it would swell each one around it, until a
        // nested send overflowed the stack of an unoptimized build.
        let connection = Box::pin(self.pool.acquire()).await.map_err(classify::<DB>)?;
        Ok(Used { connection, calls: 0 })
    }

    /// Whether the pool could serve one more without a wait for another.
    fn has_spare(&self) -> bool {
        self.pool.num_idle() > 0 || self.pool.size() < self.size()
    }

    /// Whether a call in line may go ahead of those at the pool. While they are the fewer, each
    /// still gets a connection within one round of `MAX_CALLS`.
    fn is_for_the_line(&self) -> bool {
        self.in_line.len() > 0 && 2 * self.at_pool.len() < self.size() as usize
    }

    fn size(&self) -> u32 {
        self.pool.options().get_max_connections()
    }

    /// Keeps a sound connection for the next call, or lets it go back to the pool.
    pub(crate) fn offer(self: &Arc<Self>, mut used: Used<DB>) {
        used.calls += 1;
        if used.calls >= MAX_CALLS || !(self.has_spare() || self.is_for_the_line()) {
            return;
        }
        let mut kept = self.kept();
        if let Some(kept) = &mut *kept {
            kept.push(used);
        } else if let Ok(runtime) = Handle::try_current() {
            *kept = Some(vec![used]);
            drop(kept);
            let due = Due(Arc::clone(self));
            runtime.spawn(async move {
                sleep(KEPT_FOR).await;
                drop(due);
            });
        }
    }

    fn kept(&self) -> MutexGuard<'_, Option<Vec<Used<DB>>>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Counts waiting calls. Each holds a clone, so one that is dropped stops counting.
#[derive(Debug, Default)]
struct Crowd(Arc<()>);

impl Crowd {
    fn join(&self) -> Arc<()> {
        Arc::clone(&self.0)
    }

    fn len(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

/// Returns the kept connections as it is dropped, even by a runtime that is shutting down.
struct Due<DB: Backend>(Arc<Connections<DB>>);

impl<DB: Backend> Drop for Due<DB> {
    fn drop(&mut self) {
        let kept = self.0.kept().take();
        drop(kept);
    }
}
