//! Asks sentinels where the master is.
//!
//! The driver's `SentinelClient` believes the first sentinel in its list, however stale, and opens
//! connections to the master at each question, which is too dear to ask every second.

use std::collections::HashMap;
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
        Self { sentinels, name, template: template.get_connection_info().clone() }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// The master in the newest view among a majority of the sentinels, or among all that answer.
    pub(super) async fn master(&self) -> RedisResult<Client> {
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
        let View { host, port, .. } =
            views.into_iter().max_by_key(|view| view.epoch).ok_or(failure)?;
        let address = match self.template.addr().clone() {
            ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params }
            }
            _ => ConnectionAddr::Tcp(host, port),
        };
        Client::open(self.template.clone().set_addr(address))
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
