use std::any::type_name;
use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Codec, FinalError, Json, MessagePack, ResultKind, ResultParts, StoredResult};
use crate::IdempotencyError;

/// How a `Result<T, E>` is stored: with which [`Codec`], and whether any error is final.
///
/// The derive makes one from `codec = ..` and `final_errors`.
pub struct Format<T, E> {
    encode_output: fn(&T) -> Encoded,
    decode_output: fn(ResultParts<'_>) -> Option<T>,
    encode_error: fn(&E) -> Option<Encoded>,
    decode_error: fn(ResultParts<'_>) -> Option<E>,
}

/// A result ready to store, or `None` if its codec failed.
pub(crate) type Encoded = Option<StoredResult>;

impl<T: Serialize + DeserializeOwned, E> Format<T, E> {
    /// Stores successes with the codec `C`. Every error frees the key.
    pub const fn new<C: Codec<T>>() -> Self {
        Self {
            encode_output: |output| encode::<C, T>(ResultKind::Output, output),
            decode_output: decode::<C, T>,
            encode_error: |_| None,
            decode_error: |_| None,
        }
    }

    /// Stores successes and final errors with the codec `C`.
    pub const fn with_final_errors<C>() -> Self
    where
        E: FinalError,
        C: Codec<T> + Codec<E::Stored>,
    {
        Self {
            encode_error: |error| {
                if error.wrapped().is_some_and(IdempotencyError::is_retryable) {
                    return None;
                }
                Some(encode::<C, E::Stored>(ResultKind::FinalError, &error.to_final()?))
            },
            decode_error: |parts| decode::<C, E::Stored>(parts).map(E::from_final),
            ..Self::new::<C>()
        }
    }
}

impl<T, E> Format<T, E> {
    /// For an entry point that encodes its results itself.
    #[cfg(feature = "http")]
    pub(crate) const OPAQUE: Self = Self {
        encode_output: |_| None,
        decode_output: |_| None,
        encode_error: |_| None,
        decode_error: |_| None,
    };

    pub(crate) fn encode_output(&self, output: &T) -> Encoded {
        (self.encode_output)(output)
    }

    /// `None` if the error is not final.
    pub(crate) fn encode_error(&self, error: &E) -> Option<Encoded> {
        (self.encode_error)(error)
    }

    pub(crate) fn decode(
        &self,
        stored: Option<&StoredResult>,
    ) -> Result<Result<T, E>, IdempotencyError> {
        let parts = stored.ok_or(IdempotencyError::ResultUnavailable)?.parts()?;
        let decoded = match parts.kind {
            ResultKind::Output => (self.decode_output)(parts).map(Ok),
            ResultKind::FinalError => (self.decode_error)(parts).map(Err),
        };
        decoded.ok_or_else(|| {
            let (output, codec) = (type_name::<T>(), parts.codec);
            tracing::warn!(
                incident = "result_not_decoded",
                output,
                ?codec,
                "a stored result does not decode as its type"
            );
            IdempotencyError::ResultUnavailable
        })
    }
}

// A codec's error is dropped here on purpose: serde's messages quote the value.
fn encode<C: Codec<T>, T>(kind: ResultKind, value: &T) -> Encoded {
    let mut body = Vec::with_capacity(128);
    C::encode(value, &mut body).ok()?;
    StoredResult::new(kind, C::NAME, &body)
}

fn decode<C: Codec<T>, T: Serialize + DeserializeOwned>(parts: ResultParts<'_>) -> Option<T> {
    match parts.codec {
        name if name == C::NAME => C::decode(parts.body).ok(),
        name if name == <MessagePack as Codec<T>>::NAME => MessagePack::decode(parts.body).ok(),
        name if name == <Json as Codec<T>>::NAME => Json::decode(parts.body).ok(),
        _ => None,
    }
}

impl<T, E> Clone for Format<T, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, E> Copy for Format<T, E> {}

impl<T, E> fmt::Debug for Format<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Format").finish_non_exhaustive()
    }
}
