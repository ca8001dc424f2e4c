//! A holder's children, on its own entity and on others.

use super::support::{Act, Desk, Edit, edit};
use crate::support::{App, Error, secs};
use crate::workers::shop::Shop;

#[tokio::test(start_paused = true)]
async fn a_child_never_waits_for_its_parents_entity_and_does_not_free_it() {
    let desk = Desk::new();
    let parent = edit("parent", 1).then([
        Act::Sends("own".into(), 1),
        Act::Sends("other".into(), 2),
        Act::Waits,
    ]);
    desk.enqueue([parent, edit("next", 1)]).await;
    desk.work_for(secs(60)).await;
    assert_eq!((desk.story(), desk.is_idle(2).await), ("parent, own, other".into(), true));
}

#[tokio::test(start_paused = true)]
async fn two_that_each_need_the_others_entity_end_with_an_error() {
    for wait in [secs(0), secs(60)] {
        let desk = Desk(Shop::on(App::with(|it| it.wait(wait))));
        let cross = |name: &str, own, other| {
            let script = [
                Act::DoesUndoably(format!("hold {name}"), 9),
                Act::Takes(10),
                Act::Sends(format!("to {other}"), other),
            ];
            desk.send(edit(name, own).then(script))
        };
        let (a, b) = tokio::join!(cross("a", 1, 2), cross("b", 2, 1));
        assert!([a, b].contains(&Err(Error::Refused("child_refused"))));

        desk.work_for(secs(120)).await;
        let status = desk.handle("b").status().await.unwrap();
        assert_eq!(status.stage, idempotency::Stage::Parked);
        assert!(status.last_error.unwrap().contains("child_refused"));

        let _ = desk.handle("b").cancel().await.unwrap();
        let store = desk.0.store();
        let _ = idempotency::Store::settle(
            store,
            &desk.record("a").await.unwrap(),
            &idempotency::store::Settlement::Resume,
        )
        .await;
        desk.work_for(secs(120)).await;
        assert_eq!(desk.handle("a").result(secs(0)).await, Ok(()));
    }
}

#[tokio::test(start_paused = true)]
async fn children_that_their_parent_stops_waiting_for_take_turns_and_end_before_the_next_holder() {
    let desk = Desk::new();
    let slow = |name: &str| {
        Act::Starts(name.into(), 1, vec![Act::Takes(90_000), Act::Does(format!("{name} ends"))])
    };
    desk.enqueue([edit("parent", 1).then([slow("a"), slow("b")]), edit("next", 1)]).await;
    desk.work_for(secs(200)).await;
    assert_eq!(desk.story(), "parent, a, a ends, b, b ends, next");
    assert!(desk.is_idle(1).await);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_left_waiting_inherits_the_entity() {
    let desk = Desk::new();
    let child = Act::Starts("child".into(), 1, vec![Act::Waits, Act::Does("child ends".into())]);
    desk.enqueue([edit("parent", 1).then([child]), edit("next", 1)]).await;
    desk.work_for(secs(60)).await;
    assert_eq!(
        (desk.handle("parent").result(secs(0)).await, desk.story()),
        (Ok(()), "parent, child".into())
    );
    assert!(desk.handle("child").signal("go", &()).await.is_ok());
    desk.work_for(secs(1)).await;
    assert_eq!(desk.story(), "parent, child, child ends, next");
    assert!(desk.is_idle(1).await);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_its_entity_turned_away_does_not_keep_its_parent_from_being_cancelled() {
    let desk = Desk::new();
    desk.enqueue([edit("holder", 2).then([Act::Waits])]).await;
    desk.work_for(secs(1)).await;
    let script = [Act::DoesUndoably("charge".into(), 9), Act::Sends("ship".into(), 2)];
    let sent = desk.send(edit("order", 1).then(script)).await;
    assert_eq!(sent, Err(Error::InProgress(secs(1))));

    let cancel = desk.mediator().command::<Edit>("order").cancel().await;
    assert_eq!(cancel.unwrap(), idempotency::Cancellation::Done);
}
