use idempotency::{Claimed, OnAbandoned, Operation};

use crate::probe::Probe;
use crate::support::Step::{Declines, Fails, MarksUnknown, Panics, Sleeps};
use crate::support::{Call, Error, Fault, LEASE, RETENTION, charge, ms, secs};

/// One request, one duplicate while it runs, two after it, and one reuse of its key.
pub(crate) const STORY: &str =
    "conflicts=1 duplicates=3 executions=1 fingerprint_mismatch=1 replayed=2 requests=5";

#[tokio::test(start_paused = true)]
async fn the_mediator_counts_each_request_once_with_few_attributes() {
    let probe = Probe::new();
    let app = probe.app();
    let first = app.start(charge("a").that([Sleeps(secs(2))])).await;
    app.send(charge("a")).await.unwrap_err();
    first.await.unwrap().unwrap();
    app.send(charge("a")).await.unwrap();
    app.send(charge("a")).await.unwrap();
    app.send(charge("a").of(1)).await.unwrap_err();

    assert_eq!(probe.totals(), STORY);
    assert_eq!(
        probe.series(),
        [
            "conflicts{scope=bank.charge,store=faulty} 1",
            "duplicates{scope=bank.charge,store=faulty} 3",
            "executions{scope=bank.charge,store=faulty} 1",
            "fingerprint_mismatch{scope=bank.charge,store=faulty} 1",
            "replayed{scope=bank.charge,store=faulty} 2",
            "requests{outcome=executed,scope=bank.charge,store=faulty} 1",
            "requests{outcome=fingerprint_mismatch,scope=bank.charge,store=faulty} 1",
            "requests{outcome=in_progress,scope=bank.charge,store=faulty} 1",
            "requests{outcome=replayed,scope=bank.charge,store=faulty} 2",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn direct_calls_count_as_the_mediator_does() {
    let probe = Probe::new();
    let engine = probe.app().engine;
    let operation = |amount| Operation::of(&charge("a").of(amount)).unwrap();
    let Ok(Claimed::Acquired(lease)) = engine.claim(operation(1)).await else { panic!() };
    engine.run(operation(1), async |_| Ok(2)).await.unwrap_err();
    lease.complete(&1).await.unwrap();
    engine.run(operation(1), async |_| Ok(2)).await.unwrap();
    assert!(matches!(engine.claim(operation(1)).await, Ok(Claimed::Replayed(1))));
    engine.claim(operation(2)).await.unwrap_err();
    engine.lookup(&operation(1)).await.unwrap();

    assert_eq!(probe.totals(), STORY);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_ran_is_an_execution_however_it_ended() {
    let probe = Probe::new();
    let app = probe.app();
    app.send(charge("a").that([Fails])).await.unwrap_err();
    app.send(charge("b").that([Declines])).await.unwrap_err();
    app.send(charge("c").that([MarksUnknown, Fails])).await.unwrap_err();
    app.start(charge("d").that([Panics])).await.await.unwrap_err();
    app.send(charge("e").that([Sleeps(RETENTION)])).await.unwrap_err();

    assert_eq!(
        probe.series(),
        [
            "executions{scope=bank.charge,store=faulty} 5",
            "requests{outcome=abandoned,scope=bank.charge,store=faulty} 1",
            "requests{outcome=failed,scope=bank.charge,store=faulty} 2",
            "requests{outcome=interrupted,scope=bank.charge,store=faulty} 1",
            "requests{outcome=outcome_unknown,scope=bank.charge,store=faulty} 1",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_runs_is_no_duplicate_and_one_refused_for_doubt_is() {
    let probe = Probe::new();
    let app = probe.app_with(|engine| engine.on_abandoned(OnAbandoned::Refuse));
    app.send(charge("a").that([Fails])).await.unwrap_err();
    app.send(charge("a").that([MarksUnknown, Fails])).await.unwrap_err();
    assert_eq!(probe.totals(), "executions=2 requests=2");

    assert_eq!(app.send(charge("a")).await, Err(Error::Refused("outcome_unknown")));
    assert_eq!(probe.totals(), "duplicates=1 executions=2 requests=3");
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_that_waits_for_its_result_is_one_replay_and_no_conflict() {
    let probe = Probe::new();
    let app = probe.app_with(|engine| engine.wait(LEASE));
    app.start(charge("a").that([Sleeps(secs(5))])).await;
    assert_eq!(app.send(charge("a")).await, Ok(1));
    app.engine.drain().await;
    assert_eq!(probe.totals(), "duplicates=1 executions=1 replayed=1 requests=2");
}

#[tokio::test(start_paused = true)]
async fn an_invalid_key_is_a_request_and_nothing_else() {
    let probe = Probe::new();
    probe.app().send(charge(" ")).await.unwrap_err();
    assert_eq!(probe.series(), ["requests{outcome=invalid_key,scope=bank.charge,store=faulty} 1"]);
    assert_eq!(probe.tree(), "invalid_key");
}

#[tokio::test(start_paused = true)]
async fn times_are_in_seconds() {
    let probe = Probe::new();
    let app = probe.app();
    app.store.always(Call::Claim, Fault::AnswersAfter(ms(250)));
    app.send(charge("a").that([Sleeps(secs(2))])).await.unwrap();

    let times = |histogram| -> Vec<_> {
        let timings = probe.timings(histogram).into_iter();
        timings.map(|(of, time)| format!("{of} {} {:.2}", time.count, time.seconds)).collect()
    };
    assert_eq!(times("duration"), ["outcome=executed,scope=bank.charge,store=faulty 1 2.25"]);
    assert_eq!(
        times("storage_latency"),
        ["call=claim,store=faulty 1 0.25", "call=complete,store=faulty 1 0.00"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_store_error_counts_only_if_resending_did_not_cure_it() {
    let probe = Probe::new();
    let app = probe.app();
    app.store.once(Call::Claim, Fault::Down);
    app.send(charge("a")).await.unwrap();
    assert_eq!(probe.totals(), "executions=1 requests=1");

    app.store.always(Call::Claim, Fault::Down);
    app.send(charge("b")).await.unwrap_err();
    assert_eq!(probe.totals(), "executions=1 requests=2 store_errors=1");
    assert!(probe.series().contains(&"store_errors{call=claim,store=faulty} 1".into()));
}

#[tokio::test(start_paused = true)]
async fn purged_records_are_counted() {
    let probe = Probe::new();
    let app = probe.app();
    for key in ["a", "b", "c"] {
        app.send(charge(key)).await.unwrap();
    }
    tokio::time::sleep(RETENTION + secs(1)).await;
    let purger = app.engine.purger().batch_size(2);
    while purger.purge_batch().await.unwrap() > 0 {}
    assert_eq!(probe.totals(), "executions=3 purged_records=3 requests=3");
}
