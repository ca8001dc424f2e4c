//! The layer around plain tower services, with no axum.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use axum::body::Bytes;
use futures_util::FutureExt;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use idempotency::http::{Body, context};
use tower::timeout::error::Elapsed;
use tower::{Service, ServiceBuilder, ServiceExt};

use crate::support::{Reply, ask, engine, layer};

/// Takes a minute on its first attempt.
async fn slow<B>(request: Request<B>) -> Result<Response<String>, Infallible> {
    let cx = context(request.extensions()).unwrap();
    if cx.attempt() == 1 {
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
    Ok(Response::new(format!("recovering {}", cx.is_recovering())))
}

#[tokio::test]
async fn any_body_type_will_do() {
    type Odd = Full<VecDeque<u8>>;
    let service = ServiceBuilder::new().layer(layer(&engine())).service_fn(
        async |request: Request<Body<Odd>>| {
            let body: Bytes = request.into_body().collect().await?.to_bytes();
            Ok::<_, Infallible>(Response::new(Odd::new(body.iter().copied().rev().collect())))
        },
    );
    for is_replay in [false, true] {
        let request = ask().0.map(|_| Odd::new(VecDeque::from(*b"abc")));
        let reply = Reply::of(service.clone().oneshot(request).await.unwrap()).await;
        assert_eq!((reply.text(), reply.is_replay()), ("cba", is_replay));
    }
}

#[tokio::test(start_paused = true)]
async fn readiness_is_that_of_the_inner_service_and_every_path_gives_it_back() {
    // The limit panics if it is called without having been ready.
    let mut service = ServiceBuilder::new()
        .layer(layer(&engine()))
        .concurrency_limit(1)
        .service_fn(async |_| Ok::<_, Infallible>(Response::new(String::new())));
    let is_ready = |mut clone| {
        ServiceExt::<axum::extract::Request>::ready(&mut clone).now_or_never().is_some()
    };

    for request in [ask(), ask(), ask().keyless(), ask().method("GET"), ask().key("")] {
        ServiceExt::<axum::extract::Request>::ready(&mut service).await.unwrap();
        assert!(!is_ready(service.clone()));
        service.call(request.0).await.unwrap();
        assert!(is_ready(service.clone()));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outer_timeout_cancels_nothing() {
    let engine = engine();
    let service = ServiceBuilder::new()
        .timeout(Duration::from_secs(1))
        .layer(layer(&engine))
        .service_fn(slow);
    assert!(service.clone().oneshot(ask().0).await.unwrap_err().is::<Elapsed>());
    engine.drain().await;
    Reply::of(service.oneshot(ask().0).await.unwrap()).await.assert_replay("recovering false");
}

#[tokio::test(start_paused = true)]
async fn an_inner_services_error_is_passed_on_and_leaves_doubt() {
    let service = ServiceBuilder::new()
        .layer(layer(&engine()))
        .timeout(Duration::from_secs(1))
        .service_fn(slow);
    assert!(service.clone().oneshot(ask().0).await.unwrap_err().is::<Elapsed>());
    Reply::of(service.oneshot(ask().0).await.unwrap()).await.assert_fresh("recovering true");
}
