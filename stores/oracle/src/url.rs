//! The driver's settings for a URL.

use idempotency::store::StoreError;
use idempotency_relational::pooled::ServerUrl;
use oracle::Connector;

use crate::pool::{CONNECT_TIMEOUT, Manager};

pub(crate) fn manager(url: &mut ServerUrl) -> Result<Manager, StoreError> {
    // Anything else would be read as the syntax of a connect string.
    let is_name = |name: &str, extra: &str| {
        name.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
    };
    if !is_name(&url.host, "._-[:]") || !is_name(&url.name, "._-$") {
        return Err(StoreError::permanent(
            "the URL's host and service may hold only ASCII letters, digits, `.`, `_` and `-`",
        ));
    }
    let limit = url.seconds("connect_timeout")?.unwrap_or(CONNECT_TIMEOUT);
    let is_tls = url.flag("tls")?;
    let wallet = match url.text("wallet_location") {
        None => String::new(),
        Some(path) if is_tls && !path.contains('"') => format!("&wallet_location=\"{path}\""),
        Some(_) => {
            return Err(StoreError::permanent(
                "the URL's parameter `wallet_location` needs `tls=true`, and a path with no `\"`",
            ));
        }
    };

    // The client's own timeout is what frees the thread, and its keep-alive, in minutes, is what
    // ends a call to a machine that has vanished.
    let ServerUrl { user, password, host, name, .. } = &*url;
    let (protocol, port) = (if is_tls { "tcps" } else { "tcp" }, url.port.unwrap_or(1521));
    let address = format!(
        "{protocol}://{host}:{port}/{name}?connect_timeout={}&expire_time=1{wallet}",
        limit.as_secs()
    );
    Ok(Manager::new(Connector::new(user, password, address)).connect_timeout(limit))
}
