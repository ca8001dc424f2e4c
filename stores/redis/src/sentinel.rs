//! Asks the sentinels for the address of the current master.
//!
//! Sentinels can disagree for a while after a failover. Each reports an *epoch* with its answer, a
//! number that every failover raises, so the answer with the highest epoch is the most recent.
//!
//! The driver's `SentinelClient` is not used. It trusts the first sentinel that answers, even one
//! that has missed a failover, and it opens a new connection to the master for every lookup, while
//! the link looks the master up once a second.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use idempotency::store::port::async_trait;
use redis::{Client, ConnectionAddr, ConnectionInfo, ErrorKind, RedisError, RedisResult, cmd};

use crate::link::{Link, Locator, Source};

/// The sentinels that monitor one master.
pub(crate) struct Group {
    sentinels: Vec<Link>,
    master_name: String,
    /// The master's login, database and TLS settings. The host and port in it are ignored.
    master_settings: ConnectionInfo,
    /// The epoch of the answer that the current connection to the master is based on.
    connected_epoch: AtomicU64,
}

/// Where one sentinel says that the master is.
struct MasterLocation {
    epoch: u64,
    host: String,
    port: u16,
}

impl Group {
    /// The source of connections to whichever server the `sentinels` name.
    pub(crate) fn source(
        sentinels: impl IntoIterator<Item = Client>,
        master_name: String,
        master: &Client,
        timeout: Duration,
    ) -> Source {
        let link = |client| Link::new(Source::Server(Box::new(client)), timeout);
        Source::Sentinel(Box::new(Self {
            sentinels: sentinels.into_iter().map(link).collect(),
            master_name,
            master_settings: master.get_connection_info().clone(),
            connected_epoch: AtomicU64::new(0),
        }))
    }

    /// Asks all sentinels at once, and returns the answer with the highest epoch.
    ///
    /// It stops waiting once a majority has answered, so a dead sentinel causes no delay. If fewer
    /// answer, it makes do with those. It fails only if none does.
    async fn locate_master(&self) -> RedisResult<MasterLocation> {
        let mut replies: FuturesUnordered<_> =
            self.sentinels.iter().map(|sentinel| self.ask(sentinel)).collect();
        let majority = self.sentinels.len() / 2 + 1;
        let mut locations = Vec::new();
        let mut last_error =
            RedisError::from((ErrorKind::EmptySentinelList, "no sentinel was given"));
        while locations.len() < majority
            && let Some(reply) = replies.next().await
        {
            match reply {
                Ok(location) => locations.push(location),
                Err(error) => last_error = error,
            }
        }
        locations.into_iter().max_by_key(|location| location.epoch).ok_or(last_error)
    }

    /// Asks one sentinel, which takes two commands.
    ///
    /// `SENTINEL MASTER` gives the epoch. It gives an address too, but during a failover that is
    /// still the old master's until every replica has been reconfigured. The epoch is read first:
    /// the other way round, a failover between the two would pair the old address with the new epoch.
    async fn ask(&self, sentinel: &Link) -> RedisResult<MasterLocation> {
        let command = |name| cmd("SENTINEL").arg(name).arg(&self.master_name).take();
        let status: HashMap<String, String> = sentinel.query(&command("MASTER")).await?;
        let (host, port) = sentinel.query(&command("GET-MASTER-ADDR-BY-NAME")).await?;
        let epoch = status.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0);
        Ok(MasterLocation { epoch, host, port })
    }

    /// The location as an address for the driver, with the master's TLS settings if it has any.
    fn address_of(&self, MasterLocation { host, port, .. }: MasterLocation) -> ConnectionAddr {
        match self.master_settings.addr().clone() {
            ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params }
            }
            _ => ConnectionAddr::Tcp(host, port),
        }
    }
}

#[async_trait]
impl Locator for Group {
    fn with_timeout(&self, timeout: Duration) -> Box<dyn Locator> {
        Box::new(Self {
            sentinels: self.sentinels.iter().map(|link| link.with_timeout(timeout)).collect(),
            master_name: self.master_name.clone(),
            master_settings: self.master_settings.clone(),
            connected_epoch: AtomicU64::new(0),
        })
    }

    fn master_name(&self) -> &str {
        &self.master_name
    }

    async fn master_client(&self) -> RedisResult<Client> {
        let location = self.locate_master().await?;
        self.connected_epoch.store(location.epoch, Relaxed);
        Client::open(self.master_settings.clone().set_addr(self.address_of(location)))
    }

    /// An answer with a lower epoch than the connection's is ignored. It comes from a sentinel that
    /// missed the last failover, and following it would lead back to the old master.
    async fn has_moved_from(&self, address: &ConnectionAddr) -> bool {
        self.locate_master().await.is_ok_and(|location| {
            location.epoch >= self.connected_epoch.load(Relaxed)
                && self.address_of(location) != *address
        })
    }
}
