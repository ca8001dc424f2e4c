//! The engine's side of telemetry. With no subscriber and no observer, it reads no clock and
//! allocates nothing.

use std::fmt;
use std::time::Duration;

use tokio::time::Instant;
use tracing::field::{Empty, debug, display};
use tracing::{Instrument, Span, info_span};

use super::{Event, Incident, Observer, Outcome};
use crate::store::{Grant, StoreError};
use crate::{Idempotency, IdempotencyError, RecordKey};

pub(crate) struct Telemetry {
    store: &'static str,
    pub(crate) observers: Vec<Box<dyn Observer>>,
    pub(crate) trace_keys: bool,
}

impl Telemetry {
    pub(crate) fn new(store: &'static str) -> Self {
        Self { store, observers: Vec::new(), trace_keys: false }
    }

    pub(crate) fn emit(&self, event: &Event<'_>) {
        for observer in &self.observers {
            observer.observe(event);
        }
    }

    pub(crate) fn request(&self, engine: &Idempotency, key: &RecordKey) -> Trace {
        let span = self.request_span(|| key.scope());
        if self.trace_keys && !span.is_disabled() {
            span.record("id", display(key.id()));
            span.record("tenant", debug(key.tenant_parts().collect::<Vec<_>>()));
            span.record("key", debug(key.key_parts().collect::<Vec<_>>()));
        }
        let observed = self.start().map(|at| (engine.clone(), key.scope().into(), at));
        Trace { span, observed, executed: false, outcome: Outcome::Interrupted }
    }

    /// Reports a request that was turned away before it had a key.
    pub(crate) fn refused(&self, scope: &str, error: &IdempotencyError) {
        self.request_span(|| scope).record("outcome", error.code());
        let outcome = Outcome::Error(error.code());
        self.emit(&Event::Request {
            scope,
            store: self.store,
            outcome,
            executed: false,
            duration: Duration::ZERO,
        });
    }

    pub(crate) async fn store_call<T>(
        &self,
        call: &'static str,
        future: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let span = info_span!(
            "idempotency.store",
            store = self.store,
            call,
            outcome = Empty,
            error = Empty,
            otel.status_code = Empty,
        );
        let started = self.start();
        let mut traced = StoreSpan { span, outcome: Outcome::Interrupted.name() };
        let answer = future.instrument(traced.span.clone()).await;
        traced.outcome = if answer.is_ok() { "answered" } else { "failed" };
        if let Err(error) = &answer {
            traced.span.record("error", display(error)).record("otel.status_code", "error");
        }
        if let Some(started) = started {
            let (failed, duration) = (answer.is_err(), started.elapsed());
            self.emit(&Event::StoreCall { store: self.store, call, failed, duration });
        }
        answer
    }

    pub(crate) fn incident(&self, key: &RecordKey, attempt: u32, incident: Incident) {
        let (scope, store) = (key.scope(), self.store);
        tracing::warn!(
            incident = incident.name(),
            scope,
            // The id is a hash, and is what an operator needs to find the record.
            id = %key.id(),
            attempt = i64::from(attempt),
            store,
            "{}",
            incident.message(),
        );
        self.emit(&Event::Incident { scope, store, incident });
    }

    fn request_span<'a>(&self, scope: impl FnOnce() -> &'a str) -> Span {
        info_span!(
            "idempotency.request",
            scope = scope(),
            store = self.store,
            outcome = Empty,
            attempt = Empty,
            id = Empty,
            tenant = Empty,
            key = Empty,
        )
    }

    fn start(&self) -> Option<Instant> {
        (!self.observers.is_empty()).then(Instant::now)
    }
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Telemetry")
            .field("observers", &self.observers.len())
            .field("trace_keys", &self.trace_keys)
            .finish()
    }
}

/// Records its outcome as it is dropped, so that a call which is cut short has one too.
struct StoreSpan {
    span: Span,
    outcome: &'static str,
}

impl Drop for StoreSpan {
    fn drop(&mut self) {
        self.span.record("outcome", self.outcome);
    }
}

/// One request's span and timing. It reports as it is dropped, so every request reports once.
pub(crate) struct Trace {
    span: Span,
    observed: Option<(Idempotency, Box<str>, Instant)>,
    executed: bool,
    outcome: Outcome,
}

impl Trace {
    pub(crate) fn span(&self) -> Span {
        self.span.clone()
    }

    pub(crate) fn running(&mut self, grant: Grant) {
        self.executed = true;
        // OpenTelemetry has no unsigned numbers, and would get one as text.
        self.span.record("attempt", i64::from(grant.attempt));
    }

    pub(crate) fn finish(mut self, outcome: Result<Outcome, &IdempotencyError>) {
        self.outcome = outcome.unwrap_or_else(|error| Outcome::Error(error.code()));
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        self.span.record("outcome", self.outcome.name());
        if let Some((engine, scope, started)) = &self.observed {
            let telemetry = engine.telemetry();
            telemetry.emit(&Event::Request {
                scope,
                store: telemetry.store,
                outcome: self.outcome,
                executed: self.executed,
                duration: started.elapsed(),
            });
        }
    }
}
