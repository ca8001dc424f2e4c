//! The store, and the ways to make one.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use idempotency::store::StoreError;
use idempotency::store::port::StartUp;
use redis::aio::ConnectionManager;
use redis::cluster::ClusterClient;
use redis::{Client, InfoDict, cmd};

use crate::error::{classify, cluster_node, is_refusal};
use crate::keys::Keys;
use crate::link::{DEFAULT_TIMEOUT, Link, Source};
use crate::sentinel::Group;
use crate::url::Url;

const DEFAULT_PREFIX: &str = "idempotency:";

/// Keeps records in Redis 7.0 or later, or in Valkey.
///
/// Clones share one multiplexed connection, which is replaced when it breaks, falls silent or
/// leads to a former master. There is nothing to migrate. The server deletes expired records by
/// itself, and a purge deletes their steps and jobs and reports those that were unresolved.
///
/// The [start-up check](idempotency::Store::check) runs in [`connect`](Self::connect), or before the
/// first record of a store built by hand. It refuses a server that could lose records, unless you
/// [`accept`](Self::accept) the finding. A master with replicas has each write confirmed by them.
///
/// A [listing](idempotency::Store::list) can show a record more than once, and fails while a
/// cluster is moving a slot.
#[derive(Clone)]
pub struct RedisStore {
    pub(crate) link: Arc<Link>,
    pub(crate) keys: Keys,
    pub(crate) shared: Arc<Learned>,
}

/// What a store and its clones have learned.
#[derive(Default)]
pub(crate) struct Learned {
    pub(crate) start_up: StartUp,
    /// Whether a claim with a short retention has been made, so that an ending may have a copy to delete.
    pub(crate) leaves_copies: AtomicBool,
}

impl RedisStore {
    /// Connects to a server, a cluster or a Sentinel group.
    ///
    /// ```text
    /// redis://[user][:password]@host[:port][/database]
    /// redis+cluster://[user][:password]@host[:port],host[:port],..
    /// redis+sentinel://[user][:password]@host[:port],host[:port],../master[/database]
    /// ```
    ///
    /// With `rediss` in place of `redis`, every connection uses TLS, which needs the feature `tls`.
    ///
    /// | Parameter | Meaning |
    /// |---|---|
    /// | `accept` | Names with commas between them. See [`accept`](Self::accept) |
    /// | `prefix` | See [`with_prefix`](Self::with_prefix) |
    /// | `timeout_ms` | See [`with_timeout`](Self::with_timeout) |
    /// | `sentinel_username`, `sentinel_password` | For the sentinels; the URL's own are for the master |
    /// | `ca_file` | The authorities to trust in place of the platform's, as PEM |
    /// | `cert_file`, `key_file` | A client certificate and its key, as PEM |
    ///
    /// # Errors
    ///
    /// If the URL is not of these forms, or the server cannot be reached, refuses the password, is
    /// too old or fails the start-up check. No error quotes the URL.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let store = Self::open(url).await?;
        store.pass_check().await?;
        Ok(store)
    }

    /// Like [`connect`](Self::connect), but it puts off the start-up check until the first record is
    /// made. So an operator can read and settle the records of a server that the check refuses.
    pub async fn open(url: &str) -> Result<Self, StoreError> {
        let url = Url::parse(url)?;
        let store = Self::on(url.source()?, url.timeout)
            .with_prefix(url.prefix.as_deref().unwrap_or(DEFAULT_PREFIX))
            .accept(&url.accepted);
        store.probe(&url).await?;
        Ok(store)
    }

    /// A store on the server that `client` names. It connects at its first call.
    pub fn new(client: Client) -> Self {
        Self::on(Source::Server(Box::new(client)), DEFAULT_TIMEOUT)
    }

    /// A store that shares the application's connection, such as one with rotating credentials.
    ///
    /// The manager's own timeout applies too, and it alone decides when to reconnect.
    pub fn from_manager(manager: ConnectionManager) -> Self {
        Self::on(Source::Managed(manager), DEFAULT_TIMEOUT)
    }

    /// A store on a cluster. It connects at its first call.
    pub fn from_cluster(client: ClusterClient) -> Self {
        Self::on(Source::Cluster(Box::new(client)), DEFAULT_TIMEOUT)
    }

    /// A store on whichever server `sentinels` say is the master called `name`. It connects at its
    /// first call.
    ///
    /// `master` gives the credentials, database and TLS settings. Its host and port are not used.
    pub fn from_sentinels(
        sentinels: impl IntoIterator<Item = Client>,
        name: impl Into<String>,
        master: &Client,
    ) -> Self {
        Self::on(Group::source(sentinels, name.into(), master, DEFAULT_TIMEOUT), DEFAULT_TIMEOUT)
    }

    /// Lets the start-up check pass despite findings with these names, such as `persistence`.
    #[must_use]
    pub fn accept(self, checks: impl IntoIterator<Item: Into<String>>) -> Self {
        self.shared.start_up.accept(checks);
        self
    }

    /// Starts every Redis key with `prefix` in place of `idempotency:`.
    ///
    /// Stores with different prefixes share no records, so changing it forgets them all. In a
    /// cluster, a prefix with a `{hash tag}` puts every record on one master.
    #[must_use]
    pub fn with_prefix(self, prefix: impl AsRef<str>) -> Self {
        Self { keys: Keys { prefix: prefix.as_ref().into() }, ..self }
    }

    /// How long a connection may be silent, with a command waiting, before it is given up for a new one.
    /// The default is 2 seconds.
    ///
    /// Keep it under the engine's store timeout, so that there is time to resend.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { link: Arc::new(self.link.with_timeout(timeout)), ..self }
    }

    fn on(source: Source, timeout: Duration) -> Self {
        let keys = Keys { prefix: DEFAULT_PREFIX.into() };
        Self { link: Arc::new(Link::new(source, timeout)), keys, shared: Arc::default() }
    }

    /// Turns what would fail some requests later into an error now.
    async fn probe(&self, url: &Url) -> Result<(), StoreError> {
        self.require_version_7().await?;
        if url.is_cluster() {
            return Ok(());
        }
        // A lone node would serve its own slots and redirect the rest.
        match self.link.query::<InfoDict>(cmd("INFO").arg("cluster")).await {
            Ok(info) if info.get("cluster_enabled") == Some(1) => Err(classify(cluster_node())),
            Err(error) if !is_refusal(&error) => Err(classify(error)),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore")
            .field("source", self.link.source())
            .field("prefix", &self.keys.prefix)
            .finish()
    }
}
