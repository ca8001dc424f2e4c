//! A suspended command holds no task or lease, makes no calls, and is not unresolved.

use futures_util::future::join_all;
use idempotency::Delivery::Accepted;
use idempotency::store::Queue;
use idempotency::{
    Behavior, Context, Fingerprint, IdempotencyError, Mediator, Next, OnAbandoned, Operation,
    RecordKey, Stage,
};
use tokio::time::{Instant, sleep};

use super::support::{DAY, NOT_PAID, PENDING, Pay, Till};
use crate::support::{App, Call, Error, ms, secs, settle, tasks_alive};
use crate::workers::shop::{Shop, Trouble};

fn refusing() -> Shop {
    Shop::on(App::with(|it| it.on_abandoned(OnAbandoned::Refuse)))
}

#[tokio::test(start_paused = true)]
async fn it_is_healthy_and_outlasts_its_retention_and_a_retry_only_reads() {
    let till = Till::checkout(30 * DAY).on(refusing());
    assert_eq!(till.send(1).await, PENDING);
    settle().await;
    assert_eq!(tasks_alive(), 0);
    till.pass(29 * DAY);

    let (record, status) = (till.record(1).await, till.handle(1).status().await.unwrap());
    let until = record.entry.created_at + 30 * 24 * 3_600_000;
    assert_eq!(
        (status.stage, &*status.waits[0].name, status.waits[0].until),
        (Stage::Waiting, "paid", until)
    );
    assert_eq!((record.is_unresolved(), record.waits_until()), (false, Some(until)));
    assert_eq!(till.shop.store().backlog().await.unwrap(), Default::default());

    assert_eq!([till.send(1).await, till.result().await], [PENDING; 2]);
    till.mediator().enqueue(Pay(1)).await.unwrap();
    till.work().await;
    assert_eq!(till.record(1).await.entry, record.entry);

    // With no worker, the caller's retry finishes it.
    assert_eq!((till.signal("paid", 5).await, till.send(1).await), (Ok(Accepted), Ok(5)));
    assert_eq!(till.story(), "charge 1, 1 got Some(5), ship 1");
}

#[tokio::test(start_paused = true)]
async fn doubt_that_a_run_has_settled_is_gone_once_it_waits() {
    let till = Till::checkout(DAY);
    till.shop.world.trouble("charge 1", [Trouble::TimesOut]);
    assert_eq!([till.send(1).await, till.send(1).await], [Err(Error::Gateway), PENDING]);
    assert!(!till.record(1).await.is_unresolved());
    assert_eq!((till.signal("paid", 5).await, till.send(1).await), (Ok(Accepted), Ok(5)));
    assert_eq!(till.story(), "charge 1, charge 1?, 1 got Some(5), ship 1");
}

#[tokio::test(start_paused = true)]
async fn a_signal_wakes_it_at_once_from_its_own_process_and_within_a_second_from_another() {
    for (is_own, bound) in [(true, ms(0)), (false, secs(1))] {
        let till = Till::checkout(DAY);
        let sender = if is_own { till.clone() } else { till.peer() };
        let webhook = async {
            assert_eq!(till.send(1).await, PENDING);
            sleep(secs(20)).await;
            let sent_at = Instant::now();
            assert_eq!(sender.signal("paid", 5).await, Ok(Accepted));
            assert_eq!(till.handle(1).result(secs(5)).await, Ok(5));
            assert!(sent_at.elapsed() <= bound, "{:?}", sent_at.elapsed());
        };
        tokio::join!(till.work_for(secs(30)), webhook);
    }
}

#[tokio::test(start_paused = true)]
async fn waiters_outnumber_a_workers_slots_and_cost_it_no_call() {
    let (till, idle) = (Till::checkout(DAY), Till::checkout(DAY));
    till.mediator().enqueue_all((0..200).map(Pay)).await.unwrap();
    till.worker().concurrency(2).run_until_idle().await.unwrap();
    assert_eq!(till.shop.world.effects().len(), 200);

    let peer = till.peer();
    tokio::join!(peer.work_for(secs(60)), idle.work_for(secs(60)));
    assert!(peer.shop.store().calls().iter().all(|call| *call == Call::Take));
    assert!(peer.shop.store().count(Call::Take) < idle.shop.store().count(Call::Take) * 11 / 10);
}

