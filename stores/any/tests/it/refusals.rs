//! URLs that are wrong, and ports where no database answers.

use std::net::TcpListener;
use std::time::Duration;

use deadpool::managed::Pool;
use idempotency::store::StoreError;
use idempotency::{Idempotency, IdempotencyError};
use idempotency_mssql::tiberius::{AuthMethod, Config};
use idempotency_oracle::oracle::Connector;
use idempotency_relational::pooled::{Backend, PooledStore};
use idempotency_stores::connect;
use tokio::time::timeout;

use crate::support::{assert_hides_password, operation};

/// Far more than the timeouts that these tests set, and less than those that they replace.
const PATIENCE: Duration = Duration::from_secs(12);

/// A port that accepts connections and says nothing, for as long as the listener lives.
fn silent_port() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn closed_port() -> u16 {
    silent_port().1
}

async fn refusal(url: &str) -> StoreError {
    let error = timeout(PATIENCE, connect(url)).await.expect("an answer in time").unwrap_err();
    assert_hides_password(&error);
    error
}

async fn is_refused(url: &str, hint: &str) {
    let error = refusal(url).await;
    assert!(!error.is_transient() && error.to_string().contains(hint), "{url}: {error}");
}

#[tokio::test]
async fn an_unknown_scheme_lists_the_known_ones_and_quotes_nothing() {
    for url in ["", "keys.db", "mongodb://user:hunter2@127.0.0.1", "hunter2:hunter2@127.0.0.1/db"] {
        is_refused(url, "start it with one of memory: sqlite: postgres:").await;
    }
}

#[tokio::test]
async fn no_scheme_shows_the_password_of_a_broken_url() {
    let redis = ["", "+cluster", "+sentinel"].map(|form| format!("redis{form} rediss{form}"));
    let sql = "postgres postgresql mysql mariadb mssql sqlserver oracle";
    for scheme in format!("{sql} {}", redis.join(" ")).split(' ') {
        let error = refusal(&format!("{scheme}://user:hunter2@127.0.0.1:port/0")).await;
        assert!(!error.is_transient() && !error.to_string().contains("unknown scheme"), "{error}");
    }
}

#[tokio::test]
async fn a_url_that_lacks_a_part_or_was_cut_by_its_password_shows_the_form() {
    let host = format!("127.0.0.1:{}", closed_port());
    for scheme in ["mssql", "oracle"] {
        for rest in [
            format!("user:hunter2@{host}"),
            format!(":hunter2@{host}/db"),
            format!("user:hunter2%ff@{host}/db"),
            format!("user:a/hunter2@{host}/db"),
            format!("user:a@{host}/hunter2@{host}/db"),
            format!("user:a@{host}/hunter2#b@{host}/db"),
            format!("user:a@{host}/hunter2?b@{host}/db"),
        ] {
            is_refused(&format!("{scheme}://{rest}"), &format!("`{scheme}://user:password@")).await;
        }
    }
}

#[tokio::test]
async fn a_parameter_that_would_be_misread_is_refused_with_the_fix() {
    for (scheme, rest, hint) in [
        ("mssql", "db?encrpyt=hunter2", "`command_timeout`, `encrypt`"),
        ("mssql", "db?encrypt=true&encrypt=false", "repeated"),
        ("mssql", "db?encrypt=hunter2", "true or strict or false"),
        ("mssql", "db?connect_timeout=0", "from 1"),
        ("mssql", "db?trust_server_certificate=true&ca_file=ca.pem", "keep one"),
        ("mssql", "db?table=a];DROP", "ASCII letters"),
        ("oracle", "db?password=hunter2", "`tls`, `wallet_location`"),
        ("oracle", "db?tls=1", "true or false"),
        ("oracle", "db?wallet_location=wallet", "needs `tls=true`"),
        ("oracle", "db?tls=true&wallet_location=%22%26retry_count=9", "a path with no"),
        ("oracle", "db%3Fretry_count=9", "host and service"),
    ] {
        is_refused(&format!("{scheme}://user:hunter2@127.0.0.1:{}/{rest}", closed_port()), hint)
            .await;
    }
}

/// The errors of `connect` on a closed port and on a silent one.
async fn connect_to_nothing(scheme: &str) -> [StoreError; 2] {
    let url = |port| format!("{scheme}://user:hunter2@127.0.0.1:{port}/db?connect_timeout=1");
    let (_listener, silent) = silent_port();
    [refusal(&url(closed_port())).await, refusal(&url(silent)).await]
}

async fn a_send_to_nothing_runs_nothing<B: Backend>(manager: impl Fn(u16) -> B) {
    let (_listener, silent) = silent_port();
    for port in [closed_port(), silent] {
        let store = PooledStore::<B>::new(Pool::builder(manager(port)).build().unwrap());
        let engine = Idempotency::builder(store.clone()).store_timeout(Duration::from_millis(200));
        let engine = engine.build().unwrap();
        let send = engine.run(operation("key"), async |_| panic!("the handler ran"));
        let error = timeout(PATIENCE, send).await.expect("an answer in time").unwrap_err();

        assert!(matches!(error, IdempotencyError::Store { .. }), "{error}");
        assert_hides_password(&error);
        assert_eq!(store.pool().status().size, 0);
    }
}

#[tokio::test]
async fn sql_server_on_a_closed_or_silent_port_is_a_transient_error_in_time() {
    let [closed, silent] = connect_to_nothing("mssql").await;
    assert!(closed.is_transient(), "{closed}");
    assert!(silent.is_transient() && silent.to_string().contains("1s"), "{silent}");

    a_send_to_nothing_runs_nothing(|port| {
        let mut config = Config::new();
        config.host("127.0.0.1");
        config.port(port);
        config.authentication(AuthMethod::sql_server("user", "hunter2"));
        let manager = idempotency_mssql::Manager::new(config);
        assert_eq!(format!("{manager:?}"), "Manager { .. }");
        manager
    })
    .await;
}

/// Only with Oracle's client library does this reach the ports. `on_oracle` insists on that.
#[tokio::test]
async fn oracle_out_of_reach_or_without_its_client_library_is_a_store_error_in_time() {
    for error in connect_to_nothing("oracle").await {
        assert!(error.is_transient() || error.to_string().contains("DPI-1047"), "{error}");
    }
    a_send_to_nothing_runs_nothing(|port| {
        let connector = Connector::new("user", "hunter2", format!("127.0.0.1:{port}/db"));
        let manager = idempotency_oracle::Manager::new(connector);
        assert_eq!(format!("{manager:?}"), "Manager { .. }");
        manager
    })
    .await;
}

mod on_oracle {
    #[tokio::test]
    #[ignore = "needs Oracle's client library: see tests/run"]
    async fn a_closed_or_silent_port_is_a_transient_error_in_time() {
        for error in super::connect_to_nothing("oracle").await {
            assert!(error.is_transient(), "{error}");
        }
    }
}
