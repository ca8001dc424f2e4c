//! The tables of steps, jobs and lines: a schema that lacks them, and what an older release has left in them.

use std::time::Duration;

use idempotency::Origin;
use idempotency::store::port::{Claim, Want};
use idempotency::store::{
    Job, JobKind, ResultKind, Settlement, Step, Store, StoreErrorKind, StoredResult,
};
use idempotency_sqlx::{Database, SqlxStore};
use tokio::time::sleep;

use crate::support::{
    HOUR, OwnerWrites, Sql, claim, empty_database, empty_store, engine, on_every_database, send,
};

on_every_database!(
    an_old_schema_serves_plain_requests_and_gains_steps_once_someone_migrates,
    a_schema_without_lines_keeps_its_steps_and_jobs_and_gains_lines_once_someone_migrates,
    the_version_that_an_older_release_reads_stays_one,
    a_purge_deletes_what_an_older_release_orphaned,
    forgetting_deletes_steps_and_job_whose_marks_an_older_release_dropped,
    a_job_that_cannot_be_read_does_not_hold_up_the_next,
    an_unresolved_record_is_reported_as_it_is_purged_with_its_steps,
);

pub(crate) const DROP_ADDITIONS: &str = "DROP TABLE idempotency_records_steps;
    DROP TABLE idempotency_records_jobs; DROP TABLE idempotency_records_lines;
    DROP TABLE idempotency_records_additions";

const ATTACHED: &str = "SELECT (SELECT count(*) FROM idempotency_records_steps)
    + (SELECT count(*) FROM idempotency_records_jobs)";

fn payload() -> StoredResult {
    StoredResult::new(ResultKind::Output, "raw", b"payload").unwrap()
}

/// Makes a running record with a step, and with a job that is due.
async fn with_step_and_job(store: &impl Store, mut claim: Claim) -> Claim {
    (claim.job, claim.lease) = (Some(Job::new(JobKind::Sent, payload())), Duration::ZERO);
    store.claim(&claim).await.unwrap();
    let step = Step::new("first", payload());
    let recorded = store.record(&claim.holder(), Duration::ZERO, &step).await;
    assert!(recorded.unwrap().is_applied());
    claim
}

