//! The input is the value of an `Idempotency-Key` header, and then a key to put in quotes.

#![no_main]

use http::{HeaderMap, HeaderValue};
use idempotency::RecordKey;
use idempotency::http::IdempotencyKey;

libfuzzer_sys::fuzz_target!(|value: &[u8]| {
    let (key, sent) = (parse(value), value.trim_ascii());
    if !sent.starts_with(b"\"") {
        let expected = (is_key(sent) && !sent.contains(&b',')).then_some(sent);
        assert_eq!(key.as_deref().map(str::as_bytes), expected);
    } else if let Some(key) = &key {
        let rest = sent.strip_prefix(&*quoted(key.as_bytes())).expect("the key is what was sent");
        assert!(rest.is_empty() || rest.starts_with(b";"), "only parameters may follow");
    }
    if let Some(key) = &key {
        assert!(is_key(key.as_bytes()));
        RecordKey::new("http", key).expect("the engine takes every key that the layer does");
    }

    let unquoted = parse(&quoted(value));
    assert_eq!(unquoted.as_deref().map(str::as_bytes), is_key(value).then_some(value));

    if let Ok(value) = HeaderValue::from_bytes(value) {
        let mut headers = HeaderMap::new();
        headers.append("idempotency-key", value.clone());
        assert_eq!(IdempotencyKey::from_headers(&headers).ok().flatten().map(String::from), key);
        headers.append("idempotency-key", value);
        assert!(IdempotencyKey::from_headers(&headers).is_err());
    }
});

fn parse(value: &[u8]) -> Option<String> {
    IdempotencyKey::parse(value).ok().map(String::from)
}

fn is_key(text: &[u8]) -> bool {
    text.len() <= 255
        && text.iter().all(|byte| (b' '..=b'~').contains(byte))
        && text.iter().any(|&byte| byte != b' ')
}

fn quoted(key: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in key {
        quoted.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
        quoted.push(byte);
    }
    quoted.push(b'"');
    quoted
}
