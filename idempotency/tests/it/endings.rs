//! What becomes of the record for each way that a handler can end, whatever stands around it.

use idempotency::store::State;
use idempotency::{Behavior, Context, Next, Origin};
use tokio::time::Instant;

use crate::support::Step::{Declines, Fails, FailsOnce, MarksUnknown, Panics, Sleeps};
use crate::support::{App, Charge, Error, Reject, Retry, Timeout, charge, secs};

const UNAVAILABLE: Result<u32, Error> = Err(Error::Refused("result_unavailable"));
const UNKNOWN: Result<u32, Error> = Err(Error::Refused("outcome_unknown"));

#[tokio::test(start_paused = true)]
async fn an_error_releases_the_key_so_that_a_retry_runs_at_once() {
    let app = App::new();
    assert_eq!(app.send(charge("a").that([Fails])).await, Err(Error::Gateway));
    assert_eq!(app.state("a").await, Some(State::Released));
    assert_eq!(app.send(charge("a")).await, Ok(2));
    assert_eq!(app.attempts(), [(1, false), (2, false)]);
}

#[tokio::test(start_paused = true)]
async fn an_error_of_unknown_outcome_abandons_the_key_even_if_it_is_final() {
    for (step, error) in [(Fails, Error::Gateway), (Declines, Error::Declined(1))] {
        let app = App::new();
        assert_eq!(app.send(charge("a").that([MarksUnknown, step])).await, Err(error));
        assert_eq!(app.state("a").await, Some(State::Abandoned));
    }
}

#[tokio::test(start_paused = true)]
async fn a_success_settles_the_handlers_own_doubt() {
    let app = App::new();
    assert_eq!(app.send(charge("a").that([MarksUnknown])).await, Ok(1));
    assert_eq!(app.send_for_origin(charge("a")).await, (Ok(1), Some(Origin::Replayed)));
}

