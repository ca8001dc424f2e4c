//! Makes the driver's clients for a URL.

use idempotency::store::StoreError;
use redis::cluster::ClusterClient;
use redis::io::tcp::TcpSettings;
use redis::{
    Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo, RedisResult,
};

use super::{Login, Topology, Url};
use crate::error::classify;
use crate::link::Source;
use crate::sentinel::Group;

impl Url {
    pub(crate) fn source(&self) -> Result<Source, StoreError> {
        if self.tls && cfg!(not(feature = "tls")) {
            return Err(StoreError::permanent(
                "a `rediss` URL needs the feature `tls` of idempotency-redis",
            ));
        }
        let clients = |login, database| -> Result<Vec<Client>, StoreError> {
            self.hosts.iter().map(|host| self.client(host, login, database)).collect()
        };
        // Parsing leaves at least one host.
        let first = || self.client(&self.hosts[0], &self.login, self.database);
        Ok(match self.topology {
            Topology::Server => Source::Server(Box::new(first()?)),
            Topology::Cluster => {
                Source::Cluster(Box::new(self.cluster(&clients(&self.login, self.database)?)?))
            }
            Topology::Sentinel => {
                let sentinels = clients(&self.sentinel_login, 0)?;
                Group::source(sentinels, self.master_name.clone(), &first()?, self.timeout)
            }
        })
    }

    fn client(
        &self,
        host: &(String, u16),
        login: &Login,
        database: u32,
    ) -> Result<Client, StoreError> {
        let info = self.connection_info(host, login, database).map_err(classify)?;
        #[cfg(feature = "tls")]
        if let Some(certificates) = self.prepare_tls()? {
            return Client::build_with_tls(info, certificates).map_err(StoreError::permanent);
        }
        Client::open(info).map_err(classify)
    }

    fn connection_info(
        &self,
        host: &(String, u16),
        login: &Login,
        database: u32,
    ) -> RedisResult<ConnectionInfo> {
        let (host, port) = host.clone();
        let address = if self.tls {
            ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None }
        } else {
            ConnectionAddr::Tcp(host, port)
        };
        let mut settings = RedisConnectionInfo::default().set_db(database.into());
        if let Some(username) = &login.username {
            settings = settings.set_username(username);
        }
        if let Some(password) = &login.password {
            settings = settings.set_password(password);
        }
        Ok(address.into_connection_info()?.set_redis_settings(settings).set_tcp_settings(tcp()))
    }

    fn cluster(&self, seeds: &[Client]) -> Result<ClusterClient, StoreError> {
        // Enough to follow redirections. The driver's default waits for minutes, and waiting is the
        // engine's job.
        let builder =
            ClusterClient::builder(seeds.iter().map(|seed| seed.get_connection_info().clone()))
                .retries(8)
                .min_retry_wait(10)
                .max_retry_wait(100)
                .connection_timeout(self.timeout / 2)
                .tcp_settings(tcp());
        #[cfg(feature = "tls")]
        let builder = match self.prepare_tls()? {
            Some(certificates) => builder.certs(certificates),
            None => builder,
        };
        builder.build().map_err(classify)
    }
}

/// Without this, a command waits in the kernel until the one before it is acknowledged.
fn tcp() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}
