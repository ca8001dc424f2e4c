use std::error::Error;

use idempotency::Origin;
use idempotency::store::StoreError;
use idempotency_sqlx::{MySqlStore, PostgresStore, SqliteStore, Table};

use crate::support::{Sql, engine, send, server_url, unique};

/// Everything that a program could print of an error.
fn printed(error: &StoreError) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(format!("{error} {error:?}"), |text, cause| format!("{text} {cause} {cause:?}"))
}

async fn refusal(url: &str) -> StoreError {
    match url.starts_with("postgres") {
        true => PostgresStore::connect(url).await.unwrap_err(),
        false => MySqlStore::connect(url).await.unwrap_err(),
    }
}

#[tokio::test]
async fn a_closed_port_or_a_broken_url_is_reported_without_the_password() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    for scheme in ["postgres", "mysql"] {
        let closed = refusal(&format!("{scheme}://user:hunter2@127.0.0.1:{port}/db")).await;
        assert!(closed.is_transient() && !printed(&closed).contains("hunter2"), "{closed}");

        let broken = refusal(&format!("{scheme}://user:hunter2@127.0.0.1:port/db")).await;
        assert!(!broken.is_transient() && !printed(&broken).contains("hunter2"), "{broken}");
    }
}

#[tokio::test]
async fn a_password_that_the_driver_would_log_is_refused() {
    let error = refusal("postgres://user@127.0.0.1:port/db?sslpassword=hunter2").await;
    assert!(error.to_string().contains("`sslpassword`") && !printed(&error).contains("hunter2"));
}

#[tokio::test]
async fn another_databases_url_is_refused_by_its_scheme() {
    let error = SqliteStore::connect("postgres://user:hunter2@127.0.0.1/db").await.unwrap_err();
    assert_eq!(error.to_string(), "the URL must start with `sqlite:`");
}

#[test]
fn a_table_name_can_hold_no_sql() {
    let too_long = "t".repeat(49);
    for name in
        ["", "a.b.c", ".t", "1t", "t\"; DROP TABLE x; --", "t'", "t`", "{now}", "tåble", &too_long]
    {
        assert!(name.parse::<Table>().is_err(), "{name}");
    }
    let table: Table = "Billing._keys2".parse().unwrap();
    assert_eq!((table.schema(), table.name()), (Some("Billing"), "_keys2"));
}

async fn a_wrong_password_is_refused_and_not_shown(server: &str) {
    let mut url: url::Url = server_url(server).parse().unwrap();
    url.set_password(Some("hunter2")).unwrap();
    let error = refusal(url.as_str()).await;
    assert!(!error.is_transient() && !printed(&error).contains("hunter2"), "{error}");
}

mod on_postgres {
    use super::*;

    #[tokio::test]
    #[ignore = "needs PostgreSQL: run tests/run"]
    async fn no_error_or_debug_output_shows_a_password() {
        a_wrong_password_is_refused_and_not_shown("POSTGRES").await;

        let url: url::Url = server_url("POSTGRES").parse().unwrap();
        let store = PostgresStore::connect(url.as_str()).await.unwrap();
        assert!(
            !format!("{store:?} {:?}", engine(store.clone())).contains(url.password().unwrap())
        );
    }
}

mod on_mysql {
    #[tokio::test]
    #[ignore = "needs MySQL: run tests/run"]
    async fn no_error_shows_a_password() {
        super::a_wrong_password_is_refused_and_not_shown("MYSQL").await;
    }
}

mod on_postgres_tls {
    use super::*;

    #[tokio::test]
    #[ignore = "needs PostgreSQL with TLS: run tests/run"]
    async fn the_connection_is_encrypted_and_its_certificate_checked() {
        let url = server_url("POSTGRES_TLS");
        let store = PostgresStore::connect(&url).await.unwrap();
        let encrypted = "SELECT count(*) FROM pg_stat_ssl WHERE ssl AND pid = pg_backend_pid()";
        assert_eq!(store.number(encrypted).await, 1);
        assert_eq!(send(&engine(store), unique("key")).await.unwrap(), Origin::Fresh);

        let (base, _) = url.split_once('?').unwrap();
        let untrusted = refusal(&format!("{base}?sslmode=verify-full")).await;
        assert!(untrusted.to_string().contains("certificate"), "{untrusted}");
    }
}
