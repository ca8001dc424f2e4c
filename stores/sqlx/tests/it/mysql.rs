use futures_util::future::try_join_all;
use idempotency::store::Severity::{Danger, Warning};
use idempotency::store::port::{Answer, Claim, Grant};
use idempotency::store::{Fenced, ResultKind, Store, StoredResult};
use idempotency::{Claimed, Origin};
use idempotency_sqlx::{Isolation, MySqlStore};
use sqlx::Executor;
use sqlx::mysql::MySqlPoolOptions;

use crate::draining::{enqueue, take};
use crate::support::*;

async fn with_session(url: &str, setting: &'static str) -> MySqlStore {
    let pool = MySqlPoolOptions::new().after_connect(move |connection, _| {
        Box::pin(async move { connection.execute(setting).await.map(drop) })
    });
    MySqlStore::new(pool.connect(url).await.unwrap())
}

async fn the_sessions_time_zone_and_character_set_do_not_matter(server: &str) {
    let url = empty_database(server).await;
    let west = with_session(&url, "SET time_zone = '-11:00', NAMES latin1, sql_mode = ''").await;
    let east = with_session(&url, "SET time_zone = '+12:00'").await;
    west.migrate().await.unwrap();
    let first = claim("clé-💳");

    assert!(matches!(west.claim(&first).await.unwrap(), Answer::Acquired(_)));

    let Answer::InProgress(left) = east.claim(&claim("clé-💳")).await.unwrap() else {
        panic!("it was taken over")
    };
    assert!(left <= HOUR && left > HOUR / 2, "{left:?}");
    assert_eq!(east.get(first.key.id()).await.unwrap().unwrap().key, first.key);
}

async fn either_scheme_works_with_no_right_to_run_ddl(server: &str) {
    let mut url: url::Url = empty_database(server).await.parse().unwrap();
    let (owner, user) = (MySqlStore::connect(url.as_str()).await.unwrap(), unique("service"));
    owner.sql(crate::additions::DROP_ADDITIONS).await;
    owner
        .sql(&format!(
            "CREATE USER {user} IDENTIFIED BY 'service';
             GRANT SELECT, INSERT, UPDATE, DELETE ON idempotency_records TO {user};
             GRANT SELECT ON idempotency_records_migrations TO {user}"
        ))
        .await;
    url.set_username(&user).and(url.set_password(Some("service"))).unwrap();

    for (scheme, origin) in [("mysql", Origin::Fresh), ("mariadb", Origin::Replayed)] {
        url.set_scheme(scheme).unwrap();
        let store = MySqlStore::connect(url.as_str()).await.unwrap();
        assert!(store.steps().is_err());
        assert_eq!(send(&engine(store), "key").await.unwrap(), origin);
    }
    MySqlStore::open_migrated(url.as_str()).await.unwrap_err();
}

async fn a_pool_that_commits_nothing_loses_no_record(server: &str) {
    let url = empty_database(server).await;
    let observer = MySqlStore::connect(&url).await.unwrap();
    let manual = with_session(&url, "SET autocommit = 0").await;
    let forgetful =
        MySqlStore::new(MySqlPoolOptions::new().max_connections(1).connect(&url).await.unwrap());
    // What a `begin` leaves behind when it is dropped halfway.
    forgetful.sql("START TRANSACTION").await;

    for (n, store) in [manual, forgetful].into_iter().enumerate() {
        let engine = engine(store.clone());
        send(&engine, n).await.unwrap();
        let in_transaction = engine.run(operation(n + 10), async |cx| {
            store.transaction_at(&cx, Isolation::Serializable).await.map(|_| 7)
        });
        in_transaction.await.unwrap();
    }

    assert_eq!(
        observer.number("SELECT count(*) FROM idempotency_records WHERE state = 4").await,
        4
    );
}

async fn a_result_that_is_not_committed_is_never_replayed(server: &str) {
    let url = empty_database(server).await;
    let original = MySqlStore::connect(&url).await.unwrap();
    let dirty = "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SET innodb_lock_wait_timeout = 1";
    let duplicate = with_session(&url, dirty).await;
    let mut tx = original.pool().begin().await.unwrap();
    let claimed = original.claim_in(&mut tx, &engine(original.clone()), operation("key")).await;
    let Claimed::Acquired(lease) = claimed.unwrap() else { panic!("the key is new") };
    let _uncommitted = original.complete_in(tx, lease, &7).await.unwrap();

    let engine = engine(duplicate.clone());
    assert_eq!(send(&engine, "key").await.unwrap_err().code(), "in_progress");
    let mut tx = duplicate.pool().begin().await.unwrap();
    duplicate.claim_in(&mut tx, &engine, operation("key")).await.unwrap_err();
}

