//! Instances of an application that all start at the same moment.

use std::process::Stdio;

use idempotency_sqlx::SqlxStore;
use idempotency_tests::Db;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use url::Url;

use crate::support::{Place, query};

on_every_database!(sixteen_processes_migrate_an_empty_database_at_once);

async fn sixteen_processes_migrate_an_empty_database_at_once<DB: Db>(place: &Place<DB>) {
    let app = place.app();
    if app.is("sqlite") {
        return race::<DB>(&format!("{}.new", place.url)).await;
    }
    let mut url = Url::parse(&place.url).unwrap();
    url.set_path(&place.name);
    query(app.store.pool(), format!("CREATE DATABASE {}", place.name)).await;
    race::<DB>(url.as_str()).await;
    let force = if app.is("postgres") { "WITH (FORCE)" } else { "" };
    query(app.store.pool(), format!("DROP DATABASE {} {force}", place.name)).await;
}

async fn race<DB: Db>(url: &str) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_migrate"));
    command.arg(url).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut processes = [(); 16].map(|()| command.kill_on_drop(true).spawn().unwrap());
    for process in &mut processes {
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        assert_eq!(lines.next_line().await.unwrap().unwrap(), "ready");
    }
    for process in &mut processes {
        process.stdin = None;
    }
    for process in processes {
        let output = process.wait_with_output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    let store = SqlxStore::<DB>::open(url).await.unwrap();
    let versions = "SELECT COUNT(*) FROM idempotency_records_migrations";
    assert_eq!(query(store.pool(), versions).await, [1]);
}
