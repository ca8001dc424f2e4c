//! What a response's status means for its record.

use http::{Method, Response, StatusCode};

use crate::attempt::{Attempt, AttemptEvent, Verdict};
use crate::http::rules::Rules;
use crate::http::wire::grpc;
use crate::http::{Body, Problem, ProblemKind};

/// The status that nginx and gRPC give a request that was cancelled.
const CANCELLED: u16 = 499;

/// What the layer must remember of a request in order to judge its response.
pub(crate) struct Asked {
    pub(crate) method: Method,
    pub(crate) has_route: bool,
}

impl Asked {
    /// Decides from the status what to do with the record. The caller fills in the result.
    pub(crate) fn verdict<R>(
        &self,
        response: &Response<Body<R>>,
        attempt: &Attempt,
        rules: &Rules,
    ) -> Verdict {
        if attempt.machine().met_pending() {
            attempt.note(AttemptEvent::Polled);
        }
        let status = grpc::effective_status(response);
        // A refusal that the handler passes on from `Mediator::send` may be temporary, so it is
        // never stored.
        let problem = problem_code(response);
        let is_stored = problem.is_none() && (rules.stores_status)(&status);
        let doubts = [ProblemKind::LeaseLost, ProblemKind::OutcomeUnknown].map(ProblemKind::code);
        let has_work_to_commit = attempt.commands.are_waiting()
            || if status.is_success() {
                attempt.transaction.is_open()
            } else {
                attempt.transaction.is_used()
            };
        match problem {
            Some(code) if doubts.contains(&code) => Verdict::Unknown,
            // The handler turned `Pending` into its own 202. Do not store that, since the client
            // polls by retrying.
            _ if status == StatusCode::ACCEPTED && attempt.machine().met_pending() => {
                Verdict::Error
            }
            // An inner timeout layer answers with these, after dropping the handler at an unknown
            // point.
            _ if status == StatusCode::REQUEST_TIMEOUT || status == CANCELLED => Verdict::Unknown,
            // The client sees a success, so the handler's writes and enqueued commands must commit.
            None if status.as_u16() < 400 && has_work_to_commit => Verdict::Output(None),
            // An upgraded connection has no body to store or replay.
            _ if status == StatusCode::SWITCHING_PROTOCOLS => Verdict::Error,
            _ if self.is_redirected_as_it_is(status) => Verdict::Error,
            _ if is_stored && status.as_u16() < 400 => Verdict::Output(None),
            _ if is_stored => Verdict::FinalError(None),
            // The client will not retry, so store the refusal as final and run the undos.
            None if self.is_refusal(response, status) && attempt.commands.has_undos() => {
                Verdict::FinalError(None)
            }

            _ if is_unimplemented_call(response, status) => Verdict::Error,
            _ if status.is_server_error() => Verdict::Unknown,
            _ => Verdict::Error,
        }
    }

    /// Whether the request was turned away before it reached its endpoint. Its key must stay
    /// unbound, since it may come back with the right path or credentials.
    pub(crate) fn never_arrived<R>(&self, response: &Response<Body<R>>) -> bool {
        let status = grpc::effective_status(response);
        matches!(status, StatusCode::UNAUTHORIZED | StatusCode::METHOD_NOT_ALLOWED)
            || (response.status() == StatusCode::NOT_FOUND && !self.has_route)
            || self.is_redirected_as_it_is(status)
            || is_unimplemented_call(response, status)
    }

    /// Whether it is a 4xx after which a client does not send the same request again.
    fn is_refusal<R>(&self, response: &Response<Body<R>>, status: StatusCode) -> bool {
        use StatusCode as S;
        let asks_for_a_retry = [S::CONFLICT, S::LOCKED, S::TOO_EARLY, S::TOO_MANY_REQUESTS];
        status.is_client_error()
            && !asks_for_a_retry.contains(&status)
            && !self.never_arrived(response)
    }

    /// Whether a client repeats the request at the new address. After a 301, it turns a POST into
    /// a GET, and repeats any other method.
    fn is_redirected_as_it_is(&self, status: StatusCode) -> bool {
        matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT)
            || (status == StatusCode::MOVED_PERMANENTLY && self.method != Method::POST)
    }
}

/// `UNIMPLEMENTED` is how a gRPC server says that it has no such route.
fn is_unimplemented_call<B>(response: &Response<B>, status: StatusCode) -> bool {
    status == StatusCode::NOT_IMPLEMENTED && response.status() == StatusCode::OK
}

fn problem_code<B>(response: &Response<B>) -> Option<&str> {
    let in_metadata = || response.headers().get(grpc::CODE)?.to_str().ok();
    Problem::behind(response).map(|problem| problem.kind().code()).or_else(in_metadata)
}
