use idempotency::Origin;
use idempotency::store::Severity::Danger;
use idempotency::store::{Answer, Store};
use idempotency_sqlx::MySqlStore;
use sqlx::Executor;
use sqlx::mysql::MySqlPoolOptions;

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
        assert_eq!(send(&engine(store), "key").await.unwrap(), origin);
    }
}

async fn an_outage_runs_nothing_and_settings_that_lose_writes_are_dangers(server: &str) {
    let server = Server::start(&server.to_lowercase());
    crate::load::survives_an_outage::<sqlx::MySql>(&server).await;

    let store = with_session(&server.url(), "SET autocommit = 0").await;
    store
        .sql("ALTER TABLE idempotency_records ENGINE = MyISAM; SET GLOBAL innodb_flush_log_at_trx_commit = 2")
        .await;

    let expected =
        [("engine", Danger), ("autocommit", Danger), ("innodb_flush_log_at_trx_commit", Danger)];
    assert_eq!(findings(&store).await, expected);
}

macro_rules! on {
    ($module:ident $server:literal $needs:literal) => {
        on!($module $server $needs:
            the_sessions_time_zone_and_character_set_do_not_matter
            either_scheme_works_with_no_right_to_run_ddl
            an_outage_runs_nothing_and_settings_that_lose_writes_are_dangers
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
