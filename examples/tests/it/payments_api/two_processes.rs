//! Two servers on one store, over both protocols.

use futures_util::future::{join, join_all};
use serde_json::json;

use super::server::{Site, VERSIONS, send, settle};

async fn racing_duplicates_charge_once_and_all_get_one_response(site: Site) {
    let options = ["--gateway-delay", "50ms"];
    let servers: [_; 2] = join(site.start(&options), site.start(&options)).await.into();
    for order in 0..8 {
        let key = format!("order-{order}");
        let tries = (0..8).map(|n| settle(servers[n % 2].pay(VERSIONS[n / 2 % 2], &key, 100)));
        let replies = join_all(tries).await;
        assert!(replies.iter().all(|reply| reply.status == 201), "{replies:?}");
        assert!(replies.iter().all(|reply| reply.body == replies[0].body), "{replies:?}");
        assert_eq!(replies.iter().filter(|reply| !reply.is_replay).count(), 1);
    }
    assert_eq!(send(servers[1].pay(VERSIONS[1], "order-0", 101)).await.status, 422);
    assert_eq!(servers[0].payments().await.len(), 8);
    let [a, b] = servers;
    assert_eq!(a.stop().await + b.stop().await, 8);
}

async fn a_shutdown_finishes_a_request_whose_client_has_gone(site: Site) {
    let other = site.start(&[]).await;
    for version in VERSIONS {
        let (mut slow, key) =
            (site.start(&["--gateway-delay", "1s"]).await, format!("{version:?}"));
        let first = tokio::spawn(slow.pay(version, &key, 100).send());
        slow.next_charge().await;
        first.abort();
        slow.stop().await;

        let retry = send(other.pay(version, &key, 100)).await;
        assert_eq!((retry.status, retry.is_replay), (201, true));
    }
    assert_eq!(other.payments().await.len(), 2);
    assert_eq!(other.stop().await, 0);
}

async fn the_other_server_recovers_a_crashed_request_with_its_downstream_key(site: Site) {
    let doomed = site.start(&["--gateway-delay", "1h", "--lease", "2s"]);
    let (mut doomed, mut other) = join(doomed, site.start(&[])).await;
    let first = tokio::spawn(doomed.pay(VERSIONS[0], "order", 100).send());
    let charge = doomed.next_charge().await;
    doomed.crash().await;
    first.await.unwrap().unwrap_err();

    let retry = settle(other.pay(VERSIONS[1], "order", 100)).await;
    assert_eq!((retry.status, retry.is_replay), (201, false));
    let again = charge.replace("attempt 1, recovering: false", "attempt 2, recovering: true");
    assert_eq!(other.next_charge().await, again);
    assert_eq!(other.payments().await, [retry.json()]);
}

async fn a_webhook_delivered_to_both_servers_counts_once(site: Site) {
    let servers: [_; 2] = join(site.start(&[]), site.start(&[])).await.into();
    let payment = send(servers[0].pay(VERSIONS[0], "order", 9995)).await.json()["id"].clone();
    let id = format!("evt_{}", fastrand::u64(..));
    let deliveries = (0..8).map(|n| {
        let event = json!({ "id": id, "payment": payment, "amount": 500, "delivery": n });
        settle(servers[n % 2].deliver(VERSIONS[n / 2 % 2], &event))
    });
    let replies = join_all(deliveries).await;
    assert!(replies.iter().all(|reply| reply.status == 204), "{replies:?}");
    assert_eq!(servers[1].payments().await[0]["refunded"], 500);
}

fn url(variable: &str) -> Option<String> {
    Some(std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: run tests/run")))
}

macro_rules! on {
    ($module:ident, $store:expr $(, #[$ignore:meta])?) => {
        mod $module {
            on!(@test racing_duplicates_charge_once_and_all_get_one_response, $store $(, $ignore)?);
            on!(@test a_shutdown_finishes_a_request_whose_client_has_gone, $store $(, $ignore)?);
            on!(@test the_other_server_recovers_a_crashed_request_with_its_downstream_key, $store $(, $ignore)?);
            on!(@test a_webhook_delivered_to_both_servers_counts_once, $store $(, $ignore)?);
        }
    };
    (@test $name:ident, $store:expr $(, $ignore:meta)?) => {
        #[tokio::test]
        $(#[$ignore])?
        async fn $name() {
            super::$name(super::Site::new($store)).await;
        }
    };
}

on!(on_sqlite, None);
on!(on_postgres, super::url("IDEMPOTENCY_TEST_POSTGRES_URL"), #[ignore = "needs PostgreSQL: run tests/run"]);
on!(on_redis, super::url("IDEMPOTENCY_TEST_REDIS_URL"), #[ignore = "needs Redis: run tests/run"]);