#[tokio::test(start_paused = true)]
async fn a_panic_abandons_the_key_and_reaches_the_caller() {
    for steps in [vec![Panics], vec![Sleeps(secs(1)), Panics]] {
        let app = App::new();
        let panic = app.start(charge("a").that(steps)).await.await.unwrap_err().into_panic();
        assert_eq!(panic.downcast_ref(), Some(&"the handler's panic"));
        assert_eq!(app.state("a").await, Some(State::Abandoned));
        assert_eq!(app.send(charge("a")).await, Ok(2));
        assert_eq!(app.attempts(), [(1, false), (2, true)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_dropped_by_a_behavior_on_either_side_is_abandoned_at_once() {
    let (app, start) = (App::new(), Instant::now());
    let slow = |key| charge(key).that([Sleeps(secs(9))]);
    assert_eq!(app.inside(Timeout(secs(1))).send(slow("in")).await, Err(Error::TimedOut));
    assert_eq!(app.state("in").await, Some(State::Abandoned));
    assert_eq!(app.outside(Timeout(secs(1))).send(slow("out")).await, Err(Error::TimedOut));
    assert_eq!(app.state("out").await, Some(State::Abandoned));
    assert_eq!(start.elapsed(), secs(2));
}

#[tokio::test(start_paused = true)]
async fn a_success_that_an_inner_behavior_turns_into_an_error_completes_without_a_result() {
    let app = App::new();
    assert_eq!(app.inside(Reject::After).send(charge("a")).await, Err(Error::Rejected));
    assert_eq!(app.send(charge("a")).await, UNAVAILABLE);
    assert_eq!(app.bank.runs().len(), 1);
}

/// Takes a long time over what the handler gave, or panics.
struct Afterwards(bool);

impl Behavior<Charge> for Afterwards {
    async fn call(
        &self,
        charge: Charge,
        cx: &mut Context,
        next: &impl Next<Charge>,
    ) -> Result<u32, Error> {
        let _ = next.run(charge, cx).await;
        assert!(!self.0, "the behavior's panic");
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_success_stands_when_an_inner_behavior_then_panics_or_overruns() {
    for panics in [true, false] {
        let app = App::new();
        let mediator = app.inside(Afterwards(panics));
        let reply = tokio::spawn(async move { mediator.send(charge("a")).await }).await;
        assert_eq!(reply.ok(), (!panics).then_some(UNKNOWN));
        assert_eq!(app.send(charge("a")).await, UNAVAILABLE);
    }
}

#[tokio::test(start_paused = true)]
async fn an_inner_behavior_cannot_hide_doubt_or_a_final_error() {
    let app = App::new();
    let mediator = app.inside(Reject::After);
    assert_eq!(mediator.send(charge("a").that([MarksUnknown, Fails])).await, Err(Error::Rejected));
    assert_eq!(app.state("a").await, Some(State::Abandoned));
    assert_eq!(mediator.send(charge("b").that([Declines])).await, Err(Error::Rejected));
    assert_eq!(app.send(charge("b")).await, Err(Error::Declined(2)));
}

/// Answers zero in place of any error.
struct Fallback;

impl Behavior<Charge> for Fallback {
    async fn call(
        &self,
        charge: Charge,
        cx: &mut Context,
        next: &impl Next<Charge>,
    ) -> Result<u32, Error> {
        next.run(charge, cx).await.or(Ok(0))
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_is_stored_after_a_clean_error_but_never_covers_doubt() {
    let app = App::new();
    let mediator = app.inside((Fallback, Timeout(secs(1))));
    assert_eq!(mediator.send(charge("clean").that([Fails])).await, Ok(0));
    assert_eq!(app.send(charge("clean")).await, Ok(0));
    for (key, steps) in [("marked", vec![MarksUnknown, Fails]), ("dropped", vec![Sleeps(secs(9))])]
    {
        assert_eq!(mediator.send(charge(key).that(steps)).await, Ok(0));
        assert_eq!(app.state(key).await, Some(State::Abandoned));
    }
}

#[tokio::test(start_paused = true)]
async fn an_inner_behavior_that_refuses_the_request_releases_the_key() {
    let app = App::new();
    assert_eq!(app.inside(Reject::Before).send(charge("a")).await, Err(Error::Rejected));
    assert_eq!(app.send(charge("a")).await, Ok(1));
    assert_eq!(app.attempts(), [(2, false)]);
}

#[tokio::test(start_paused = true)]
async fn an_inner_behavior_reruns_the_handler_only_after_a_clean_error() {
    for (steps, reply, runs, state) in [
        (vec![FailsOnce], Ok(2), 2, State::Completed),
        (vec![Fails], Err(Error::Gateway), 3, State::Released),
        (vec![Declines], Err(Error::Declined(1)), 1, State::Completed),
        (vec![MarksUnknown, Fails], UNKNOWN, 1, State::Abandoned),
        (vec![Sleeps(secs(9))], UNKNOWN, 1, State::Abandoned),
    ] {
        let app = App::new();
        let mediator = app.inside((Retry, Timeout(secs(1))));
        assert_eq!(mediator.send(charge("a").that(steps)).await, reply);
        assert_eq!((app.attempts(), app.state("a").await), (vec![(1, false); runs], Some(state)));
    }

    let app = App::new();
    assert_eq!(app.inside((Retry, Reject::After)).send(charge("a")).await, Err(Error::Rejected));
    assert_eq!(app.bank.runs().len(), 1, "it ran again after a success");
}

#[tokio::test(start_paused = true)]
async fn an_outer_behavior_that_retries_makes_a_new_attempt_each_time() {
    let app = App::new();
    let mediator = app.outside((Retry, Timeout(secs(1))));
    assert_eq!(mediator.send(charge("a").that([Sleeps(secs(9))])).await, Err(Error::TimedOut));
    assert_eq!(app.attempts(), [(1, false), (2, true), (3, true)]);
}
