//! One shared connection that is replaced when it breaks, falls silent or leads to a former master.
//!
//! The driver's own reconnection starts only when a socket reports an error. A host that has lost
//! power reports nothing, and that is the usual cause of a failover.
//!
//! A link sends each command once. Resending is the engine's job.

mod connection;
mod masters;
mod node;
mod replicas;

use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use redis::cluster_routing::RoutingInfo;
use redis::{Cmd, FromRedisValue, RedisError, RedisResult, ServerErrorKind, Value};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use self::connection::Connection;
pub(crate) use self::connection::{Locator, Source};
pub(crate) use self::masters::Master;
pub(crate) use self::replicas::{has_own_log, needs_a_replica, wait_for};
use crate::script::Script;

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);
const HEARTBEAT: Duration = Duration::from_secs(1);
/// Time to read a reply that arrived while this process was paused or its threads were blocked.
const CATCH_UP: Duration = Duration::from_millis(50);

pub(crate) struct Link {
    source: Arc<Source>,
    timeout: Duration,
    session: RwLock<Arc<Session>>,
}

/// One try at connecting, whose outcome all the calls that waited for it share.
#[derive(Default)]
struct Session {
    connection: OnceCell<RedisResult<Connection>>,
    /// Whether a task is opening the connection, or has done so.
    is_started: AtomicBool,
    is_retired: AtomicBool,
    replies: AtomicU64,
}

impl Link {
    pub(crate) fn new(source: Source, timeout: Duration) -> Self {
        Self { source: Arc::new(source), timeout, session: RwLock::default() }
    }

    /// A link to the same servers, which shares no connection with this one.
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

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Sends a command to the server, or in a cluster to the master of its key.
    pub(crate) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        Ok(T::from_redis_value(self.send(command, None).await?)?)
    }

    /// Runs a script on one to three keys, which are all in one slot.
    ///
    /// A server that does not know it gets the source with the call. `SCRIPT LOAD` would need
    /// every node of a cluster to be up, and a flush could come between it and the next try.
    pub(crate) async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: &[&[u8]],
        args: &[&[u8]],
    ) -> RedisResult<T> {
        match self.query(&script.by_hash(keys, args)).await {
            Err(error) if error.kind() == ServerErrorKind::NoScript.into() => {
                self.query(&script.by_source(keys, args)).await
            }
            reply => reply,
        }
    }

    async fn send(&self, command: &Cmd, route: Option<&RoutingInfo>) -> RedisResult<Value> {
        let session = self.session();
        let opened = match session.connection.get() {
            Some(opened) => opened,
            None => self.open(&session).await,
        };
        session.send(opened.as_ref().map_err(Clone::clone)?, command, route, self.timeout).await
    }

    fn session(&self) -> Arc<Session> {
        let session = Arc::clone(&self.session.read().unwrap_or_else(PoisonError::into_inner));
        if !session.is_retired.load(Relaxed) {
            return session;
        }
        let mut current = self.session.write().unwrap_or_else(PoisonError::into_inner);
        if Arc::ptr_eq(&current, &session) {
            *current = Arc::default();
        }
        Arc::clone(&current)
    }

    // Boxed, to keep every call's future small.
    fn open<'a>(&'a self, session: &'a Arc<Session>) -> BoxFuture<'a, &'a RedisResult<Connection>> {
        async move {
            // A task does the work, so that a caller who gives up does not abort a login.
            if !session.is_started.swap(true, Relaxed) {
                let (session, source) = (Arc::clone(session), Arc::clone(&self.source));
                let patience = self.timeout;
                let _ =
                    tokio::spawn(async move { _ = session.open(&source, patience).await }).await;
            }
            session.open(&self.source, self.timeout).await
        }
        .boxed()
    }
}

impl Session {
    async fn open(
        self: &Arc<Self>,
        source: &Arc<Source>,
        patience: Duration,
    ) -> &RedisResult<Connection> {
        let connect = || async {
            // Finding a master takes up to three steps, each of which may wait for a dead node.
            let limit = patience.saturating_mul(3);
            let opened =
                timeout(limit, source.open(patience)).await.unwrap_or_else(|_| Err(silence(limit)));
            if opened.is_ok() {
                tokio::spawn(watch(Arc::downgrade(self), Arc::clone(source), patience));
            } else {
                self.is_retired.store(true, Relaxed);
            }
            opened
        };
        self.connection.get_or_init(connect).await
    }

    /// Waits for the reply until the connection has been silent for `patience`.
    async fn send(
        &self,
        connection: &Connection,
        command: &Cmd,
        route: Option<&RoutingInfo>,
        patience: Duration,
    ) -> RedisResult<Value> {
        let mut call = pin!(connection.send(command, route));
        let reply = loop {
            let replies = self.replies.load(Relaxed);
            if let Ok(reply) = timeout(patience, &mut call).await {
                break reply;
            }
            if let Ok(reply) = timeout(CATCH_UP, &mut call).await {
                break reply;
            }
            // Replies come in order, so a server that answers others is busy, and not gone.
            if self.replies.load(Relaxed) == replies || !connection.replies_in_order() {
                break Err(silence(patience));
            }
        };
        if reply.as_ref().is_err_and(|error| connection.is_spoiled_by(error)) {
            self.is_retired.store(true, Relaxed);
        } else {
            self.replies.fetch_add(1, Relaxed);
        }
        reply
    }
}

/// Retires a session that has gone bad. Calls cannot be relied on to notice: the engine may drop
/// each before it times out, and a former master goes on accepting them.
async fn watch(session: Weak<Session>, source: Arc<Source>, patience: Duration) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let Some(session) = session.upgrade() else { return };
        let Some(Ok(connection)) = session.connection.get() else { continue };
        let _ = session.send(connection, &redis::cmd("PING"), None, patience).await;
        if session.is_retired.load(Relaxed) || source.has_moved_from(connection).await {
            return session.is_retired.store(true, Relaxed);
        }
    }
}

fn silence(waited: Duration) -> RedisError {
    let message = format!("Redis did not answer within {waited:?}");
    io::Error::new(io::ErrorKind::TimedOut, message).into()
}
