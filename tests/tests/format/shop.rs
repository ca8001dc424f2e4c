//! The application whose records the fixtures hold. Its types are stored format too.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Request, Response};
use axum::{Router, routing::post};
use http_body_util::{BodyExt, Collected};
use idempotency::http::{Caller, IdempotencyLayer};
use idempotency::{
    Context, FinalError, Handler, Idempotency, IdempotencyError, IdempotentRequest, Mediator, Store,
};
use serde::{Deserialize, Serialize};
use tower::ServiceExt;

#[derive(IdempotentRequest)]
#[idempotency(scope = "payments.charge", output = Receipt, error = Error, final_errors)]
pub(crate) struct Charge {
    #[idempotency(key)]
    key: &'static str,
    #[idempotency(tenant)]
    merchant: &'static str,
    #[idempotency(tenant)]
    region: &'static str,
    pub(crate) cents: u64,
}

pub(crate) fn charge(key: &'static str) -> Charge {
    Charge { key, merchant: "Åsa", region: "eu", cents: 9995 }
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "payments.refund", output = Refunded, codec = json)]
pub(crate) struct Refund {
    #[idempotency(key)]
    key: &'static str,
    cents: u64,
}

pub(crate) const REFUND: Refund = Refund { key: "refunded", cents: 9995 };

/// It has each kind of value that MessagePack could write in more than one way.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    id: String,
    cents: u64,
    fee: i64,
    rate: f64,
    memo: Option<String>,
    status: Status,
    method: Method,
    raw: Vec<u8>,
    ledger: u128,
    host: IpAddr,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Status {
    Captured,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Method {
    Card { last4: u16 },
}

pub(crate) fn receipt() -> Receipt {
    Receipt {
        id: "pay_1".into(),
        cents: 9995,
        fee: -30,
        rate: 0.25,
        memo: None,
        status: Status::Captured,
        method: Method::Card { last4: 4242 },
        raw: vec![1, 200],
        ledger: 1 << 64,
        host: [192, 0, 2, 1].into(),
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Refunded {
    id: String,
    cents: u64,
}

pub(crate) fn refunded() -> Refunded {
    Refunded { id: "ref_1".into(), cents: 9995 }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Decline {
    Funds { short_by: u64 },
}

#[derive(Debug, PartialEq)]
pub(crate) enum Error {
    Declined(Decline),
    Refused(&'static str),
}

pub(crate) const DECLINED: Error = Error::Declined(Decline::Funds { short_by: 500 });

impl From<IdempotencyError> for Error {
    fn from(error: IdempotencyError) -> Self {
        Self::Refused(error.code())
    }
}

impl FinalError for Error {
    type Stored = Decline;

    fn to_final(&self) -> Option<Decline> {
        if let Self::Declined(decline) = self { Some(*decline) } else { None }
    }

    fn from_final(decline: Decline) -> Self {
        Self::Declined(decline)
    }
}

/// Notes each run's attempt, and whether it was recovering.
#[derive(Clone, Default)]
pub(crate) struct Runs(Arc<Mutex<Vec<(u32, bool)>>>);

impl Runs {
    fn note(&self, cx: &Context) {
        self.0.lock().unwrap().push((cx.attempt(), cx.is_recovering()));
    }
}

impl Handler<Charge> for Runs {
    async fn handle(&self, charge: Charge, cx: &mut Context) -> Result<Receipt, Error> {
        self.note(cx);
        if charge.key == "declined" { Err(DECLINED) } else { Ok(receipt()) }
    }
}

impl Handler<Refund> for Runs {
    async fn handle(&self, _: Refund, cx: &mut Context) -> Result<Refunded, IdempotencyError> {
        self.note(cx);
        Ok(refunded())
    }
}

fn response(key: &[u8]) -> Response<Body> {
    if key == b"refused" {
        let trailers = HeaderMap::from_iter([("x-sum".parse().unwrap(), 1.into())]);
        let body = http_body_util::Full::new(Bytes::from_static(b"\0\xff"))
            .with_trailers(async { Some(Ok::<_, Infallible>(trailers)) });
        let head = Response::builder().status(402).header("x-reason", &b"\xff"[..]);
        return head.body(Body::new(body)).unwrap();
    }
    let head = Response::builder().status(201).header("content-type", "application/json");
    head.header("link", "</a>").header("link", "</b>").body(r#"{"id":"pay_1"}"#.into()).unwrap()
}

pub(crate) struct Shop {
    pub(crate) mediator: Mediator<Runs>,
    router: Router,
}

impl Shop {
    pub(crate) fn new(store: &Arc<dyn Store>) -> Self {
        let engine = Idempotency::builder(Arc::clone(store)).store_timeout(Duration::from_secs(60));
        let (engine, runs) = (engine.build().unwrap(), Runs::default());
        let mediator = Mediator::new(runs.clone(), engine.clone());

        let layer = IdempotencyLayer::new(engine, Caller::header("x-tenant"))
            .store_statuses(|status| matches!(status.as_u16(), 201 | 402));
        let pay = async move |cx: Context, headers: HeaderMap| {
            runs.note(&cx);
            response(headers["idempotency-key"].as_bytes())
        };
        Self { mediator, router: Router::new().route("/payments", post(pay)).layer(layer) }
    }

    pub(crate) async fn post(&self, key: &str) -> Response<Collected<Bytes>> {
        let request = Request::post("/payments")
            .header("idempotency-key", key)
            .header("x-tenant", "acme")
            .header("content-type", "application/json")
            .body(Body::from(r#"{ "cents": 9995 }"#));
        let (head, body) =
            self.router.clone().oneshot(request.unwrap()).await.unwrap().into_parts();
        Response::from_parts(head, body.collect().await.unwrap())
    }

    /// The runs since the last call.
    pub(crate) fn runs(&self) -> Vec<(u32, bool)> {
        std::mem::take(&mut self.mediator.handlers().0.lock().unwrap())
    }
}
