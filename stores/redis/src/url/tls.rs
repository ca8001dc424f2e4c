//! The certificates that a URL names.

use idempotency::store::StoreError;
use redis::{ClientTlsConfig, TlsCertificates};

use super::Url;

impl Url {
    /// Readies rustls and reads the certificates, if the URL asks for TLS.
    pub(super) fn prepare_tls(&self) -> Result<Option<TlsCertificates>, StoreError> {
        if !self.tls {
            return Ok(None);
        }
        // The driver uses the process's provider, and panics if two are compiled in and none was
        // chosen. One that the application has chosen stays.
        #[allow(
            deprecated,
            reason = "it lacks only post-quantum key exchange, and sqlx uses it too"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();

        let client = (
            read("cert_file", self.cert_file.as_deref())?,
            read("key_file", self.key_file.as_deref())?,
        );
        let client_tls = match client {
            (Some(client_cert), Some(client_key)) => {
                Some(ClientTlsConfig { client_cert, client_key })
            }
            (None, None) => None,
            _ => return Err(StoreError::permanent("cert_file and key_file go together")),
        };
        Ok(Some(TlsCertificates {
            client_tls,
            root_cert: read("ca_file", self.ca_file.as_deref())?,
        }))
    }
}

fn read(parameter: &str, path: Option<&str>) -> Result<Option<Vec<u8>>, StoreError> {
    path.map(std::fs::read).transpose().map_err(|error| {
        StoreError::permanent(format!("cannot read the Redis URL's {parameter}: {error}"))
    })
}
