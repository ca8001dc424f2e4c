use idempotency::{Claimed, Operation};
use tokio::time::sleep;

use crate::probe::Probe;
use crate::support::{Call, Error, Fault, LEASE, charge, secs};

#[tokio::test(start_paused = true)]
async fn a_takeover_and_the_lease_it_cost_are_each_counted_and_warned_of_once() {
    let probe = Probe::new();
    let app = probe.app();
    let claim = app.engine.claim(Operation::of(&charge("a")).unwrap()).await;
    let Ok(Claimed::Acquired(stalled)) = claim else { panic!() };
    sleep(2 * LEASE).await;
    app.send(charge("a")).await.unwrap();
    stalled.renew().await.unwrap_err();
    stalled.complete(&7).await.unwrap_err();

    assert_eq!(probe.totals(), "executions=2 lost_leases=1 requests=2 takeovers=1");
    assert_eq!(probe.warnings(), ["takeover in executed", "lease_lost in lease_lost"]);
}

#[tokio::test(start_paused = true)]
async fn a_completion_that_is_recorded_late_is_unrecorded_but_not_lost() {
    let probe = Probe::new();
    let app = probe.app();
    app.store.always(Call::Complete, Fault::Down);
    app.send(charge("a")).await.unwrap();
    app.store.heal();
    app.engine.drain().await;

    assert_eq!(probe.totals(), "executions=1 requests=1 store_errors=1 unrecorded_completions=1");
    assert_eq!(probe.warnings(), ["unrecorded in executed"]);
    assert_eq!(probe.tree(), "executed(claim complete complete)");
}

#[tokio::test(start_paused = true)]
async fn a_completion_that_is_given_up_on_is_lost() {
    let probe = Probe::new();
    let app = probe.app_with(|engine| engine.background_retry(secs(2)));
    app.store.always(Call::Complete, Fault::Hangs);
    app.send(charge("a")).await.unwrap();
    app.engine.drain().await;

    assert_eq!(
        probe.totals(),
        "executions=1 lost_completions=1 requests=1 store_errors=1 unrecorded_completions=1"
    );
    assert_eq!(probe.warnings(), ["unrecorded in executed", "gave_up in executed"]);
}

#[tokio::test(start_paused = true)]
async fn a_result_too_large_is_a_warning_and_its_duplicate_is_no_replay() {
    let probe = Probe::new();
    let app = probe.app_with(|engine| engine.max_result_size(64));
    let operation = || {
        let key = idempotency::RecordKey::new("report", "a").unwrap();
        Operation::<String, Error>::new(key, idempotency::Fingerprint::of_bytes(""))
    };
    app.engine.run(operation(), async |_| Ok("x".repeat(100))).await.unwrap();
    app.engine.run(operation(), async |_| Ok(String::new())).await.unwrap_err();

    assert_eq!(probe.totals(), "duplicates=1 executions=1 requests=2 unstored_results=1");
    assert_eq!(probe.warnings(), ["result_not_stored in executed"]);
}
