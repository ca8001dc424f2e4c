//! Handlers that run long, and handlers that lose their key.

use idempotency::store::{Settlement, State};
use idempotency::{OnAbandoned, Store};
use tokio::time::{Instant, sleep};

use crate::support::Step::{AwaitsLeaseLoss, Declines, Fails, Sleeps};
use crate::support::{App, Call, Error, Fault, LEASE, MAX_RUN_TIME, Retry, charge, ms, secs};

const LOST: Result<u32, Error> = Err(Error::Refused("lease_lost"));

#[tokio::test(start_paused = true)]
async fn a_long_handler_keeps_its_key_for_many_leases() {
    for lease in [LEASE, ms(300)] {
        let app = App::with(|it| it.lease(lease).retention(ms(100)));
        let original = app.start(charge("a").that([Sleeps(10 * lease)])).await;
        for _ in 0..39 {
            sleep(lease / 4).await;
            assert!(matches!(app.peer().send(charge("a")).await, Err(Error::InProgress(_))));
        }
        assert_eq!(original.await.unwrap(), Ok(1));

        let renewals = app.store.count(Call::Renew);
        sleep(10 * lease).await;
        assert_eq!(app.store.count(Call::Renew), renewals, "it renews after the end");
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_uses_up_its_tasks_budget_is_still_renewed_and_cut_off() {
    let app = App::with(|it| it.max_run_time(2 * LEASE));
    let (engine, operation) =
        (app.engine.clone(), idempotency::Operation::of(&charge("a")).unwrap());
    let busy = tokio::spawn(async move {
        let spin = |_| async {
            loop {
                tokio::task::coop::consume_budget().await;
            }
        };
        engine.run(operation, spin).await
    });
    for _ in 0..70 {
        tokio::time::advance(secs(1)).await;
    }
    assert!(busy.is_finished() && app.store.count(Call::Renew) >= 4);
    assert_eq!(busy.await.unwrap(), Err(Error::Refused("outcome_unknown")));
}

#[tokio::test(start_paused = true)]
async fn one_bad_renewal_does_not_lose_the_lease() {
    for fault in [Fault::Down, Fault::Broken, Fault::Hangs] {
        let app = App::new();
        app.store.once(Call::Renew, fault);
        let original = app.start(charge("a").that([Sleeps(3 * LEASE)])).await;
        for _ in 0..89 {
            sleep(secs(1)).await;
            assert_eq!(app.state("a").await, Some(State::Running), "{fault:?}");
        }
        assert_eq!(original.await.unwrap(), Ok(1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_renewal_that_hangs_does_not_hold_up_the_result() {
    let (app, start) = (App::new(), Instant::now());
    app.store.always(Call::Renew, Fault::Hangs);
    assert_eq!(app.send(charge("a").that([Sleeps(secs(11))])).await, Ok(1));
    assert_eq!(start.elapsed(), secs(11));
}

#[tokio::test(start_paused = true)]
async fn a_handler_past_max_run_time_is_dropped_and_abandoned() {
    let (app, start) = (App::new(), Instant::now());
    let reply = app.send(charge("a").that([Sleeps(MAX_RUN_TIME + secs(1))])).await;
    assert_eq!((reply, start.elapsed()), (Err(Error::Refused("outcome_unknown")), MAX_RUN_TIME));
    assert_eq!(app.record("a").await.unwrap().entry.state, State::Abandoned);
    sleep(secs(9)).await;
    assert_eq!(app.bank.runs()[0].result, None);
}

#[tokio::test(start_paused = true)]
async fn an_owner_whose_lease_ran_out_completes_if_nobody_took_over() {
    let app = App::new();
    app.store.always(Call::Renew, Fault::Down);
    let original = app.start(charge("a").that([Sleeps(3 * LEASE)])).await;
    sleep(2 * LEASE).await;
    let careful = app.peer_with(|it| it.on_abandoned(OnAbandoned::Refuse));
    assert_eq!(careful.send(charge("a")).await, Err(Error::Refused("outcome_unknown")));

    assert_eq!(original.await.unwrap(), Ok(1));
    assert_eq!(careful.send(charge("a")).await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn an_owner_who_was_taken_over_gets_lease_lost_and_the_winners_record_stands() {
    for ending in [None, Some(Fails), Some(Declines)] {
        let app = App::new();
        app.store.always(Call::Renew, Fault::Down);
        let steps = [Sleeps(2 * LEASE)].into_iter().chain(ending);
        let loser = app.start(charge("a").that(steps)).await;
        sleep(LEASE).await;
        assert_eq!(app.peer().send(charge("a")).await, Ok(2));

        assert_eq!(loser.await.unwrap(), LOST);
        assert_eq!(app.send(charge("a")).await, Ok(2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_sees_through_its_context_that_it_lost_the_key() {
    let app = App::new();
    let loser = app.start(charge("a").that([AwaitsLeaseLoss])).await;
    app.store.records().advance_clock(LEASE);
    assert_eq!(app.peer().send(charge("a")).await, Ok(2));

    assert_eq!(loser.await.unwrap(), LOST);
    let seen: Vec<_> = app.bank.runs().iter().map(|run| run.saw_lease_lost).collect();
    assert_eq!(seen, [true, false]);
}

#[tokio::test(start_paused = true)]
async fn an_operators_ruling_cuts_off_the_running_handler_and_its_retries() {
    let app = App::new();
    let mediator = app.inside(Retry);
    let cut_off = async move { mediator.send(charge("a").that([AwaitsLeaseLoss, Fails])).await };
    let cut_off = tokio::spawn(cut_off);
    sleep(secs(1)).await;
    let seen = app.record("a").await.unwrap();
    assert!(app.store.settle(&seen, &Settlement::Release).await.unwrap().is_applied());

    assert_eq!(cut_off.await.unwrap(), LOST);
    assert_eq!((app.state("a").await, app.bank.runs().len()), (Some(State::Released), 1));
}

#[tokio::test(start_paused = true)]
async fn a_grant_that_arrives_after_a_takeover_runs_nothing() {
    let app = App::with(|it| it.lease(secs(1)));
    app.store.once(Call::Claim, Fault::AnswersAfter(secs(3)));
    let slow = app.start(charge("a")).await;
    sleep(secs(2)).await;
    assert_eq!(app.peer().send(charge("a")).await, Ok(1));

    assert!(matches!(slow.await.unwrap(), Err(Error::InProgress(_))));
    assert_eq!(app.bank.runs().len(), 1);
}