async fn the_server_gives_up_waiting_for_a_row_so_that_a_late_write_cannot_commit(server: &str) {
    let (store, claim): (MySqlStore, _) = (empty_store(server).await, claim("key"));
    store.claim(&claim).await.unwrap();
    let mut tx = store.pool().begin().await.unwrap();
    tx.execute("SELECT 1 FROM idempotency_records FOR UPDATE").await.unwrap();

    // The server's own limit is 50 seconds.
    let holder = claim.holder();
    let abandon = tokio::time::timeout(HOUR / 120, store.abandon(&holder));
    assert!(abandon.await.expect("the server should give up").unwrap_err().is_transient());

    tx.rollback().await.unwrap();
    assert_eq!(store.number("SELECT count(*) FROM idempotency_records WHERE state = 1").await, 1);
}

async fn purging_needs_no_default_database_and_works_under_safe_updates(server: &str) {
    let mut url: url::Url = empty_database(server).await.parse().unwrap();
    let table = format!("{}.records", &url.path()[1..]);
    url.set_path("");
    let pool = with_session(url.as_str(), "SET sql_safe_updates = 1").await.pool().clone();
    let store = MySqlStore::with_table(pool, table.parse().unwrap());
    store.migrate().await.unwrap();
    send(&engine(store.clone()), "completed").await.unwrap();
    store.claim(&claim("abandoned")).await.unwrap();
    store
        .sql(&format!("UPDATE {table} SET ends_at = 1, purge_after = 1 WHERE id > '' LIMIT 9"))
        .await;

    assert_eq!(store.purge_and_report(10).await.unwrap().records, 2);
}

async fn concurrent_calls_share_statements_and_each_gets_its_own_answer(server: &str) {
    let store: MySqlStore = empty_store(server).await;
    // The clock is read once for each statement, and the trigger makes each take its own millisecond.
    for write in ["INSERT", "UPDATE"] {
        let when = format!("BEFORE {write} ON idempotency_records FOR EACH ROW");
        store.sql(&format!("CREATE TRIGGER slow_{write} {when} SET @slept = SLEEP(0.002)")).await;
    }
    let statements = "SELECT count(DISTINCT ends_at) FROM idempotency_records";
    let claims: Vec<_> = (0..40).map(|n| claim(format!("clé \"{n}"))).collect();

    let answers = try_join_all(claims.iter().map(|claim| store.claim(claim))).await.unwrap();
    assert_eq!(answers, vec![Answer::Acquired(Grant::FIRST); 40]);
    assert!(store.number(statements).await <= 4);

    let result = |n: u8| StoredResult::new(ResultKind::Output, "raw", &[n]).filter(|_| n > 0);
    let complete =
        async |(claim, n): (&Claim, u8)| store.complete(&claim.holder(), result(n).as_ref()).await;
    assert_eq!(
        try_join_all(claims.iter().zip(0..).map(complete)).await.unwrap(),
        [Fenced::Applied; 40]
    );
    assert!(store.number(statements).await <= 4);

    let replays = try_join_all(claims.iter().map(|claim| store.claim(claim))).await.unwrap();
    assert_eq!(replays, Vec::from_iter((0..40).map(|n| Answer::Completed(result(n)))));
    assert_eq!(store.get(claims[9].key.id()).await.unwrap().unwrap().key, claims[9].key);
}

async fn an_outage_runs_nothing_and_settings_that_lose_writes_are_dangers(server: &str) {
    let server = Server::start(&server.to_lowercase());
    crate::load::survives_an_outage::<sqlx::MySql>(&server).await;

    let store = MySqlStore::connect(&server.url()).await.unwrap();
    store
        .sql("ALTER TABLE idempotency_records ENGINE = MyISAM; SET GLOBAL innodb_flush_log_at_trx_commit = 2")
        .await;
    let mut expected = vec![("engine", Danger), ("innodb_flush_log_at_trx_commit", Danger)];
    // MySQL has it only as a plugin.
    if server.read("kind") == "mariadb" {
        store.sql("SET GLOBAL rpl_semi_sync_master_enabled = ON").await;
        expected.push(("semi_sync_timeout", Warning));
    }

    assert_eq!(findings(&store).await, expected);
}

/// Its record expires at once, so a second send of the release would be refused.
async fn a_release_that_shares_a_statement_with_a_stale_one_is_applied_once(server: &str) {
    let store: MySqlStore = empty_store(server).await;
    let mut holders = Vec::new();
    for n in 0..64 {
        let mut claim = claim(n);
        claim.retention = std::time::Duration::from_millis(1);
        if n % 2 == 0 {
            assert!(matches!(store.claim(&claim).await.unwrap(), Answer::Acquired(_)));
        }
        holders.push(claim.holder());
    }

    let answers = try_join_all(holders.iter().map(|holder| store.release(holder))).await.unwrap();

    assert_eq!(answers, [Fenced::Applied, Fenced::Refused].repeat(32));
}

