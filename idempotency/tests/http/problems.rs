use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::response::IntoResponse;
use axum::routing::post;
use http::{Response, StatusCode};
use idempotency::http::{Problem, ProblemKind, Problems};
use idempotency::telemetry::{Event, Observer};
use idempotency::{Idempotency, IdempotencyError as Error, MemoryStore};

use crate::support::{App, Reply, ask, layer};

#[tokio::test]
async fn every_error_has_a_status_and_keeps_its_code() {
    for (error, status, retry_after) in [
        (Error::invalid_key("why"), 400, None),
        (Error::invalid_request("why"), 400, None),
        (Error::fingerprint_mismatch(), 422, None),
        (Error::in_progress(Duration::ZERO), 409, Some("1")),
        (Error::in_progress(Duration::from_millis(2001)), 409, Some("3")),
        (Error::lease_lost(), 409, Some("1")),
        (Error::result_unavailable(), 410, None),
        (Error::outcome_unknown(), 500, None),
        (Error::store("secret host"), 503, Some("1")),
        (Error::unsupported_record(), 503, Some("1")),
        (Error::scope_clash("secret", "secret::A", "secret::B"), 500, None),
        (Error::unguarded(), 500, None),
    ] {
        let problem = Problem::from(&error);
        let advice = problem.retry_after().map(|wait| wait.as_secs().to_string());
        assert_eq!((problem.status().as_u16(), advice.as_deref()), (status, retry_after));

        let reply = Reply::of(error.clone().into_response()).await;
        reply.assert_problem(status, error.code());
        assert_eq!(reply.headers.get("retry-after").map(|v| v.to_str().unwrap()), retry_after);
        assert!(!reply.text().contains("secret"), "{reply:?}");
    }
}

#[tokio::test]
async fn a_status_and_the_documentation_link_can_be_replaced() {
    let problems = Problems::new()
        .status(ProblemKind::FingerprintMismatch, StatusCode::CONFLICT)
        .documentation("https://example.com/retries");
    let app = App::counting(|layer| layer.problems(problems));
    app.send(ask()).await;

    let reply = app.send(ask().body("other")).await;
    reply.assert_problem(409, "fingerprint_mismatch");
    assert_eq!(reply.json()["type"], "https://example.com/retries#fingerprint_mismatch");
    assert_eq!(reply.json()["title"], "Idempotency key already used");
    app.send(ask().key("")).await.assert_problem(400, "invalid_key");
}

#[tokio::test]
async fn a_custom_rendering_keeps_the_status_retry_after_and_the_handlers_headers() {
    let problems = Problems::new().render(|problem| Response::new(problem.kind().code().into()));
    let app = App::new(
        |layer| layer.problems(problems),
        async |_| ([("x-request-id", "7")], Error::in_progress(Duration::from_secs(4))),
    );
    let refused = app.send(ask().key("")).await;
    assert_eq!((refused.status.as_u16(), refused.text()), (400, "invalid_key"));

    let reply = app.send(ask()).await;
    assert_eq!((reply.status.as_u16(), reply.text()), (409, "in_progress"));
    assert_eq!(reply.headers["retry-after"], "4");
    assert_eq!(reply.headers["x-request-id"], "7");
    assert!(!reply.headers.contains_key("content-type"));
}

#[tokio::test]
async fn a_problem_that_a_handler_styled_itself_is_left_alone() {
    let style = |status| Problems::new().status(ProblemKind::InProgress, status);
    let app = App::new(
        |layer| layer.problems(style(StatusCode::LOCKED)),
        move |_| async move {
            let problem = Error::in_progress(Duration::ZERO);
            style(StatusCode::TOO_EARLY).respond(problem).map(axum::body::Body::from)
        },
    );
    app.send(ask()).await.assert_problem(425, "in_progress");
}

#[derive(Default)]
struct Outcomes(Mutex<Vec<String>>);

impl Observer for Outcomes {
    fn observe(&self, event: &Event<'_>) {
        if let Event::Request { scope, outcome, .. } = event {
            self.0.lock().unwrap().push(format!("{scope} {}", outcome.name()));
        }
    }
}

#[tokio::test]
async fn each_keyed_request_is_reported_once_under_a_scope_with_no_path_in_it() {
    let outcomes = Arc::new(Outcomes::default());
    let engine =
        Idempotency::builder(MemoryStore::new()).observer(outcomes.clone()).build().unwrap();
    let layer = layer(&engine).keys_per_endpoint(true).max_request_body(1);
    let router = Router::new().route("/payments", post("ran")).layer(layer);
    for request in [
        ask(),
        ask(),
        ask().keyless(),
        ask().body("x"),
        ask().key(""),
        ask().without("x-tenant-id"),
        ask().body("xx"),
    ] {
        request.to(&router).await;
    }
    let names = [
        "executed",
        "replayed",
        "fingerprint_mismatch",
        "invalid_key",
        "invalid_key",
        "invalid_request",
    ];
    assert_eq!(*outcomes.0.lock().unwrap(), names.map(|name| format!("http {name}")));
}
