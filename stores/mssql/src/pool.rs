//! The pool, which lends only sessions that are outside a transaction and at their defaults.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use deadpool::managed::{self, Metrics, RecycleResult};
use idempotency_relational::pooled::{connect_within, recycle};
use tiberius::Config;
use tiberius::error::Error;
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

pub(crate) const RESET: &str = include_str!("../sql/reset.sql");

/// The driver's client, on a Tokio socket.
pub type Client = tiberius::Client<Compat<TcpStream>>;

/// A pool of connections. Make one with `Pool::builder(Manager::new(config))`.
pub type Pool = managed::Pool<Manager>;

/// Makes the connections of a [`Pool`].
pub struct Manager(Config);

impl Manager {
    /// Connects to the host and port in `config`, within its handshake timeout, and follows a
    /// redirect from Azure SQL.
    pub fn new(config: Config) -> Self {
        Self(config)
    }

    async fn connect(&self) -> tiberius::Result<Connection> {
        let mut client = match log_in(self.0.clone()).await {
            Err(Error::Routing { host, port }) => {
                let mut config = self.0.clone();
                // It may go on with an instance, which the port has already chosen.
                config.host(host.split('\\').next().unwrap_or_default());
                config.port(port);
                log_in(config).await?
            }
            client => client?,
        };
        let database = database_after(&mut client, RESET).await?;
        Ok(Connection { client, database, needs_reset: false })
    }
}

async fn log_in(config: Config) -> tiberius::Result<Client> {
    let socket = TcpStream::connect(config.get_addr()).await?;
    socket.set_nodelay(true)?;
    Client::connect(config, socket.compat_write()).await
}

/// Runs a batch that ends with [`RESET`].
async fn database_after(client: &mut Client, batch: &str) -> tiberius::Result<Option<String>> {
    let Some(row) = client.simple_query(batch).await?.into_row().await? else { return Ok(None) };
    Ok(row.try_get::<&str, _>(0)?.map(str::to_owned))
}

impl managed::Manager for Manager {
    type Type = Connection;
    type Error = Error;

    async fn create(&self) -> tiberius::Result<Connection> {
        // The driver's own timeout starts once the socket is open.
        let limit = self.0.get_handshake_timeout().unwrap_or(Duration::MAX);
        // Inline, the driver's login would swell every future that takes a connection, and nest
        // deeper than the compiler's default limit.
        connect_within(limit, Box::pin(self.connect())).await?
    }

    async fn recycle(&self, connection: &mut Connection, age: &Metrics) -> RecycleResult<Error> {
        let is_clean = !connection.needs_reset;
        let reset = async { Box::pin(connection.reset_with(RESET)).await.unwrap_or(false) };
        recycle(is_clean, age, reset).await
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manager").finish_non_exhaustive()
    }
}

/// A connection from a [`Pool`], which dereferences to its [`Client`].
///
/// Each statement commits by itself. For a transaction use the store's `begin`: one that is left
/// open here keeps its locks until the connection is next lent.
pub struct Connection {
    /// Only a user's statements, which come through `DerefMut`, call for a reset.
    pub(crate) client: Client,
    database: Option<String>,
    needs_reset: bool,
}

impl Connection {
    /// Runs a batch that ends with [`RESET`], and says whether the session is fit to lend.
    pub(crate) async fn reset_with(&mut self, batch: &str) -> tiberius::Result<bool> {
        self.needs_reset = database_after(&mut self.client, batch).await? != self.database;
        Ok(!self.needs_reset)
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for Connection {
    fn deref_mut(&mut self) -> &mut Client {
        self.needs_reset = true;
        &mut self.client
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("database", &self.database).finish_non_exhaustive()
    }
}
