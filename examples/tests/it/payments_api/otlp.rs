use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{StatusCode, Uri};
use reqwest::Version;
use tokio::net::TcpListener;

use super::server::{Site, send};

/// A mock collector, which keeps each path and body that it is sent.
struct Collector {
    url: String,
    received: Arc<Mutex<Vec<(Uri, Bytes)>>>,
}

impl Collector {
    async fn answering(status: StatusCode) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let collector = Self { url, received: Arc::default() };
        let received = Arc::clone(&collector.received);
        let keep = async move |uri: Uri, body: Bytes| {
            received.lock().unwrap().push((uri, body));
            status
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(keep)).into_future());
        collector
    }

    /// Protobuf keeps strings as they are, so they can be found without decoding it.
    fn text_at(&self, path: &str) -> String {
        let received = self.received.lock().unwrap();
        let bodies = received.iter().filter(|(uri, _)| uri.path() == path);
        bodies.map(|(_, body)| String::from_utf8_lossy(body)).collect()
    }
}

async fn pay_twice_and_stop(variable: &str, endpoint: &str) {
    let site = Site::new(None);
    let server = site.spawn(site.command(&[]).env(variable, endpoint)).await;
    for _ in 0..2 {
        assert_eq!(send(server.pay(Version::HTTP_11, "order-77", 500)).await.status, 201);
    }
    assert_eq!(server.stop().await, 1);
}

#[tokio::test]
async fn traces_and_metrics_reach_the_collector_by_shutdown_and_hold_no_key() {
    let collector = Collector::answering(StatusCode::OK).await;
    pay_twice_and_stop("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url).await;

    let (traces, metrics) = (collector.text_at("/v1/traces"), collector.text_at("/v1/metrics"));
    assert_eq!(traces.matches("idempotency.request").count(), 2);
    for expected in ["service.name", "idempotency.store", "executed", "replayed"] {
        assert!(traces.contains(expected), "{expected} is not in {traces:?}");
    }
    for expected in ["payments-api", "idempotency.replayed", "idempotency.storage_latency"] {
        assert!(metrics.contains(expected), "{expected} is not in {metrics:?}");
    }
    for private in ["order-77", "test_shop", "USD"] {
        assert!(!traces.contains(private) && !metrics.contains(private), "{private} was exported");
    }
}

#[tokio::test]
async fn a_signal_can_have_an_endpoint_of_its_own() {
    let collector = Collector::answering(StatusCode::OK).await;
    let endpoint = format!("{}/numbers", collector.url);
    pay_twice_and_stop("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", &endpoint).await;
    assert!(collector.text_at("/numbers").contains("idempotency.requests"));
}

#[tokio::test]
async fn a_collector_that_refuses_harms_neither_payments_nor_the_shutdown() {
    let collector = Collector::answering(StatusCode::BAD_REQUEST).await;
    pay_twice_and_stop("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url).await;
    assert!(collector.text_at("/v1/traces").contains("idempotency.request"));
}
