//! The settings that hold for one request.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderName, Method, StatusCode};

use super::{Caller, IdempotencyLayer, Problems, key};
use crate::{Fingerprint, Idempotency, Policy};

type Predicate<T> = Arc<dyn Fn(&T) -> bool + Send + Sync>;
type BodyHook = Arc<dyn Fn(&Parts, &Bytes) -> Option<Fingerprint> + Send + Sync>;
pub(super) type Override = Arc<dyn Fn(IdempotencyLayer) -> IdempotencyLayer + Send + Sync>;

/// Each field is explained at the method of [`IdempotencyLayer`] that sets it.
#[derive(Clone)]
pub(super) struct Rules {
    pub(super) engine: Idempotency,
    pub(super) caller: Caller,
    pub(super) enabled: bool,
    pub(super) methods: Vec<Method>,
    pub(super) require_key: bool,
    pub(super) key_header: HeaderName,
    pub(super) replayed_header: HeaderName,
    pub(super) scope: String,
    pub(super) keys_per_endpoint: bool,
    pub(super) policy: Policy,
    pub(super) max_request_body: usize,
    pub(super) buffer_timeout: Duration,
    pub(super) replays_header: Predicate<HeaderName>,
    pub(super) stores_status: Predicate<StatusCode>,
    pub(super) fingerprint_body: Option<BodyHook>,
    pub(super) problems: Problems,
    pub(super) overrides: Vec<(String, Override)>,
    /// What the overrides make of the other fields.
    routes: matchit::Router<Arc<Rules>>,
}

impl Rules {
    pub(super) fn new(engine: Idempotency, caller: Caller) -> Self {
        Self {
            engine,
            caller,
            enabled: true,
            methods: vec![Method::POST, Method::PUT, Method::PATCH],
            require_key: false,
            key_header: key::HEADER,
            replayed_header: HeaderName::from_static("idempotency-replayed"),
            scope: "http".to_owned(),
            keys_per_endpoint: false,
            policy: Policy::new(),
            max_request_body: 1024 * 1024,
            buffer_timeout: Duration::from_secs(5),
            replays_header: Arc::new(|_| true),
            stores_status: Arc::new(|&status| IdempotencyLayer::stores_by_default(status)),
            fingerprint_body: None,
            problems: Problems::new(),
            overrides: Vec::new(),
            routes: matchit::Router::new(),
        }
    }

    /// Derives each route's rules afresh, so that a route inherits settings made after it too.
    #[track_caller]
    pub(super) fn with_routes(mut self) -> Self {
        let overrides = std::mem::take(&mut self.overrides);
        self.routes = matchit::Router::new();
        let base = IdempotencyLayer(Arc::new(self.clone()));
        for (pattern, configure) in &overrides {
            if let Err(error) = self.routes.insert(pattern, configure(base.clone()).0) {
                panic!("cannot add the route {pattern:?}: {error}");
            }
        }
        Self { overrides, ..self }
    }

    pub(super) fn at<'r>(self: &'r Arc<Self>, path: &str) -> &'r Arc<Self> {
        if self.overrides.is_empty() {
            return self;
        }
        self.routes.at(path).map_or(self, |route| route.value.at(path))
    }
}
