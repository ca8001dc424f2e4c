//! What the inner service's answer means for the record, and what the client is then sent.

use std::marker::PhantomData;

use http::{HeaderValue, Response, StatusCode};

use super::buffer::buffer;
use super::rules::Rules;
use super::{Body, Problem, ProblemKind, stored};
use crate::IdempotencyError;
use crate::engine::{Attempt, Recorder, Verdict};
use crate::store::{ResultKind, StoredResult};

pub(super) struct Handled<R, E> {
    answer: Answer<R, E>,
    verdict: Verdict,
}

enum Answer<R, E> {
    Response(Response<Body<R>>),
    Failed(E),
    Refused(IdempotencyError),
}

impl<R: http_body::Body, E> Handled<R, E> {
    /// Judges a response, and reads its body if it is to be stored.
    pub(super) async fn of(response: Response<R>, attempt: &Attempt, rules: &Rules) -> Self {
        let verdict = verdict(&response, attempt, rules);
        let (kind, with): (_, fn(_) -> _) = match verdict {
            Verdict::Success(_) if attempt.claim().is_some() => {
                (ResultKind::Output, Verdict::Success)
            }
            Verdict::Final(_) if attempt.claim().is_some() => {
                (ResultKind::FinalError, Verdict::Final)
            }
            _ => return Self { answer: Answer::Response(response.map(Body::unread)), verdict },
        };
        let (head, body) = response.into_parts();
        let limit = rules.engine.max_result_size(&rules.policy).unwrap_or_default();
        let Ok(body) = buffer(body, limit, Some(rules.buffer_timeout)).await else {
            // None of it has been sent, so the client need not be shown a success that breaks off.
            tracing::warn!(scope = rules.scope, "the body of a guarded response failed");
            return Self { verdict: Verdict::Doubt, ..IdempotencyError::OutcomeUnknown.into() };
        };
        let response = Response::from_parts(head, body);
        let verdict = with(stored::encode(&response, kind, rules));
        Self { answer: Answer::Response(response), verdict }
    }
}

impl<R, E> Handled<R, E> {
    /// An error in place of a response, such as an inner timeout, says nothing of how far it got.
    pub(super) fn failed(error: E) -> Self {
        Self { answer: Answer::Failed(error), verdict: Verdict::Doubt }
    }

    pub(super) fn took_effect(&self) -> bool {
        matches!(self.verdict, Verdict::Success(_))
    }

    pub(super) fn respond(self, rules: &Rules) -> Result<Response<Body<R>>, E> {
        match self.answer {
            Answer::Response(mut response) => {
                rules.problems.restyle(&mut response);
                Ok(response)
            }
            Answer::Failed(error) => Err(error),
            Answer::Refused(error) => {
                Ok(rules.problems.respond(Problem::in_place_of(&error)).map(Body::from))
            }
        }
    }
}

impl<R, E> From<IdempotencyError> for Handled<R, E> {
    fn from(error: IdempotencyError) -> Self {
        Self { answer: Answer::Refused(error), verdict: Verdict::Failure }
    }
}

/// The verdict that the head of a response calls for, as yet without a result.
fn verdict<R>(response: &Response<R>, attempt: &Attempt, rules: &Rules) -> Verdict {
    let status = response.status();
    // A handler's own refusal, from `Mediator::send`, is about one moment and must not be replayed.
    let problem = Problem::behind(response).map(Problem::kind);
    let is_stored = problem.is_none() && (rules.stores_status)(&status);
    match problem {
        Some(ProblemKind::LeaseLost | ProblemKind::OutcomeUnknown) => Verdict::Doubt,
        // What follows a change of protocol is no body, and cannot be sent twice.
        _ if status == StatusCode::SWITCHING_PROTOCOLS => Verdict::Failure,
        _ if is_stored && status.as_u16() < 400 => Verdict::Success(None),
        _ if is_stored => Verdict::Final(None),
        None if status.is_success() && attempt.is_in_transaction() => Verdict::Success(None),
        _ if status.is_server_error() => Verdict::Doubt,
        _ => Verdict::Failure,
    }
}

/// Records and replays responses for the engine.
pub(super) struct Responses<'r, R, E>(&'r Rules, PhantomData<fn(R, E)>);

impl<'r, R, E> Responses<'r, R, E> {
    pub(super) fn new(rules: &'r Rules) -> Self {
        Self(rules, PhantomData)
    }
}

impl<R, E> Recorder for Responses<'_, R, E> {
    type Value = Handled<R, E>;

    fn judge(&self, handled: &Handled<R, E>) -> Verdict {
        handled.verdict.clone()
    }

    fn replay(&self, result: Option<&StoredResult>) -> Result<Handled<R, E>, IdempotencyError> {
        let mut response = stored::decode(result.ok_or(IdempotencyError::ResultUnavailable)?)?;
        let marker = const { HeaderValue::from_static("true") };
        let marked = response.headers_mut().try_insert(&self.0.replayed_header, marker);
        marked.map_err(|_| IdempotencyError::ResultUnavailable)?;
        Ok(Handled { answer: Answer::Response(response), verdict: Verdict::Success(None) })
    }
}
