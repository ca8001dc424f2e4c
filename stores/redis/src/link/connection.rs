//! The kinds of deployment, and an open connection to one.

use std::fmt;
use std::time::Duration;

use idempotency::store::port::async_trait;
use redis::aio::{ConnectionLike, ConnectionManager, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::RoutingInfo;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ErrorKind, RedisError, RedisResult,
    ServerErrorKind, Value,
};

use super::node::Node;
use super::replicas::Replicas;
use crate::error::cluster_node;

pub(crate) enum Source {
    Server(Box<Client>),
    Managed(ConnectionManager),
    Cluster(Box<ClusterClient>),
    Sentinel(Box<dyn Locator>),
}

/// Knows which server is the master at the moment.
#[async_trait]
pub(crate) trait Locator: Send + Sync {
    /// The same, over new connections with this timeout.
    fn with_timeout(&self, timeout: Duration) -> Box<dyn Locator>;

    fn master_name(&self) -> &str;

    /// A client for the current master. The caller is about to connect with it.
    async fn master_client(&self) -> RedisResult<Client>;

    /// Whether a failover has made another server than the one at `address` the master.
    async fn has_moved_from(&self, address: &ConnectionAddr) -> bool;
}

pub(super) enum Connection {
    Server(MultiplexedConnection, Box<ConnectionAddr>, Replicas),
    Managed(ConnectionManager, Replicas),
    Cluster(ClusterConnection<Node>),
}

impl Source {
    pub(super) async fn open(&self, timeout: Duration) -> RedisResult<Connection> {
        match self {
            Self::Server(client) => Connection::to_server(client, timeout).await,
            Self::Managed(manager) => Ok(Connection::Managed(manager.clone(), Replicas::default())),
            Self::Cluster(client) => {
                client.get_async_generic_connection().await.map(Connection::Cluster)
            }
            Self::Sentinel(group) => {
                Connection::to_server(&group.master_client().await?, timeout).await
            }
        }
    }

    /// The host and port of a lone server.
    pub(crate) fn address(&self) -> Option<String> {
        let Self::Server(client) = self else { return None };
        Some(client.get_connection_info().addr().to_string())
    }

    /// Whether the sentinels now name another master. If none answers, the old one stands.
    pub(super) async fn has_moved_from(&self, connection: &Connection) -> bool {
        let (Self::Sentinel(group), Connection::Server(_, address, _)) = (self, connection) else {
            return false;
        };
        group.has_moved_from(address).await
    }
}

impl Connection {
    async fn to_server(client: &Client, timeout: Duration) -> RedisResult<Self> {
        // The link times each call, in place of the driver's half a second.
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(timeout))
            .set_response_timeout(None);
        let connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        let address = Box::new(client.get_connection_info().addr().clone());
        Ok(Self::Server(connection, address, Replicas::default()))
    }

    pub(super) async fn send(
        &self,
        command: &Cmd,
        route: Option<&RoutingInfo>,
    ) -> RedisResult<Value> {
        let reply = match (self, route) {
            (Self::Server(server, _, replicas), _) => {
                replicas.send(&mut server.clone(), command, false).await
            }
            (Self::Managed(manager, replicas), _) => {
                replicas.send(&mut manager.clone(), command, false).await
            }
            (Self::Cluster(cluster), None) => cluster.clone().req_packed_command(command).await,
            (Self::Cluster(cluster), Some(route)) => {
                Box::pin(cluster.clone().route_command(command.clone(), route.clone())).await
            }
        };
        match reply?.extract_error() {
            Err(error) if error.redirect_node().is_some() && !matches!(self, Self::Cluster(_)) => {
                Err(cluster_node())
            }
            reply => reply,
        }
    }

    /// Whether every command goes to one server, whose replies come in order.
    pub(super) fn replies_in_order(&self) -> bool {
        !matches!(self, Self::Cluster(_))
    }

    /// Whether a new connection could do better after this error.
    pub(super) fn is_spoiled_by(&self, error: &RedisError) -> bool {
        match self {
            // The driver mends a broken socket to one node without disturbing the others.
            Self::Cluster(_) => {
                error.is_timeout() || error.kind() == ErrorKind::ClusterConnectionNotFound
            }
            // A managed service moves its host name to the new master, and leaves the old one up.
            Self::Server(..) | Self::Managed(..) => {
                error.is_io_error()
                    || error.is_unrecoverable_error()
                    || error.kind() == ServerErrorKind::ReadOnly.into()
            }
        }
    }
}

/// Shows no credentials, whatever the driver's own `Debug` may do.
impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server(client) => write!(f, "Server({})", client.get_connection_info().addr()),
            Self::Managed(_) => f.write_str("ConnectionManager"),
            Self::Cluster(_) => f.write_str("Cluster"),
            Self::Sentinel(group) => write!(f, "Sentinel({})", group.master_name()),
        }
    }
}
