mod on_postgres {
    use idempotency::store::Severity::Danger;
    use idempotency::{IdempotencyError, Origin};
    use idempotency_sqlx::PostgresStore;

    use crate::support::*;

    #[tokio::test]
    #[ignore = "needs PostgreSQL: run tests/run"]
    async fn a_replay_neither_writes_nor_locks() {
        let store: PostgresStore = empty_store("POSTGRES").await;
        let engine = engine(store.clone());
        send(&engine, "key").await.unwrap();
        // A lock would set xmax, an update xmin, and even a failed insert fires this trigger.
        store
            .sql(
                "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'wrote'; END $$;
                 CREATE TRIGGER refuse BEFORE INSERT ON idempotency_records FOR EACH ROW EXECUTE FUNCTION refuse()",
            )
            .await;
        let version =
            "SELECT xmin::text::bigint * 1000003 + xmax::text::bigint FROM idempotency_records";
        let before = store.number(version).await;

        // In the caller's transaction, where no second look could hide the trigger's error.
        let mut tx = store.pool().begin().await.unwrap();
        let replay = store.claim_in(&mut tx, &engine, operation("key")).await.unwrap();
        assert!(matches!(replay, idempotency::Claimed::Replayed(7)));
        let wrote = sqlx::query_scalar::<_, bool>("SELECT txid_current_if_assigned() IS NOT NULL");
        assert!(!wrote.fetch_one(&mut *tx).await.unwrap());

        assert_eq!(send(&engine, "key").await.unwrap(), Origin::Replayed);
        assert_eq!(store.number(version).await, before);
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL: run tests/run"]
    async fn a_current_schema_needs_no_right_to_run_ddl() {
        let mut url: url::Url = empty_database("POSTGRES").await.parse().unwrap();
        let (owner, role) =
            (PostgresStore::connect(url.as_str()).await.unwrap(), unique("service"));
        owner
            .sql(&format!(
                "CREATE ROLE {role} LOGIN PASSWORD 'service';
                 REVOKE CREATE ON SCHEMA public FROM PUBLIC;
                 GRANT SELECT, INSERT, UPDATE, DELETE ON idempotency_records TO {role};
                 GRANT SELECT ON idempotency_records_migrations TO {role}"
            ))
            .await;
        url.set_username(&role).and(url.set_password(Some("service"))).unwrap();

        let store = PostgresStore::connect(url.as_str()).await.unwrap();
        assert_eq!(findings(&store).await, []);
        assert_eq!(send(&engine(store), "key").await.unwrap(), Origin::Fresh);
        PostgresStore::connect(&format!("{url}?table=another")).await.unwrap_err();
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL: run tests/run"]
    async fn the_servers_report_of_a_failing_row_is_kept_out_of_errors() {
        let store: PostgresStore = empty_store("POSTGRES").await;
        store.sql("ALTER TABLE idempotency_records ADD CHECK (false)").await;

        let error = send(&engine(store), "card-4242").await.unwrap_err();

        assert!(!format!("{error} {error:?}").contains("card-4242"), "{error:?}");
        let IdempotencyError::Store { source, .. } = error else { panic!("{error:?}") };
        let cause = source.get_ref().downcast_ref::<sqlx::Error>().unwrap();
        assert_eq!(cause.as_database_error().unwrap().code().unwrap(), "23514");
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs PostgreSQL: run tests/run"]
    async fn an_outage_runs_nothing_and_settings_that_lose_writes_are_dangers() {
        let server = Server::start("postgres");
        crate::load::survives_an_outage::<sqlx::Postgres>(&server).await;

        let store = PostgresStore::connect(&server.url()).await.unwrap();
        store.sql("ALTER TABLE idempotency_records SET UNLOGGED").await;
        store.sql("ALTER SYSTEM SET synchronous_commit = off").await;
        store.sql("ALTER SYSTEM SET fsync = off").await;
        server.order(&["restart"]);

        let store = PostgresStore::connect(&server.url()).await.unwrap();
        assert_eq!(
            findings(&store).await,
            [("logged", Danger), ("fsync", Danger), ("synchronous_commit", Danger)]
        );
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL: run tests/run"]
    async fn a_server_that_hides_its_settings_gives_unknown() {
        let mut url: url::Url = empty_database("POSTGRES").await.parse().unwrap();
        let (owner, role) =
            (PostgresStore::connect(url.as_str()).await.unwrap(), unique("service"));
        owner
            .sql(&format!(
                "CREATE ROLE {role} LOGIN PASSWORD 'service';
                 GRANT SELECT ON idempotency_records_migrations TO {role};
                 REVOKE EXECUTE ON FUNCTION current_setting(text, boolean) FROM PUBLIC"
            ))
            .await;
        url.set_username(&role).and(url.set_password(Some("service"))).unwrap();

        let unknown = idempotency::store::Severity::Unknown;
        let store = PostgresStore::open(url.as_str()).await.unwrap();
        assert_eq!(findings(&store).await, [("fsync", unknown), ("synchronous_commit", unknown)]);
    }
}
