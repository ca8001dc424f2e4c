mod on_postgres {
    use idempotency::Store;
    use idempotency::store::Severity::Danger;
    use idempotency::{IdempotencyError, Origin};
    use idempotency_sqlx::PostgresStore;
    use sqlx::Connection;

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
    async fn a_failed_savepoint_that_ends_the_transaction_leaves_the_attempt_in_doubt() {
        let store: PostgresStore = empty_store("POSTGRES").await;
        let engine = engine(store.clone());
        for (name, answer) in [("ok", Ok(7)), ("err", Err(IdempotencyError::unguarded()))] {
            let first = engine.run(operation(name), async |cx| {
                let mut tx = store.transaction(&cx).await?;
                sqlx::raw_sql("SELECT 1 / 0").execute(&mut *tx).await.unwrap_err();
                tx.begin().await.unwrap_err();
                answer
            });
            assert_ne!(first.await.unwrap_err().code(), "store");

            let retry = engine.run(operation(name), async |cx| Ok(cx.is_recovering().into()));
            assert_eq!(retry.await.unwrap().value, 1, "after {name}");
        }
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL: run tests/run"]
    async fn a_handler_that_ends_its_own_transaction_is_not_recorded_as_a_success() {
        let store: PostgresStore = empty_store("POSTGRES").await;
        let engine = engine(store.clone());
        for statement in ["ROLLBACK", "COMMIT", "ROLLBACK; BEGIN"] {
            let first = engine.run(operation(statement), async |cx| {
                let mut tx = store.transaction(&cx).await?;
                sqlx::raw_sql(statement).execute(&mut *tx).await.unwrap();
                Ok(7)
            });
            assert_eq!(first.await.unwrap_err().code(), "outcome_unknown", "{statement}");

            let retry = engine.run(operation(statement), async |cx| Ok(cx.is_recovering().into()));
            assert_eq!(retry.await.unwrap().value, 1, "{statement}");
        }
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL: run tests/run"]
    async fn the_server_gives_up_waiting_for_a_row_so_that_no_backend_is_left_behind() {
        let (store, claim): (PostgresStore, _) = (empty_store("POSTGRES").await, claim("key"));
        store.claim(&claim).await.unwrap();
        let mut tx = store.pool().begin().await.unwrap();
        sqlx::query("SELECT FROM idempotency_records FOR UPDATE").execute(&mut *tx).await.unwrap();

        let holder = claim.holder();
        let abandon = tokio::time::timeout(HOUR / 120, store.abandon(&holder));
        assert!(abandon.await.expect("the server should give up").unwrap_err().is_transient());

        tx.rollback().await.unwrap();
        assert!(store.abandon(&holder).await.unwrap().is_applied());
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL: run tests/run"]
    async fn handlers_transactions_leave_a_connection_for_other_requests() {
        let store: PostgresStore = empty_store("POSTGRES").await;
        let engine = engine(store.clone());
        let (claimed, begun) = (tokio::sync::Barrier::new(12), tokio::sync::Semaphore::new(0));
        let hold = |n| {
            engine.run(operation(n), async |cx| {
                claimed.wait().await;
                let _tx = store.transaction(&cx).await?;
                begun.add_permits(1);
                std::future::pending().await
            })
        };
        let other = async {
            let _ = begun.acquire_many(9).await;
            // Time for a tenth to begin, if it could.
            tokio::time::sleep(HOUR / 10_000).await;
            send(&engine, "other").await
        };
        tokio::select! {
            _ = futures_util::future::join_all((0..12).map(hold)) => unreachable!(),
            origin = other => assert_eq!(origin.unwrap(), Origin::Fresh),
        }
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
        server.servers(&["restart"]);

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
                 GRANT SELECT ON idempotency_records, idempotency_records_migrations TO {role};
                 REVOKE EXECUTE ON FUNCTION current_setting(text, boolean) FROM PUBLIC"
            ))
            .await;
        url.set_username(&role).and(url.set_password(Some("service"))).unwrap();

        let unknown = idempotency::store::Severity::Unknown;
        let store = PostgresStore::open(url.as_str()).await.unwrap();
        assert_eq!(findings(&store).await, [("fsync", unknown), ("synchronous_commit", unknown)]);
    }
}
