//! A guarded service that counts its runs, and short ways to call it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use idempotency::http::{Caller, IdempotencyLayer};
use idempotency::store::{Query, Record};
use idempotency::{Context, Idempotency, MemoryStore, Store};
use tokio::sync::Semaphore;
use tower::ServiceExt;

#[derive(Clone)]
pub(crate) struct App {
    pub(crate) router: Router,
    pub(crate) store: MemoryStore,
    pub(crate) engine: Idempotency,
    runs: Arc<AtomicUsize>,
}

/// One call of the handler, numbered from 1.
pub(crate) struct Run {
    pub(crate) number: usize,
    pub(crate) request: Request,
}

impl Run {
    pub(crate) fn context(&self) -> Context {
        idempotency::http::context(self.request.extensions()).expect("the route is guarded")
    }
}

impl App {
    /// Answers every request with the number of its run.
    pub(crate) fn counting(configure: impl FnOnce(IdempotencyLayer) -> IdempotencyLayer) -> Self {
        Self::new(configure, async |run| format!("run {}", run.number))
    }

    pub(crate) fn new<F: Future<Output: IntoResponse> + Send>(
        configure: impl FnOnce(IdempotencyLayer) -> IdempotencyLayer,
        handler: impl FnOnce(Run) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        let (store, runs) = (MemoryStore::new(), Arc::new(AtomicUsize::new(0)));
        let (engine, counter) = (Idempotency::new(store.clone()), Arc::clone(&runs));
        let router = Router::new()
            .fallback(move |request| async move {
                let number = counter.fetch_add(1, SeqCst) + 1;
                handler(Run { number, request }).await.into_response()
            })
            .layer(configure(layer(&engine)));
        Self { router, store, engine, runs }
    }

    pub(crate) fn runs(&self) -> usize {
        self.runs.load(SeqCst)
    }

    pub(crate) async fn only_record(&self) -> Record {
        let listed = self.store.list(&Query::default()).await.unwrap().records;
        let [listed] = listed.try_into().expect("there is one record");
        // A listing leaves results out.
        self.store.get(listed.key.id()).await.unwrap().unwrap()
    }

    pub(crate) fn send(&self, ask: Ask) -> impl Future<Output = Reply> + use<> {
        ask.to(&self.router)
    }
}

pub(crate) fn layer(engine: &Idempotency) -> IdempotencyLayer {
    IdempotencyLayer::new(engine.clone(), Caller::header("X-Tenant-Id"))
}

pub(crate) fn engine() -> Idempotency {
    Idempotency::new(MemoryStore::new())
}

pub(crate) struct Ask(pub(crate) Request);

/// `POST /payments` from the tenant `acme`, with the key `k`.
pub(crate) fn ask() -> Ask {
    let request = Request::post("/payments").body(Body::empty()).unwrap();
    Ask(request).header("x-tenant-id", "acme").key("k")
}

impl Ask {
    pub(crate) fn method(mut self, method: &str) -> Self {
        *self.0.method_mut() = method.parse().unwrap();
        self
    }

    pub(crate) fn uri(mut self, uri: &str) -> Self {
        *self.0.uri_mut() = uri.parse().unwrap();
        self
    }

    pub(crate) fn key(self, key: impl AsRef<[u8]>) -> Self {
        self.header("idempotency-key", key)
    }

    pub(crate) fn keyless(self) -> Self {
        self.without("idempotency-key")
    }

    pub(crate) fn header(self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        self.without(name).also(name, value)
    }

    pub(crate) fn also(mut self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        let value = HeaderValue::from_bytes(value.as_ref()).unwrap();
        self.0.headers_mut().append(HeaderName::from_static(name), value);
        self
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.0.headers_mut().remove(name);
        self
    }

    pub(crate) fn body(self, body: impl Into<Body>) -> Self {
        Self(self.0.map(|_| body.into()))
    }

    pub(crate) fn json(self, json: &str) -> Self {
        self.header("content-type", "application/json").body(json.to_owned())
    }

    pub(crate) fn start(self, router: &Router) -> impl Future<Output = Response> + use<> {
        let response = router.clone().oneshot(self.0);
        async { response.await.unwrap() }
    }

    pub(crate) fn to(self, router: &Router) -> impl Future<Output = Reply> + use<> {
        let response = self.start(router);
        async { Reply::of(response.await).await }
    }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) trailers: Option<HeaderMap>,
}

impl Reply {
    pub(crate) async fn of(response: Response<impl BodyExt<Error: std::fmt::Debug>>) -> Self {
        let (head, body) = response.into_parts();
        let body = body.collect().await.unwrap();
        let trailers = body.trailers().cloned();
        Self { status: head.status, headers: head.headers, body: body.to_bytes(), trailers }
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub(crate) fn is_replay(&self) -> bool {
        self.headers.get("idempotency-replayed").is_some_and(|value| value == "true")
    }

    #[track_caller]
    pub(crate) fn assert_fresh(&self, text: &str) {
        assert_eq!((self.text(), self.is_replay()), (text, false));
    }

    #[track_caller]
    pub(crate) fn assert_replay(&self, text: &str) {
        assert_eq!((self.text(), self.is_replay()), (text, true));
    }

    #[track_caller]
    pub(crate) fn assert_problem(&self, status: u16, code: &str) {
        assert_eq!(self.status, status, "{self:?}");
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!((&self.json()["status"], &self.json()["code"]), (&status.into(), &code.into()));
    }
}

/// Holds a handler midway until the test lets it go.
#[derive(Clone)]
pub(crate) struct Gate(Arc<[Semaphore; 2]>);

impl Gate {
    pub(crate) fn new() -> Self {
        Self(Arc::new([Semaphore::new(0), Semaphore::new(0)]))
    }

    pub(crate) async fn pass(&self) {
        self.0[0].add_permits(1);
        drop(self.0[1].acquire().await);
    }

    pub(crate) async fn reached(&self) {
        self.0[0].acquire().await.unwrap().forget();
    }

    pub(crate) fn open(&self) {
        self.0[1].add_permits(1);
    }

    /// Like [`App::counting`], with this gate in the handler.
    pub(crate) fn app(&self, configure: impl FnOnce(IdempotencyLayer) -> IdempotencyLayer) -> App {
        let gate = self.clone();
        App::new(configure, |run| async move {
            gate.pass().await;
            format!("run {}", run.number)
        })
    }
}

/// A body of unknown length.
pub(crate) fn chunks(
    chunks: impl IntoIterator<Item: Into<Bytes>, IntoIter: Send + 'static>,
) -> Body {
    Body::from_stream(stream::iter(chunks).map(|chunk| Ok::<Bytes, Infallible>(chunk.into())))
}

/// A body that fails after its first chunk.
pub(crate) fn broken_body() -> Body {
    Body::from_stream(stream::iter([Ok("half"), Err(std::io::Error::other("the source failed"))]))
}

pub(crate) fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(9457);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