#[tokio::test(start_paused = true)]
async fn callers_who_wait_for_one_result_share_one_poll() {
    let till = Till::checkout(DAY);
    assert_eq!(till.send(1).await, PENDING);
    let polls = async |callers: u64| {
        let peer = till.peer();
        let wait = async |n| {
            sleep(ms(n)).await;
            peer.handle(1).result(secs(60)).await
        };
        assert!(join_all((0..callers).map(wait)).await.iter().all(|it| *it == PENDING));
        peer.shop.store().count(Call::Get)
    };
    // Each has a first read, and a last.
    assert!(polls(100).await < polls(1).await + 2 * 100 + 10);
}

#[tokio::test(start_paused = true)]
async fn the_timeout_counts_from_the_first_run_and_a_deadline_cuts_it_short() {
    let till = Till::new(|_, _, cx| {
        Box::pin(async move {
            let (_, paid) = tokio::try_join!(cx.sleep("nap", DAY), cx.wait_for("paid", 2 * DAY))?;
            paid.ok_or(Error::Declined(0))
        })
    });
    assert_eq!(till.send(1).await, PENDING);
    for result in [PENDING, NOT_PAID] {
        till.pass(DAY);
        till.work().await;
        assert_eq!(till.result().await, result);
    }

    let till = Till::checkout(200 * DAY);
    assert_eq!(till.send(1).await, PENDING);
    till.pass(100 * DAY);
    till.work().await;
    assert_eq!(
        (till.result().await, till.story()),
        (Err(Error::Refused("cancelled")), "charge 1, refund 1".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_outside_any_step_keeps_a_waiting_command_from_being_cancelled() {
    let till = Till::new(|till, _, cx| {
        Box::pin(async move {
            till.shop.world.call("charge".into(), cx).await?;
            Ok(cx.sleep("nap", DAY).await.map(|()| 1)?)
        })
    });
    assert_eq!(till.send(1).await, PENDING);
    assert!(!till.record(1).await.is_unresolved());
    assert_eq!(till.handle(1).cancel().await.unwrap(), idempotency::Cancellation::TooLate);
}

/// It runs the handler twice, and makes a success of whatever that gives.
struct Twice;

impl Behavior<Pay> for Twice {
    async fn call(&self, pay: Pay, cx: &mut Context, next: &impl Next<Pay>) -> Result<u32, Error> {
        let _ = next.run(pay.clone(), cx).await;
        next.run(pay, cx).await.or(Ok(0))
    }
}

#[tokio::test(start_paused = true)]
async fn a_behavior_cannot_run_it_again_once_it_is_put_away() {
    let till = Till::new(|till, _, cx| {
        Box::pin(async move {
            till.note("run".into()).await;
            Ok(cx.sleep("nap", DAY).await.map(|()| 1)?)
        })
    });
    let mediator = Mediator::new(till.clone(), (till.shop.app.engine.clone(), Twice));
    assert_eq!((mediator.send(Pay(1)).await, till.story()), (PENDING, "run".into()));
}

#[tokio::test(start_paused = true)]
async fn only_a_resumable_handler_can_wait_and_only_outside_steps_and_transactions() {
    let misuse = Err(Error::Refused("misuse"));
    for case in 0..4 {
        let till = Till::new(move |till, _, cx| {
            Box::pin(async move {
                match case {
                    0 => cx.step("step", async |_| cx.sleep("nap", DAY).await).await?,
                    1 => till.shop.store().transaction(cx).await?.write(1),
                    2 => cx.sleep("nap", secs(0)).await?,
                    _ => cx.sleep("", DAY).await?,
                }
                Ok(cx.sleep("nap", DAY).await.map(|()| 1)?)
            })
        });
        assert_eq!(till.send(1).await, misuse, "{case}");
    }
    let operation =
        Operation::<()>::new(RecordKey::new("direct", 1).unwrap(), Fingerprint::of_bytes(""));
    let ran =
        App::new().engine.run(operation, async |cx: Context| cx.sleep("nap", DAY).await).await;
    assert!(matches!(ran, Err(IdempotencyError::Misuse { .. })));
    assert_eq!(Context::for_test().wait_for::<u8>("paid", DAY).await.unwrap(), None);
}
