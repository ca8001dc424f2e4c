//! Why a request was refused, and whether its handler ran.

use std::borrow::Cow;
use std::time::Duration;

use crate::store::{Misuse, StoreError, StoreErrorKind};

/// Any error, as a codec, a store or a fingerprint function reports it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync + 'static>;

/// Why a guarded request has no result.
///
/// Implement `From<IdempotencyError>` for your own error type, and these arrive as that type.
/// The handler did not run in this call, with three exceptions: after [`LeaseLost`] and
/// [`OutcomeUnknown`] it may have, and after [`Store`] it may have run in a shared transaction
/// that was rolled back.
///
/// No message holds a key, a payload or a result. Each variant has a constructor for use in tests.
///
/// [`LeaseLost`]: Self::LeaseLost
/// [`OutcomeUnknown`]: Self::OutcomeUnknown
/// [`Store`]: Self::Store
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum IdempotencyError {
    /// The scope, a tenant part or a key part is missing or breaks the rules of
    /// [`RecordKey`](crate::RecordKey).
    #[error("invalid idempotency key: {reason}")]
    #[non_exhaustive]
    InvalidKey {
        /// Which part broke which rule.
        reason: Cow<'static, str>,
    },

    /// The request cannot be fingerprinted, or its settings cannot be used.
    #[error("invalid request: {reason}")]
    #[non_exhaustive]
    InvalidRequest {
        /// What is wrong with it.
        reason: Cow<'static, str>,
    },

    /// Two request types use one scope, so one could replay the other's result.
    #[error("`{first}` and `{second}` both use the scope {scope:?}; give each its own")]
    #[non_exhaustive]
    ScopeClash {
        /// The shared scope.
        scope: &'static str,
        /// The type that used it first.
        first: &'static str,
        /// The type that was refused.
        second: &'static str,
    },

    /// A guarded request reached its handler without passing an `Idempotency`.
    #[error("the request did not pass an `Idempotency`; add one to the mediator's chain")]
    #[non_exhaustive]
    Unguarded,

    /// The key is already bound to a request with other content.
    #[error("this idempotency key was already used for a different request")]
    #[non_exhaustive]
    FingerprintMismatch,

    /// Another attempt holds the key.
    #[error("a request with this idempotency key is still in progress")]
    #[non_exhaustive]
    InProgress {
        /// How long that attempt's lease has left. It may finish sooner, or be renewed.
        retry_after: Duration,
    },

    /// The request completed earlier, but its result was not stored or no longer decodes.
    #[error("the request already completed, but its result is not available")]
    #[non_exhaustive]
    ResultUnavailable,

    /// The record was written in a format newer than this version of the library.
    #[error("the record was written by a newer version of the idempotency library")]
    #[non_exhaustive]
    UnsupportedRecord,

    /// The store failed or did not answer in time.
    #[error("{}", headline(source))]
    #[non_exhaustive]
    Store {
        /// The store's own report.
        source: StoreError,
    },

    /// The lease ran out and another attempt or an operator took the key. Their record stands.
    #[error("this attempt lost its lease on the idempotency key")]
    #[non_exhaustive]
    LeaseLost,

    /// An attempt ended without anyone knowing whether it took effect.
    #[error("an attempt with this idempotency key ended with an unknown outcome")]
    #[non_exhaustive]
    OutcomeUnknown,
}

impl IdempotencyError {
    /// A name for the variant that never changes, such as `fingerprint_mismatch`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::InvalidKey { .. } => "invalid_key",
            Self::InvalidRequest { .. } => "invalid_request",
            Self::ScopeClash { .. } => "scope_clash",
            Self::Unguarded => "unguarded",
            Self::FingerprintMismatch => "fingerprint_mismatch",
            Self::InProgress { .. } => "in_progress",
            Self::ResultUnavailable => "result_unavailable",
            Self::UnsupportedRecord => "unsupported_record",
            Self::Store { .. } => "store",
            Self::LeaseLost => "lease_lost",
            Self::OutcomeUnknown => "outcome_unknown",
        }
    }

    /// Whether sending the same request again, later, can get a result.
    ///
    /// A retry is always safe. When this is `false` it is pointless until the request or the
    /// program changes. `Store` counts as retryable whatever its source says, since the request
    /// itself is sound and giving it up would lose it. `UnsupportedRecord` does because a newer
    /// instance can answer, and `OutcomeUnknown` because the key is taken over or settled in time.
    pub fn is_retryable(&self) -> bool {
        matches!(
            self,
            Self::InProgress { .. }
                | Self::UnsupportedRecord
                | Self::Store { .. }
                | Self::LeaseLost
                | Self::OutcomeUnknown
        )
    }

    /// Whether the request may have taken effect although it has no result.
    pub(crate) fn leaves_doubt(&self) -> bool {
        matches!(self, Self::LeaseLost | Self::OutcomeUnknown)
    }

    /// Makes an [`InvalidKey`](Self::InvalidKey).
    pub fn invalid_key(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::InvalidKey { reason: reason.into() }
    }

    /// Makes an [`InvalidRequest`](Self::InvalidRequest).
    pub fn invalid_request(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::InvalidRequest { reason: reason.into() }
    }

    /// Makes a [`ScopeClash`](Self::ScopeClash).
    pub fn scope_clash(scope: &'static str, first: &'static str, second: &'static str) -> Self {
        Self::ScopeClash { scope, first, second }
    }

    /// Makes an [`Unguarded`](Self::Unguarded).
    pub fn unguarded() -> Self {
        Self::Unguarded
    }

    /// Makes a [`FingerprintMismatch`](Self::FingerprintMismatch).
    pub fn fingerprint_mismatch() -> Self {
        Self::FingerprintMismatch
    }

    /// Makes an [`InProgress`](Self::InProgress).
    pub fn in_progress(retry_after: Duration) -> Self {
        Self::InProgress { retry_after }
    }

    /// Makes a [`ResultUnavailable`](Self::ResultUnavailable).
    pub fn result_unavailable() -> Self {
        Self::ResultUnavailable
    }

    /// Makes an [`UnsupportedRecord`](Self::UnsupportedRecord).
    pub fn unsupported_record() -> Self {
        Self::UnsupportedRecord
    }

    /// Makes a [`Store`](Self::Store) with a transient source.
    pub fn store(source: impl Into<BoxError>) -> Self {
        StoreError::transient(source).into()
    }

    /// Makes a [`LeaseLost`](Self::LeaseLost).
    pub fn lease_lost() -> Self {
        Self::LeaseLost
    }

    /// Makes an [`OutcomeUnknown`](Self::OutcomeUnknown).
    pub fn outcome_unknown() -> Self {
        Self::OutcomeUnknown
    }
}

impl From<StoreError> for IdempotencyError {
    fn from(source: StoreError) -> Self {
        match source.kind() {
            StoreErrorKind::UnsupportedRecord => Self::UnsupportedRecord,
            _ => Self::Store { source },
        }
    }
}

pub(crate) fn misuse(message: &'static str) -> IdempotencyError {
    StoreError::misuse(message).into()
}

/// A driver's words stay in the source, since programs often show an error's text to their clients.
fn headline(source: &StoreError) -> &'static str {
    source
        .get_ref()
        .downcast_ref()
        .map_or("the idempotency store failed", |Misuse(message)| message)
}
