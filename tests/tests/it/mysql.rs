//! What is particular to MySQL and MariaDB.

use idempotency::Origin::Fresh;
use idempotency_sqlx::Isolation;
use idempotency_tests::Db;
use sqlx::MySql;

use crate::support::{Error, Place, code, query};

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        on_server!(on_mysql, MySql, "MYSQL", "needs MySQL: run tests/run", $($test),*);
        on_server!(on_mariadb, MySql, "MARIADB", "needs MariaDB: run tests/run", $($test),*);
    };
}

on_both!(the_session_is_as_it_was_afterwards, ddl_commits_the_writes_before_it_without_the_record);

async fn the_session_is_as_it_was_afterwards(place: &Place<MySql>) {
    let app = place.app_on(&place.url, 1, |builder| builder);
    let session = "SELECT CONNECTION_ID() UNION ALL SELECT @@wait_timeout UNION ALL \
                   SELECT @@autocommit";
    query(app.store.pool(), "SET wait_timeout = 777").await;
    let before = query(app.store.pool(), session).await;

    for (key, result) in [("commits", Ok(1)), ("rolls back", Err(Error::Failed))] {
        let is_ok = result.is_ok();
        let reply = app.run(key, async |cx| {
            let mut tx = app.store.transaction_at(&cx, Isolation::ReadCommitted).await?;
            assert_eq!(MySql::run(&mut tx, session.to_owned()).await?, [before[0], 900, 0]);
            result
        });
        assert_eq!(reply.await.is_ok(), is_ok);
        assert_eq!(query(app.store.pool(), session).await, before);
    }

    // The next transaction is REPEATABLE READ again.
    let (mut tx, count) = (app.begin().await, format!("SELECT COUNT(*) FROM {}", app.paid));
    MySql::run(&mut tx, count.clone()).await.unwrap();
    place.app().send("other", 1).await.unwrap();
    assert_eq!(MySql::run(&mut tx, count).await.unwrap(), [0]);
}

async fn ddl_commits_the_writes_before_it_without_the_record(place: &Place<MySql>) {
    let app = place.app();
    let reply = app.run("k", async |cx| {
        app.write(&cx, 1).await?;
        let ddl = format!("ALTER TABLE {} COMMENT 'changed'", app.paid);
        MySql::run(&mut *app.store.transaction(&cx).await?, ddl).await?;
        app.write(&cx, 2).await
    });
    assert_eq!(code(reply.await), "store");
    assert_eq!(app.send("k", 3).await.unwrap(), (3, Fresh));
    assert_eq!(app.paid().await, [1, 3]);
}
