use ciborium::Value;
use idempotency::{Canonical, IdempotencyError, IdempotentRequest, canonical};

pub(crate) fn hex(value: &(impl Canonical + ?Sized)) -> String {
    base16ct::lower::encode_string(&canonical::to_bytes(value).unwrap())
}

/// The encoding of `value` as an independent decoder reads it, in CBOR's diagnostic notation.
pub(crate) fn shown(value: &(impl Canonical + ?Sized)) -> String {
    notation(&decode(&canonical::to_bytes(value).unwrap()))
}

/// The same for the content of a request.
pub(crate) fn content(request: &impl IdempotentRequest) -> String {
    notation(&decode(&request.canonical_bytes().unwrap()))
}

/// The tenant parts and the key parts of a request, as `a/b:c/d`.
pub(crate) fn parts(request: &impl IdempotentRequest) -> String {
    let key = request.record_key().unwrap().expect("the request is guarded");
    let (tenant, key): (Vec<_>, Vec<_>) = (key.tenant_parts().collect(), key.key_parts().collect());
    format!("{}:{}", tenant.join("/"), key.join("/"))
}

/// Why `value` has no fingerprint.
pub(crate) fn refusal(value: &(impl Canonical + ?Sized)) -> String {
    match idempotency::Fingerprint::of(value) {
        Err(IdempotencyError::InvalidRequest { reason, .. }) => reason.into_owned(),
        other => panic!("expected InvalidRequest, got {other:?}"),
    }
}

pub(crate) fn decode(mut bytes: &[u8]) -> Value {
    let value = ciborium::from_reader(&mut bytes).unwrap();
    assert!(bytes.is_empty(), "bytes follow the item");
    value
}

fn notation(value: &Value) -> String {
    let list = |items: Vec<String>| items.join(", ");
    match value {
        Value::Null => "null".to_owned(),
        Value::Bool(value) => value.to_string(),
        Value::Integer(number) => i128::from(*number).to_string(),
        Value::Float(number) => format!("{number:?}"),
        Value::Text(text) => format!("{text:?}"),
        Value::Bytes(bytes) => format!("h'{}'", base16ct::lower::encode_string(bytes)),
        Value::Tag(tag, value) => format!("{tag}({})", notation(value)),
        Value::Array(elements) => format!("[{}]", list(elements.iter().map(notation).collect())),
        Value::Map(entries) => {
            let entry = |(key, value): &(_, _)| format!("{}: {}", notation(key), notation(value));
            format!("{{{}}}", list(entries.iter().map(entry).collect()))
        }
        other => panic!("{other:?} is not part of the format"),
    }
}
