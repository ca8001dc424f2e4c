//! Parents that wait, and parents whose children do.

use idempotency::{
    Cancellation, Context, Delivery::Accepted, Fingerprint, Handler, IdempotentRequest, Mediator,
    OnAbandoned, Operation, RecordKey, Stage, Store,
};
use serde::{Deserialize, Serialize};

use super::support::{DAY, NOT_PAID, PENDING, Pay, Till};
use crate::support::{App, Error, RETENTION, secs};
use crate::workers::shop::{Shop, Task, Trouble, task};

/// It has no final errors and no undos, so it stores no notes of its own accord.
#[derive(IdempotentRequest, Serialize, Deserialize)]
#[idempotency(scope = "shop.order", output = u32, error = Error, resumable)]
struct Order(#[idempotency(key)] u32);

impl Handler<Order> for Till {
    async fn handle(&self, Order(id): Order, cx: &mut Context) -> Result<u32, Error> {
        self.mediator().send_with(Pay(id), cx).await
    }
}

/// The child is paid and completes, while no worker runs its parent.
async fn finish_only_the_child(till: &Till) -> Mediator<Till> {
    assert_eq!(till.mediator().send(Order(1)).await, PENDING);
    assert_eq!(till.signal("paid", 5).await, Ok(Accepted));
    till.work().await;
    till.mediator()
}

#[tokio::test(start_paused = true)]
async fn a_child_outlasts_its_parents_wait_and_a_new_one_is_not_in_doubt() {
    let till = Till::new(|till, _, cx| {
        Box::pin(async move {
            till.mediator().send_with(task("before"), cx).await?;
            till.mediator().enqueue(task("enqueued")).await?;
            cx.sleep("month", 30 * DAY).await?;
            till.mediator().send_with(task("after"), cx).await.map(|()| 1)
        })
    })
    .on(Shop::on(App::with(|it| it.on_abandoned(OnAbandoned::Refuse))));
    assert_eq!(till.send(1).await, PENDING);
    till.work().await;
    till.pass(30 * DAY);
    till.work().await;
    assert_eq!((till.result().await, till.story()), (Ok(1), "before, enqueued, after".into()));
}

#[tokio::test(start_paused = true)]
async fn a_parent_is_pending_for_as_long_as_its_child_and_is_never_parked() {
    let till = Till::new(|till, id, cx| {
        Box::pin(async move {
            match id {
                1 => Ok(cx.wait_for("paid", 30 * DAY).await?.unwrap()),
                _ => till.mediator().send_with(Pay(1), cx).await,
            }
        })
    });
    assert_eq!(till.send(2).await, PENDING);
    for _ in 0..10 {
        till.pass(DAY);
        till.work().await;
        assert_eq!(till.handle(2).result(secs(0)).await, PENDING);
        assert!(!till.record(2).await.is_unresolved());
    }
    assert_eq!(till.signal("paid", 5).await, Ok(Accepted));
    till.work_for(secs(61)).await;
    assert_eq!(till.handle(2).result(secs(0)).await, Ok(5));
}

#[tokio::test(start_paused = true)]
async fn a_parent_that_no_worker_will_finish_is_not_pending_but_must_be_retried() {
    let till = Till::checkout(DAY);
    let (engine, key) = (&till.shop.app.engine, RecordKey::new("parent", 1).unwrap());
    let send = async || {
        let parent = Operation::new(key.clone(), Fingerprint::of_bytes([]));
        let handler = async |cx| till.mediator().send_with(Pay(1), &cx).await;
        engine.run::<u32, Error, _>(parent, handler).await.map(|reply| reply.value)
    };
    assert_eq!(send().await, Err(Error::InProgress(secs(1))));
    assert!(engine.store().get(key.id()).await.unwrap().unwrap().is_unresolved());
    assert_eq!(engine.status(&key).await.unwrap().stage, Stage::Failed);

    assert_eq!((till.signal("paid", 5).await, send().await), (Ok(Accepted), Ok(5)));
    assert!(!engine.store().get(key.id()).await.unwrap().unwrap().is_unresolved());
}

#[tokio::test(start_paused = true)]
async fn a_child_that_waited_and_has_since_expired_is_told_that_it_may_have_run() {
    let till = Till::checkout(DAY);
    let mediator = finish_only_the_child(&till).await;
    till.pass(3 * RETENTION + DAY);
    mediator.worker().resume::<Order>().run_until_idle().await.unwrap();
    assert_eq!(till.story(), "charge 1, 1 got Some(5), ship 1, charge 1?");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_does_not_overlook_a_child_that_waits() {
    let mediator = Till::checkout(DAY).mediator();
    assert_eq!(mediator.send(Order(1)).await, PENDING);
    assert_eq!(mediator.command::<Order>(1).cancel().await.unwrap(), Cancellation::TooLate);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_a_worker_finishes_keeps_its_result_until_its_parent_has_completed() {
    let till = Till::checkout(DAY).on(Shop::on(App::with(|it| it.result_retention(secs(60)))));
    let mediator = finish_only_the_child(&till).await;
    let has_result_after = async |time| {
        till.pass(time);
        till.shop.store().records().purge_results(100).await.unwrap();
        till.result().await.is_ok()
    };
    assert!(has_result_after(secs(600)).await);
    assert_eq!(mediator.send(Order(1)).await, Ok(5));
    assert!(!has_result_after(secs(600)).await);
}

#[tokio::test(start_paused = true)]
async fn a_command_that_is_added_after_a_wait_does_not_count_as_the_undo_of_a_step_before_it() {
    let till = Till::new(|till, _, cx| {
        Box::pin(async move {
            till.step(cx, "ship").await?;
            cx.wait_for::<u32>("paid", DAY).await?;
            cx.on_final_error(task("refund"))?;
            Ok(cx.sleep("nap", DAY).await.map(|()| 1)?)
        })
    });
    assert_eq!(till.send(1).await, PENDING);
    assert_eq!((till.signal("paid", 5).await, till.send(1).await), (Ok(Accepted), PENDING));
    assert_eq!(till.handle(1).cancel().await.unwrap(), Cancellation::TooLate);
}

#[tokio::test(start_paused = true)]
async fn an_undo_whose_key_was_cancelled_or_refused_before_leaves_its_request_unresolved() {
    for is_cancelled in [true, false] {
        let (till, refund) = (Till::checkout(DAY), || task("refund 1"));
        till.shop.world.trouble("refund 1", [Trouble::Declines]);
        if is_cancelled {
            till.mediator().enqueue_after(DAY, refund()).await.unwrap();
            let cancel = till.mediator().command::<Task>("refund 1").cancel().await;
            assert_eq!(cancel.unwrap(), Cancellation::Done);
        } else {
            till.mediator().send(refund()).await.unwrap_err();
        }
        assert_eq!(till.send(1).await, PENDING);
        till.pass(DAY);
        till.work().await;
        assert_eq!(till.result().await, NOT_PAID);
        assert!(till.record(1).await.is_unresolved(), "{is_cancelled}");
    }
}
