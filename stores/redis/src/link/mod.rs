//! One shared connection that is replaced when it breaks, falls silent or leads to a former master.
//!
//! The driver's own reconnection starts only when a socket reports an error. A host that has lost
//! power reports nothing, and that is the usual cause of a failover.

mod connection;
mod masters;
mod sentinel;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use redis::cluster_routing::RoutingInfo;
use redis::{Cmd, FromRedisValue, RedisResult, Value};
use tokio::sync::OnceCell;

use self::connection::Connection;
pub(crate) use self::connection::Source;
pub(crate) use self::masters::Master;
pub(crate) use self::sentinel::Group;

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);
const HEARTBEAT: Duration = Duration::from_secs(1);

pub(crate) struct Link {
    source: Arc<Source>,
    timeout: Duration,
    session: RwLock<Arc<Session>>,
}

/// One try at connecting, whose outcome all the calls that waited for it share.
#[derive(Default)]
struct Session {
    connection: OnceCell<RedisResult<Connection>>,
    retired: AtomicBool,
}

impl Link {
    pub(crate) fn new(source: Source, timeout: Duration) -> Self {
        Self { source: Arc::new(source), timeout, session: RwLock::default() }
    }

    pub(crate) fn with_timeout(&self, timeout: Duration) -> Self {
        match &*self.source {
            Source::Sentinel(group) => {
                Self::new(Source::Sentinel(group.with_timeout(timeout)), timeout)
            }
            _ => Self { source: Arc::clone(&self.source), timeout, session: RwLock::default() },
        }
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    /// Sends a command to the server, or in a cluster to the master of its key.
    pub(crate) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        Ok(T::from_redis_value(self.send(command, None).await?)?)
    }

    async fn send(&self, command: &Cmd, route: Option<&RoutingInfo>) -> RedisResult<Value> {
        let session = self.session();
        let was_open = session.connection.initialized();
        match self.send_in(&session, command, route).await {
            // The connection may have been closed while idle, which says nothing about the server.
            Err(error) if was_open && session.retired.load(Relaxed) && !error.is_timeout() => {
                Box::pin(self.send_in(&self.session(), command, route)).await
            }
            reply => reply,
        }
    }

    async fn send_in(
        &self,
        session: &Arc<Session>,
        command: &Cmd,
        route: Option<&RoutingInfo>,
    ) -> RedisResult<Value> {
        let opened = match session.connection.get() {
            Some(opened) => opened,
            None => self.open(session).await,
        };
        let connection = opened.as_ref().map_err(Clone::clone)?;
        let reply = within(self.timeout, connection.send(command, route)).await;
        if reply.as_ref().is_err_and(|error| connection.is_spoiled_by(error)) {
            session.retired.store(true, Relaxed);
        }
        reply
    }

    fn session(&self) -> Arc<Session> {
        let session = Arc::clone(&self.session.read().unwrap_or_else(PoisonError::into_inner));
        if !session.retired.load(Relaxed) {
            return session;
        }
        let mut current = self.session.write().unwrap_or_else(PoisonError::into_inner);
        if Arc::ptr_eq(&current, &session) {
            *current = Arc::default();
        }
        Arc::clone(&current)
    }

    // Boxed, to keep every call's future small, and because a sentinel is asked through a link too.
    fn open<'a>(&'a self, session: &'a Arc<Session>) -> BoxFuture<'a, &'a RedisResult<Connection>> {
        let connect = || async {
            // Finding a master takes up to three steps, each of which may wait for a dead node.
            let opened =
                within(self.timeout.saturating_mul(3), self.source.open(self.timeout)).await;
            if opened.is_ok() {
                tokio::spawn(watch(
                    Arc::downgrade(session),
                    Arc::clone(&self.source),
                    self.timeout,
                ));
            } else {
                session.retired.store(true, Relaxed);
            }
            opened
        };
        session.connection.get_or_init(connect).boxed()
    }
}

/// Retires a session that has gone bad. Calls cannot be relied on to notice: the engine may drop
/// each before it times out, and a deposed master goes on accepting them.
async fn watch(session: Weak<Session>, source: Arc<Source>, timeout: Duration) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let Some(session) = session.upgrade() else { return };
        let Some(Ok(connection)) = session.connection.get() else { continue };
        let pong = within(timeout, connection.send(&redis::cmd("PING"), None)).await;
        if pong.is_err_and(|error| connection.is_spoiled_by(&error))
            || source.has_moved_from(connection).await
        {
            return session.retired.store(true, Relaxed);
        }
    }
}

async fn within<T>(
    timeout: Duration,
    call: impl Future<Output = RedisResult<T>>,
) -> RedisResult<T> {
    tokio::time::timeout(timeout, call).await.unwrap_or_else(|_| {
        let message = format!("Redis did not answer within {timeout:?}");
        Err(io::Error::new(io::ErrorKind::TimedOut, message).into())
    })
}