async fn an_old_schema_serves_plain_requests_and_gains_steps_once_someone_migrates<DB: Database>(
    server: &str,
) where
    SqlxStore<DB>: Sql,
{
    let url = empty_database(server).await;
    SqlxStore::<DB>::connect(&url).await.unwrap().sql(DROP_ADDITIONS).await;
    let store = SqlxStore::<DB>::open(&url).await.unwrap();

    assert_eq!(send(&engine(store.clone()), "plain").await.unwrap(), Origin::Fresh);
    store.purge_and_report(10).await.unwrap();
    for refusal in [store.steps().err(), store.queue().err()].map(Option::unwrap) {
        assert_eq!(refusal.kind(), StoreErrorKind::Misuse);
        assert!(refusal.to_string().contains("idempotency-admin migrate"), "{refusal}");
    }

    SqlxStore::<DB>::open_migrated(&url).await.unwrap();
    let noticed = async {
        while store.queue().is_err() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(HOUR / 60, noticed).await.unwrap();
    with_step_and_job(&store, claim("new")).await;
    assert_eq!(store.number(ATTACHED).await, 2);
}

async fn a_schema_without_lines_keeps_its_steps_and_jobs_and_gains_lines_once_someone_migrates<
    DB: Database,
>(
    server: &str,
) where
    SqlxStore<DB>: Sql,
{
    let url = empty_database(server).await;
    // The later version stays, as when someone has applied only its statements by hand.
    let undo = "DROP TABLE idempotency_records_lines;
        DELETE FROM idempotency_records_additions WHERE version = 2";
    SqlxStore::<DB>::connect(&url).await.unwrap().sql(undo).await;
    let store = SqlxStore::<DB>::open(&url).await.unwrap();

    let id = *with_step_and_job(&store, claim("key")).await.key.id();
    let refusal = store.lines().err().unwrap();
    assert_eq!(refusal.kind(), StoreErrorKind::Misuse);
    assert!(refusal.to_string().contains("idempotency-admin migrate"), "{refusal}");

    SqlxStore::<DB>::open_migrated(&url).await.unwrap();
    let noticed = async {
        while store.lines().is_err() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(HOUR / 60, noticed).await.unwrap();
    store.lines().unwrap().join(&id, &id).await.unwrap();
}

async fn the_version_that_an_older_release_reads_stays_one<DB: Database>(server: &str)
where
    SqlxStore<DB>: Sql,
{
    let store = empty_store::<DB>(server).await;
    let versions = "SELECT count(*) FROM idempotency_records_migrations WHERE version <> 1";
    assert_eq!(store.number(versions).await, 0);
    assert_eq!(store.number("SELECT count(*) FROM idempotency_records_additions").await, 3);
}

async fn a_purge_deletes_what_an_older_release_orphaned<DB: Database>(server: &str)
where
    SqlxStore<DB>: Sql,
{
    let store = empty_store::<DB>(server).await;
    for name in ["deleted 1", "deleted 2", "deleted 3", "replaced", "kept"] {
        with_step_and_job(&store, claim(name)).await;
    }
    store
        .sql(
            "DELETE FROM idempotency_records WHERE request_key LIKE 'deleted%';
             UPDATE idempotency_records SET created_at = created_at + 1 WHERE request_key = 'replaced'",
        )
        .await;
    assert_eq!(store.steps().unwrap().load(claim("replaced").key.id()).await.unwrap(), []);
    let taken = store.queue().unwrap().take(&[Want::new("test", 1)], HOUR).await.unwrap();
    assert_eq!(taken[0].record.key, claim("kept").key);

    while store.purge_and_report(2).await.unwrap().has_more {}

    assert_eq!(store.number(ATTACHED).await, 2);
    assert_eq!(store.steps().unwrap().load(claim("kept").key.id()).await.unwrap().len(), 1);
}

async fn forgetting_deletes_steps_and_job_whose_marks_an_older_release_dropped<DB: Database>(
    server: &str,
) where
    SqlxStore<DB>: Sql,
{
    let store = empty_store::<DB>(server).await;
    let claim = with_step_and_job(&store, claim("key")).await;
    store.sql("UPDATE idempotency_records SET recovering = 1").await;

    let seen = store.get(claim.key.id()).await.unwrap().unwrap();
    assert!(store.settle(&seen, &Settlement::Forget).await.unwrap().is_applied());

    assert_eq!(store.number(ATTACHED).await, 0);
}

async fn a_job_that_cannot_be_read_does_not_hold_up_the_next<DB: Database>(server: &str)
where
    SqlxStore<DB>: Sql,
{
    let store = empty_store::<DB>(server).await;
    with_step_and_job(&store, claim("from a newer release")).await;
    store.sql("UPDATE idempotency_records_jobs SET kind = 99, due_at = 1").await;
    let next = with_step_and_job(&store, claim("next")).await;

    let taken = store.queue().unwrap().take(&[Want::new("test", 1)], HOUR).await.unwrap();

    assert_eq!(Vec::from_iter(taken.into_iter().map(|job| job.record.key)), [next.key]);
}

async fn an_unresolved_record_is_reported_as_it_is_purged_with_its_steps<DB: Database>(server: &str)
where
    SqlxStore<DB>: Sql,
{
    let store = empty_store::<DB>(server).await;
    let claim = with_step_and_job(&store, claim("key")).await;
    store.sql("UPDATE idempotency_records SET ends_at = 1, purge_after = 1").await;

    let purged = store.purge_and_report(10).await.unwrap();

    assert_eq!(Vec::from_iter(purged.unresolved.into_iter().map(|it| it.key)), [claim.key]);
    assert_eq!((purged.records, store.number(ATTACHED).await), (1, 0));
}
