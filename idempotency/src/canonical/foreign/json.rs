use serde_json::{Map, Number, Value};

use crate::canonical::cbor::NULL;
use crate::canonical::{Canonical, Encoded, Encoder};

const EMBEDDED_JSON: u64 = 262;

impl Canonical for Value {
    fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
        encoder.nullable(|encoder| match self {
            Self::Null => encoder.scalar(NULL),
            Self::Bool(value) => value.encode_canonical(encoder),
            Self::Number(number) => number.encode_canonical(encoder),
            Self::String(text) => text.encode_canonical(encoder),
            Self::Array(elements) => elements.encode_canonical(encoder),
            Self::Object(members) => members.encode_canonical(encoder),
        })
    }
}

impl Canonical for Map<String, Value> {
    fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
        encoder.map(self)
    }
}

impl Canonical for Number {
    fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
        if let Some(integer) = self.as_i128() {
            integer.encode_canonical(encoder)
        } else if let Some(float) = self.as_f64().filter(|&float| is_exactly(self, float)) {
            float.encode_canonical(encoder)
        } else {
            self.to_string().as_bytes().encode_canonical(encoder.tagged(EMBEDDED_JSON))
        }
    }
}

/// Any crate in a build can turn on serde_json's `arbitrary_precision`. A number then holds its
/// text, and rounding that to a float would make two amounts equal.
fn is_exactly(number: &Number, float: f64) -> bool {
    Number::from_f64(float).is_some_and(|rounded| {
        rounded == *number || significant_digits(&rounded) == significant_digits(number)
    })
}

fn significant_digits(number: &Number) -> String {
    let text = number.to_string();
    let before_exponent = text.chars().take_while(|c| !c.eq_ignore_ascii_case(&'e'));
    before_exponent.filter(char::is_ascii_digit).collect::<String>().trim_matches('0').to_owned()
}
