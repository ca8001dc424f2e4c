use std::sync::Arc;

use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::Span;

use super::{Idempotency, Ticket};
use crate::attempt::{Attempt, Child, Report};
use crate::store::{Grant, StoredResult};
use crate::telemetry::Trace;
use crate::{IdempotencyError, Origin, RecordKey};

/// Tells a request's parent and telemetry how it ended, even if it is dropped.
///
/// The fields drop in this order, so a request has been reported by the time `drain` returns.
pub(crate) struct Reporter {
    pub(super) child: Option<Child>,
    /// Set for a child request, whose errors are wrapped so that they are not mistaken for its
    /// parent's.
    child_scope: Option<Box<str>>,
    /// Its entity was busy, so its `InProgress` does not mean that anything ran under its key.
    pub(super) was_turned_away: bool,
    trace: Trace,
    busy: Option<TaskTrackerToken>,
}

impl Reporter {
    pub(crate) fn start(engine: &Idempotency, ticket: &Ticket<'_>) -> Self {
        let runtime = engine.runtime();
        let Some((key, _)) = &ticket.identity else {
            return Self::untraced("", None, ticket.parent.as_ref());
        };
        let (trace, busy) = (runtime.telemetry.request(key), Some(runtime.tasks.busy()));
        Self { trace, busy, ..Self::untraced(key.scope(), Some(key), ticket.parent.as_ref()) }
    }

    /// For a request in `scope` that claims no key.
    pub(crate) fn untraced(
        scope: &str,
        key: Option<&RecordKey>,
        parent: Option<&Arc<Attempt>>,
    ) -> Self {
        let child = Child::of(parent, key);
        let child_scope =
            child.as_ref().is_some_and(Child::has_keyed_ancestor).then(|| scope.into());
        Self { child, child_scope, was_turned_away: false, trace: Trace::NONE, busy: None }
    }

    pub(crate) fn child(&self) -> Option<&Child> {
        self.child.as_ref()
    }

    pub(crate) fn span(&self) -> Span {
        self.trace.span()
    }

    pub(super) fn running(&mut self, grant: Grant) {
        self.trace.running(grant);
    }

    pub(crate) fn let_drain_pass(&mut self) {
        self.busy = None;
    }

    pub(crate) fn end(
        self,
        ended: Result<Report, IdempotencyError>,
    ) -> Result<Report, IdempotencyError> {
        match ended {
            Ok(report) => Ok(self.tell(report)),
            Err(error) => Err(self.fail(error)),
        }
    }

    /// Reports a duplicate. `decoded` is its `stored` result after decoding.
    pub(crate) fn replayed<T>(
        self,
        stored: Option<&StoredResult>,
        origin: Origin,
        decoded: Result<T, IdempotencyError>,
    ) -> Result<(T, Report), IdempotencyError> {
        match decoded {
            Ok(value) => {
                Ok((value, self.tell(Report { origin: Some(origin), ..Report::of_replay(stored) })))
            }
            Err(error) => Err(self.fail(error)),
        }
    }

    /// Reports `error`, and returns it in the form that the request's sender should see.
    pub(crate) fn fail(mut self, error: IdempotencyError) -> IdempotencyError {
        let has_parent_stopped = self.child().is_some_and(|it| it.parent().machine().has_stopped());
        let scope = self.child_scope.take().filter(|_| !has_parent_stopped);
        let mut report = Report::of_error(&error);
        report.took_effect &= !self.was_turned_away;
        self.tell(report);
        match scope {
            Some(scope) => error.of_child(&scope),
            None => error,
        }
    }

    fn tell(self, report: Report) -> Report {
        if let Some(child) = self.child {
            child.end(report);
        }
        self.trace.finish(report.outcome);
        report
    }
}
