//! Asks sentinels where the master is.
//!
//! The driver's `SentinelClient` believes the first sentinel in its list, however stale, and opens
//! connections to the master at each question, which is too dear to ask every second.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use redis::{Client, ConnectionAddr, ConnectionInfo, ErrorKind, RedisError, RedisResult, cmd};

use super::{Link, Source};

pub(crate) struct Group {
    sentinels: Vec<Link>,
    name: String,
    /// How to connect to the master, but for its host and port.
    template: ConnectionInfo,
    /// That of the view which the last connection was opened on.
    epoch: AtomicU64,
}

/// One sentinel's view. Every failover raises the epoch.
struct View {
    epoch: u64,
    host: String,
    port: u16,
}

impl Group {
    pub(crate) fn new(
        sentinels: impl IntoIterator<Item = Client>,
        name: String,
        template: &Client,
        timeout: Duration,
    ) -> Self {
        let link = |client| Link::new(Source::Server(client), timeout);
        let sentinels = sentinels.into_iter().map(link).collect();
        let template = template.get_connection_info().clone();
        Self { sentinels, name, template, epoch: AtomicU64::new(0) }
    }

    pub(super) fn with_timeout(&self, timeout: Duration) -> Self {
        Self {
            sentinels: self.sentinels.iter().map(|link| link.with_timeout(timeout)).collect(),
            name: self.name.clone(),
            template: self.template.clone(),
            epoch: AtomicU64::new(0),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// The master to connect to.
    pub(super) async fn master(&self) -> RedisResult<Client> {
        let view = self.newest_view().await?;
        self.epoch.store(view.epoch, Relaxed);
        Client::open(self.template.clone().set_addr(self.address_in(view)))
    }

    /// Whether the sentinels now name another master than the one at `address`. Those that have
    /// yet to hear of the last failover do not count, or they would lead back to a deposed master.
    pub(super) async fn has_moved_from(&self, address: &ConnectionAddr) -> bool {
        self.newest_view().await.is_ok_and(|view| {
            view.epoch >= self.epoch.load(Relaxed) && self.address_in(view) != *address
        })
    }

    /// The newest view among a majority of the sentinels, or among all that answer.
    async fn newest_view(&self) -> RedisResult<View> {
        let mut replies: FuturesUnordered<_> =
            self.sentinels.iter().map(|sentinel| self.view(sentinel)).collect();
        let mut views = Vec::new();
        let mut failure = RedisError::from((ErrorKind::EmptySentinelList, "no sentinel was given"));
        while views.len() <= self.sentinels.len() / 2
            && let Some(reply) = replies.next().await
        {
            match reply {
                Ok(view) => views.push(view),
                Err(error) => failure = error,
            }
        }
        views.into_iter().max_by_key(|view| view.epoch).ok_or(failure)
    }

    fn address_in(&self, View { host, port, .. }: View) -> ConnectionAddr {
        match self.template.addr().clone() {
            ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params }
            }
            _ => ConnectionAddr::Tcp(host, port),
        }
    }

    async fn view(&self, sentinel: &Link) -> RedisResult<View> {
        let ask = |question| cmd("SENTINEL").arg(question).arg(&self.name).take();
        // In this order, a failover in between cannot lend an old address a new epoch. The address
        // in the first reply lags until every replica has been moved.
        let facts: HashMap<String, String> = sentinel.query(&ask("MASTER")).await?;
        let (host, port) = sentinel.query(&ask("GET-MASTER-ADDR-BY-NAME")).await?;
        let epoch = facts.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0);
        Ok(View { epoch, host, port })
    }
}
