//! The engine's side of telemetry. With no subscriber and no observer, it reads no clock and
//! allocates nothing.

use std::fmt;
use std::time::Duration;

use tokio::time::Instant;
use tracing::field::{Empty, debug, display};
use tracing::level_filters::LevelFilter;
use tracing::{Span, info_span};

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

    #[inline]
    pub(crate) fn store_call(&self, call: &'static str) -> StoreTrace<'_> {
        let span = if_traced(|| {
            info_span!(
                "idempotency.store",
                store = self.store,
                call,
                outcome = Empty,
                error = Empty,
                otel.status_code = Empty,
            )
        });
        let outcome = Outcome::Interrupted.name();
        StoreTrace { telemetry: self, call, span, started: self.start(), outcome }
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
        if_traced(|| {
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
        })
    }

    #[inline]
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

/// Where any crate turns on tracing's feature `log`, even a span that nobody wants has a cost.
#[inline]
fn if_traced(span: impl FnOnce() -> Span) -> Span {
    if LevelFilter::current() >= LevelFilter::INFO { span() } else { Span::none() }
}

/// One store call's span and timing. A call that is cut short has an outcome too.
pub(crate) struct StoreTrace<'a> {
    telemetry: &'a Telemetry,
    call: &'static str,
    span: Span,
    started: Option<Instant>,
    outcome: &'static str,
}

impl StoreTrace<'_> {
    pub(crate) fn span(&self) -> &Span {
        &self.span
    }

    #[inline]
    pub(crate) fn finish<T>(mut self, answer: Result<T, StoreError>) -> Result<T, StoreError> {
        self.outcome = if answer.is_ok() { "answered" } else { "failed" };
        if let Err(error) = &answer {
            self.span.record("error", display(error)).record("otel.status_code", "error");
        }
        if let Some(started) = self.started {
            let (store, call) = (self.telemetry.store, self.call);
            let (failed, duration) = (answer.is_err(), started.elapsed());
            self.telemetry.emit(&Event::StoreCall { store, call, failed, duration });
        }
        answer
    }
}

impl Drop for StoreTrace<'_> {
    #[inline]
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
