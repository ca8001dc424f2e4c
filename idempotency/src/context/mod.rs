//! What a handler knows about its attempt, and what a caller learns about its result.

mod nested;
mod values;

use std::fmt;
use std::sync::{Arc, OnceLock};

pub(crate) use self::nested::Report;
use self::values::Values;
use crate::engine::Attempt;
use crate::store::Grant;
use crate::{DownstreamKey, Fingerprint, RecordId};

/// Travels with one request, from its caller through every behavior to its handler.
///
/// A **handler** reads which [attempt](Self::attempt) it is, whether it is
/// [recovering](Self::is_recovering), and the [key to hand downstream](Self::downstream_key).
/// A **caller** can [insert](Self::insert) values, pass the context to
/// [`Mediator::send_with`](crate::Mediator::send_with), and then ask for the result's
/// [origin](Self::origin).
#[derive(Default)]
pub struct Context {
    values: Values,
    guard: Guard,
    origin: Option<Origin>,
    /// Whether `origin` is that of this context's own request, which a nested send must not hide.
    is_answered: bool,
    /// What is known outside any attempt: how earlier ones ended, and the sends made meanwhile.
    notes: Report,
    /// The kind of store whose only writer is a handler further up this chain of sends.
    held_writer: Option<&'static str>,
    /// What downstream keys are made from, where there is no record.
    nonce: OnceLock<Box<RecordId>>,
}

#[derive(Default)]
enum Guard {
    #[default]
    None,
    Attempt(Arc<Attempt>),
    Test(Grant),
}

/// Where the result of a guarded request came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The handler ran in this call.
    Fresh,
    /// The handler ran in this call, but the store has not confirmed the record. It is retried in
    /// the background; if that never succeeds, the attempt counts as abandoned.
    Unrecorded,
    /// An earlier call's result was replayed.
    Replayed,
}

impl Context {
    /// An empty context, for a caller.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// A context for calling a handler directly in a unit test, as a first attempt.
    ///
    /// All test contexts give the same downstream keys, as attempts at one request would.
    pub fn for_test() -> Self {
        Self::for_test_attempt(1, false)
    }

    /// Like [`for_test`](Self::for_test), for a later attempt.
    pub fn for_test_attempt(attempt: u32, recovering: bool) -> Self {
        Self {
            guard: Guard::Test(Grant::new(attempt, recovering, false)),
            nonce: Box::new(RecordId::from_bytes([0; 32])).into(),
            ..Self::default()
        }
    }

    /// Adds a value, replacing any other of its type. Nested sends inherit it.
    pub fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        self.values.insert(value);
    }

    /// The value of type `T`, if one was inserted.
    pub fn get<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.values.get()
    }

    /// The number of this attempt, from 1.
    ///
    /// It rises with each claim of the key, so it can fence writes to another system. It starts
    /// again once the record expires, and is always 1 for an unguarded request.
    pub fn attempt(&self) -> u32 {
        self.grant().attempt
    }

    /// Whether any earlier attempt ended in doubt, so that its effect may already exist.
    pub fn is_recovering(&self) -> bool {
        self.grant().recovering
    }

    /// A key for the call named `name` to another system, the same on every attempt.
    ///
    /// Give each call that a handler makes its own name. An unguarded request gets new keys each
    /// time it is sent.
    pub fn downstream_key(&self, name: &str) -> DownstreamKey {
        if let Some(claim) = self.guarded_by().and_then(|attempt| attempt.claim()) {
            return DownstreamKey::new(claim.key.id(), &claim.fingerprint, name);
        }
        let nonce = self.nonce.get_or_init(|| Box::new(RecordId::from_bytes(rand::random())));
        DownstreamKey::new(nonce, &Fingerprint::from_parts(0, [0; 32]), name)
    }

    /// Says that the effect may or may not have happened, as when a gateway times out.
    ///
    /// If the handler then fails, its attempt is abandoned rather than released, and the next one
    /// [is recovering](Self::is_recovering). If it returns `Ok`, it has settled the question.
    pub fn mark_outcome_unknown(&mut self) {
        self.note(|notes| notes.in_doubt = true);
    }

    /// Whether this handler, or a request that it sent, has left the outcome in doubt.
    pub fn is_outcome_unknown(&self) -> bool {
        self.guarded_by().map_or(self.notes, |attempt| attempt.notes()).in_doubt
    }

    /// Whether a renewal found that another attempt or an operator has taken the key.
    ///
    /// The handler's result will then be discarded, so it should stop before its next effect.
    pub fn is_lease_lost(&self) -> bool {
        self.guarded_by().is_some_and(|attempt| attempt.is_lost())
    }

    /// Waits until [`is_lease_lost`](Self::is_lease_lost), which may be never.
    pub async fn lease_lost(&self) {
        match self.guarded_by() {
            Some(attempt) => attempt.lost().await,
            None => std::future::pending().await,
        }
    }

    /// Where the result of the last request sent with this context came from.
    ///
    /// It is `None` if that request was unguarded or was refused. A behavior outside the guard can
    /// read it once `next.run` returns, and what that behavior then sends does not change it.
    pub fn origin(&self) -> Option<Origin> {
        self.origin
    }

    /// Whether [`origin`](Self::origin) is [`Origin::Replayed`].
    pub fn is_replayed(&self) -> bool {
        self.origin() == Some(Origin::Replayed)
    }

    pub(crate) fn for_attempt(attempt: Arc<Attempt>) -> Self {
        Self { guard: Guard::Attempt(attempt), ..Self::default() }
    }

    #[inline]
    pub(crate) fn enter(&mut self, attempt: Arc<Attempt>) {
        self.guard = Guard::Attempt(attempt);
        (self.origin, self.is_answered) = (None, false);
    }

    #[inline]
    pub(crate) fn leave(&mut self, report: Report) {
        self.guard = Guard::None;
        (self.origin, self.is_answered) = (report.origin, true);
        // An outer behavior may try again, and fail without having learned anything.
        self.notes.in_doubt |= report.in_doubt;
        self.notes.curable = report.curable;
    }

    #[inline]
    pub(crate) fn guarded_by(&self) -> Option<&Arc<Attempt>> {
        match &self.guard {
            Guard::Attempt(attempt) => Some(attempt),
            Guard::None | Guard::Test(_) => None,
        }
    }

    fn grant(&self) -> Grant {
        match &self.guard {
            Guard::None => Grant::FIRST,
            Guard::Attempt(attempt) => attempt.grant(),
            Guard::Test(grant) => *grant,
        }
    }

    fn note(&mut self, change: impl FnOnce(&mut Report)) {
        match &self.guard {
            Guard::Attempt(attempt) => attempt.note(change),
            Guard::None | Guard::Test(_) => change(&mut self.notes),
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("attempt", &self.attempt())
            .field("recovering", &self.is_recovering())
            .field("origin", &self.origin())
            .finish_non_exhaustive()
    }
}
