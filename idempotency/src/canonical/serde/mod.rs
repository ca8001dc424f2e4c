//! The way in for a type that has only `Serialize`.
//!
//! CBOR needs a map's length and order before its first entry, and serde promises neither, so the
//! value is first copied into a [`Tree`].

mod serializer;

use serde::Serialize;

use self::serializer::TreeSerializer;
use super::cbor::NULL;
use super::{Canonical, Encoded, Encoder};

/// A value in serde's data model.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "it holds a payload")]
pub enum Tree {
    /// It could not be serialized, for this reason.
    Refused(&'static str),
    /// `()`. It is null because that is what `serde_json::Value` and its like mean by it.
    Unit,
    Optional(Option<Box<Tree>>),
    Bool(bool),
    Signed(i128),
    Unsigned(u128),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    Sequence(Vec<Tree>),
    Map(Vec<(Tree, Tree)>),
    Fields(Vec<(&'static str, Tree)>),
    Variant(&'static str, Box<Tree>),
}

impl Tree {
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        value.serialize(TreeSerializer::ROOT).unwrap_or_else(|refusal| Self::Refused(refusal.0))
    }
}

impl Canonical for Tree {
    fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
        match self {
            Self::Refused(reason) => encoder.refuse(*reason),
            Self::Unit => encoder.nullable(|encoder| encoder.scalar(NULL)),
            Self::Optional(option) => option.encode_canonical(encoder),
            Self::Bool(value) => value.encode_canonical(encoder),
            Self::Signed(number) => number.encode_canonical(encoder),
            Self::Unsigned(number) => number.encode_canonical(encoder),
            Self::Float(number) => number.encode_canonical(encoder),
            Self::Text(text) => text.encode_canonical(encoder),
            Self::Bytes(bytes) => bytes.encode_canonical(encoder),
            Self::Sequence(elements) => elements.encode_canonical(encoder),
            Self::Map(entries) => encoder.map(entries.iter().map(|(key, value)| (key, value))),
            Self::Fields(fields) => {
                let fields = fields.iter().map(|(name, value)| (*name, value as &dyn Canonical));
                encoder.sorted_fields(&mut fields.collect::<Vec<_>>())
            }
            Self::Variant(name, content) => encoder.variant(name, content),
        }
    }

    fn __is_absent(&self, _: u16) -> bool {
        matches!(self, Self::Optional(None))
    }

    fn __encode_field(&self, encoder: Encoder<'_>) -> Encoded {
        match self {
            Self::Optional(option) => option.__encode_field(encoder),
            _ => self.encode_canonical(encoder),
        }
    }
}
