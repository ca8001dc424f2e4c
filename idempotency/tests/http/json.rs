use idempotency::http::canonical_json;
use proptest::prelude::*;
use serde_json::Value;

use crate::support::seeded;

fn canonical(json: &str) -> Option<String> {
    canonical_json(json.as_bytes()).map(|json| String::from_utf8(json).unwrap())
}

#[test]
fn each_value_has_one_spelling() {
    let spellings: &[(&str, &[&str])] = &[
        ("1e2", &["100", "100.0", "1E+2", "0.1e3", "10000e-2", "1e002", "0.00100e5"]),
        ("-25e-1", &["-2.5", "-2.50", "-0.25E1"]),
        ("1005e-1", &["100.5"]),
        ("7", &["7.000", "70e-1", " 7\r\n"]),
        ("0", &["-0", "0.000", "-0.0e-9", "0e999"]),
        ("1e999999999999", &["10e999999999998"]),
        ("1e9223372036854775809", &["100e9223372036854775807"]),
        (r#""å/😀""#, &[r#""\u00E5\/\ud83d\ude00""#]),
        (r#""\"\\\b\f\n\r\t\u001f""#, &[r#""\u0022\u005c\u0008\u000c\u000a\u000d\u0009\u001F""#]),
        (
            r#"{"":{},"a":[{"x":null,"y":true},[]],"b":false}"#,
            &[r#"{ "b" : false, "\u0061" : [ { "y" : true, "x" : null }, [ ] ], "" : { } }"#],
        ),
    ];
    for (expected, others) in spellings {
        for json in others.iter().chain([expected]) {
            assert_eq!(canonical(json).as_deref(), Some(*expected), "{json}");
        }
    }
}

#[test]
fn values_that_differ_however_slightly_stay_apart() {
    for (a, b) in [
        ("12345678901234567890", "12345678901234567891"),
        ("0.12345678901234567890", "0.12345678901234567891"),
        ("1e-400", "0"),
        ("1e400", "1e401"),
        ("1e99999999999999999998", "1e99999999999999999999"),
        ("1", "-1"),
        ("1", r#""1""#),
        (r#"{"a":null}"#, "{}"),
        ("[1,2]", "[2,1]"),
        ("[1,2]", "[12]"),
        (r#"["a","b"]"#, r#"["a\",\"b"]"#),
        (r#""a b""#, r#""ab""#),
        (r#""\u00e5""#, r#""a\u030a""#),
    ] {
        assert_ne!(canonical(a).unwrap(), canonical(b).unwrap());
    }
}

#[test]
fn malformed_text_and_repeated_members_have_no_canonical_form() {
    let malformed = ["", "{", "[1,]", "[1 2]", "01", "1.", "+1", "NaN", "{} {}", "\u{feff}{}"];
    let bad_strings = ["\"\n\"", r#""\x""#, r#""\ud800""#];
    let repeated = [r#"{"a":1,"b":2,"a":1}"#, r#"[{"x":{"a":1,"\u0061":2}}]"#];
    for json in malformed.into_iter().chain(bad_strings).chain(repeated) {
        assert_eq!(canonical(json), None, "{json}");
    }
    assert_eq!(canonical_json(b"\"\xff\""), None);
}

#[test]
fn nesting_stops_at_128_levels() {
    for (open, close) in [("[", "]"), (r#"{"a":"#, "}")] {
        let nested = |levels| format!("{}1{}", open.repeat(levels), close.repeat(levels));
        assert_eq!(canonical(&nested(128)), Some(nested(128)));
        assert_eq!(canonical(&nested(129)), None);
        assert_eq!(canonical(&nested(100_000)), None);
    }
}

fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        // With no zero at its end, an integer is its own canonical form.
        (-999..999).prop_map(|tens: i32| Value::from(tens * 10 + 1)),
        "[a-c\"\\\\{},:\n\u{1}å😀]{0,4}".prop_map(Value::from),
    ];
    leaf.prop_recursive(5, 48, 6, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::btree_map("[a-c\"\nå]{0,2}", inner, 0..6).prop_map(Value::from_iter),
        ]
    })
}

/// Writes `value` with its members shuffled, and with white space and escapes at random.
fn respell(value: &Value, rng: &mut fastrand::Rng) -> String {
    let escaped = |text: &str| -> String {
        text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
    };
    let json = match value {
        Value::Array(elements) => {
            format!("[{}]", Vec::from_iter(elements.iter().map(|v| respell(v, rng))).join(","))
        }
        Value::Object(members) => {
            let member = |(name, value): (&String, _)| {
                format!("{}:{}", respell(&name.as_str().into(), rng), respell(value, rng))
            };
            let mut members: Vec<_> = members.iter().map(member).collect();
            rng.shuffle(&mut members);
            format!("{{{}}}", members.join(","))
        }
        Value::String(text) if rng.bool() => format!("\"{}\"", escaped(text)),
        Value::Number(number) if rng.bool() => format!("{number}00.0e-2"),
        other => other.to_string(),
    };
    if rng.bool() { format!(" \t{json}\r\n") } else { json }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_canonical_form_keeps_the_value_and_ignores_the_spelling(value in values(), seed: u64) {
        let plain = canonical(&value.to_string()).unwrap();
        prop_assert_eq!(&serde_json::from_str::<Value>(&plain)?, &value);
        prop_assert_eq!(canonical(&respell(&value, &mut fastrand::Rng::with_seed(seed))), Some(plain));
    }

    #[test]
    fn a_number_keeps_its_value(number in r"-?(0|[1-9][01]{0,5})(\.[015]{1,6})?([eE][+-]?[0-9]{1,2})?") {
        prop_assert_eq!(canonical(&number).unwrap().parse::<f64>()?, number.parse::<f64>()?);
    }

    #[test]
    fn damaged_json_is_refused_or_settles_at_once(value in values(), at: prop::sample::Index, byte: u8) {
        let mut json = value.to_string().into_bytes();
        *at.get_mut(&mut json) = byte;
        if let Some(once) = canonical_json(&json) {
            prop_assert_eq!(canonical_json(&once), Some(once));
        }
    }
}
