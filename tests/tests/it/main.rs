//! Tests that need several of the crates at once: shared transactions, and the fault harness.

/// Makes a test of each named function, on SQLite and on each server. It takes a `Place`.
macro_rules! on_every_database {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                crate::support::Place::<sqlx::Sqlite>::file().run(super::$test).await;
            })*
        }
        on_every_server!($($test),*);
    };
}

macro_rules! on_every_server {
    ($($test:ident),* $(,)?) => {
        on_server!(on_postgres, Postgres, "POSTGRES", "needs PostgreSQL: run tests/run", $($test),*);
        on_server!(on_mysql, MySql, "MYSQL", "needs MySQL: run tests/run", $($test),*);
        on_server!(on_mariadb, MySql, "MARIADB", "needs MariaDB: run tests/run", $($test),*);
    };
}

macro_rules! on_server {
    ($module:ident, $db:ident, $name:literal, $needs:literal, $($test:ident),*) => {
        mod $module {
            $(#[tokio::test]
            #[ignore = $needs]
            async fn $test() {
                crate::support::Place::<sqlx::$db>::server($name).run(super::$test).await;
            })*
        }
    };
}

mod by_hand;
mod caller;
mod cancel;
mod crash_test;
mod doubt;
mod dropped;
mod durable;
mod enqueue;
mod enqueue_in;
mod entities;
mod faults;
mod handler;
mod http_transaction;
mod layers;
mod leases;
mod lost_commit;
mod mediator;
mod migrations;
mod mysql;
mod nested;
mod one_commit;
mod overload;
mod parked;
mod postgres;
mod relay;
mod savepoints;
mod set_up;
mod sqlite;
mod support;
mod swallowed;