async fn a_locked_command_holds_up_no_other_in_its_batch(server: &str) {
    let store: MySqlStore = empty_store(server).await;
    enqueue(&store, 0..20).await;
    let claims = take(&store).await;
    let mut tx = store.pool().begin().await.unwrap();
    let lock = sqlx::query("SELECT 1 FROM idempotency_records WHERE id = ? FOR UPDATE");
    lock.bind(&claims[9].key.id().as_bytes()[..]).execute(&mut *tx).await.unwrap();

    let answers = try_join_all(claims.iter().map(|claim| store.claim(claim))).await.unwrap();

    assert_eq!(answers[9], Answer::Locked);
    assert_eq!(answers.iter().filter(|it| matches!(it, Answer::Acquired(_))).count(), 19);
    // The clock is read once for each statement, so claims that each went alone would differ.
    let statements = "SELECT count(DISTINCT ends_at) FROM idempotency_records WHERE state = 1";
    assert!(store.number(statements).await <= 4);
}

/// MariaDB 10.11 can abort when it purges an index on a virtual column, just after a crash.
async fn the_indexed_column_of_open_work_is_not_virtual(server: &str) {
    let store: MySqlStore = empty_store(server).await;
    let columns = "SELECT count(*) FROM information_schema.columns WHERE table_schema = DATABASE()";

    assert_eq!(store.number(&format!("{columns} AND extra LIKE '%VIRTUAL%'")).await, 0);
    assert_eq!(store.number(&format!("{columns} AND extra LIKE '%STORED%'")).await, 1);
}

macro_rules! on {
    ($module:ident $server:literal $needs:literal) => {
        on!($module $server $needs:
            the_sessions_time_zone_and_character_set_do_not_matter
            either_scheme_works_with_no_right_to_run_ddl
            a_pool_that_commits_nothing_loses_no_record
            a_result_that_is_not_committed_is_never_replayed
            the_server_gives_up_waiting_for_a_row_so_that_a_late_write_cannot_commit
            purging_needs_no_default_database_and_works_under_safe_updates
            concurrent_calls_share_statements_and_each_gets_its_own_answer
            a_release_that_shares_a_statement_with_a_stale_one_is_applied_once
            a_locked_command_holds_up_no_other_in_its_batch
            an_outage_runs_nothing_and_settings_that_lose_writes_are_dangers
            the_indexed_column_of_open_work_is_not_virtual
        );
    };
    ($module:ident $server:literal $needs:literal: $($test:ident)*) => {
        mod $module {$(
            #[tokio::test(flavor = "multi_thread")]
            #[ignore = $needs]
            async fn $test() {
                super::$test($server).await;
            }
        )*}
    };
}

on!(on_mysql "MYSQL" "needs MySQL: run tests/run");
on!(on_mariadb "MARIADB" "needs MariaDB: run tests/run");

/// MariaDB has no binary log by default.
mod with_no_binary_log {
    mod on_mariadb {
        use super::super::*;

        #[tokio::test]
        #[ignore = "needs MariaDB: run tests/run"]
        async fn a_result_is_replayed_only_after_a_later_commit() {
            let store: MySqlStore = empty_store("MARIADB").await;
            let engine = engine(store.clone());
            send(&engine, "key").await.unwrap();
            store.sql("CREATE TABLE writes (n INT)").await;
            store.sql("CREATE TRIGGER counted AFTER INSERT ON idempotency_records FOR EACH ROW INSERT INTO writes VALUES (1)").await;
            let writes = async || store.number("SELECT count(*) FROM writes").await;

            assert_eq!(send(&engine, "key").await.unwrap(), Origin::Replayed);
            assert_eq!(writes().await, 1);
            let mut tx = store.pool().begin().await.unwrap();
            let claimed = store.claim_in(&mut tx, &engine, operation("key")).await.unwrap();
            assert!(matches!(claimed, Claimed::Replayed(_)));
            tx.rollback().await.unwrap();
            assert_eq!(writes().await, 2);
            store.get(key("key").id()).await.unwrap().unwrap();
            assert_eq!(writes().await, 3);

            // As if a caller had completed it an hour before committing.
            store.sql("UPDATE idempotency_records SET ends_at = ends_at - 3600000").await;
            assert_eq!(send(&engine, "key").await.unwrap(), Origin::Replayed);
            assert_eq!(writes().await, 4);
            assert_eq!(store.number("SELECT count(*) FROM idempotency_records").await, 1);
        }
    }
}
