//! The steps of the example's README, on its default store.

use reqwest::Version;
use serde_json::json;

use super::server::{Site, send};

const HTTP: Version = Version::HTTP_11;

#[tokio::test]
async fn a_payment_is_made_once_and_replays_even_after_a_restart() {
    let site = Site::new(None);
    let server = site.start(&[]).await;
    let first = send(server.pay(HTTP, "order-1", 9995)).await;
    assert_eq!((first.status, first.is_replay), (201, false));
    assert_eq!(send(server.pay(HTTP, "order-1", 1)).await.json()["code"], "fingerprint_mismatch");
    assert_eq!(server.stop().await, 1);

    let server = site.start(&[]).await;
    let respelled = r#"{ "currency": "USD", "amount": 9995 }"#;
    let retry = send(server.pay(HTTP, "\"order-1\"", 0).body(respelled)).await;
    assert_eq!((retry.status, retry.is_replay, &retry.body), (201, true, &first.body));
    assert_eq!(server.payments().await, [first.json()]);
    assert_eq!(server.stop().await, 0);
}

#[tokio::test]
async fn a_payment_needs_a_merchant_and_a_key_and_each_merchant_has_its_own_keys() {
    let site = Site::new(None);
    let server = site.start(&[]).await;
    let first = send(server.pay(HTTP, "order-1", 5)).await;

    let bare = || server.post(HTTP, "/payments").json(&json!({ "amount": 5, "currency": "USD" }));
    let keyed = || bare().header("Idempotency-Key", "order-1");
    assert_eq!(send(keyed()).await.status, 401);
    assert_eq!(send(bare().bearer_auth("test_other")).await.json()["code"], "missing_key");

    let other = send(keyed().bearer_auth("test_other")).await;
    assert_eq!((other.status, other.is_replay), (201, false));
    assert_ne!(other.json()["id"], first.json()["id"]);
    assert_eq!(server.payments().await, [first.json()]);
}

#[tokio::test]
async fn a_declined_card_stays_declined() {
    let site = Site::new(None);
    let server = site.start(&[]).await;
    for is_replay in [false, true] {
        let reply = send(server.pay(HTTP, "order-2", 5_000_000)).await;
        assert_eq!((reply.status, reply.is_replay), (402, is_replay));
    }
    assert!(server.payments().await.is_empty());
    assert_eq!(server.stop().await, 1);
}

#[tokio::test]
async fn a_webhook_is_refused_if_it_is_unsigned_early_or_altered() {
    let site = Site::new(None);
    let server = site.start(&[]).await;
    let payment = send(server.pay(HTTP, "order-1", 9995)).await.json()["id"].clone();
    let event = |amount| json!({ "id": "evt_1", "payment": payment, "amount": amount });
    let early = json!({ "id": "evt_2", "payment": "pay_unknown", "amount": 1 });

    assert_eq!(send(server.post(HTTP, "/webhooks/refunds").json(&event(500))).await.status, 401);
    assert_eq!(send(server.deliver(HTTP, &early)).await.status, 404);
    assert_eq!(send(server.deliver(HTTP, &event(500))).await.status, 204);
    let altered = send(server.deliver(HTTP, &event(600))).await;
    assert_eq!(altered.json()["code"], "fingerprint_mismatch");
    assert_eq!(server.payments().await[0]["refunded"], 500);
}

#[tokio::test]
async fn a_store_that_cannot_be_opened_stops_the_program_with_the_reason() {
    let site = Site::new(Some("mongodb://host".to_owned()));
    let output = site.command(&[]).output().await.unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("unknown scheme"));
}
