//! Fields marked `serde`.

use std::collections::HashMap;

use idempotency::Canonical;
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::support::{refusal, shown};

#[derive(Canonical)]
struct Holder<T> {
    #[canonical(serde)]
    x: T,
}

#[test]
fn a_plain_type_encodes_through_serde_as_its_derive_does() {
    #[derive(Canonical, Serialize)]
    struct Unit;

    #[derive(Canonical, Serialize)]
    struct Id(u128);

    #[derive(Canonical, Serialize)]
    enum Kind {
        A,
        B(Id),
        C(i8, f32),
        D { long: char, z: Option<bool> },
    }

    #[derive(Canonical, Serialize)]
    struct Order {
        kinds: Vec<Kind>,
        unit: Unit,
        absent: Option<u8>,
        cleared: Option<Option<u8>>,
        options: [Option<Option<u8>>; 3],
        map: HashMap<(u8, i64), String>,
    }

    let order = Order {
        kinds: vec![
            Kind::A,
            Kind::B(Id(u128::MAX)),
            Kind::C(-1, 0.1),
            Kind::D { long: 'é', z: None },
        ],
        unit: Unit,
        absent: None,
        cleared: Some(None),
        options: [None, Some(None), Some(Some(1))],
        map: (0..20).map(|n| ((n, -1), n.to_string())).collect(),
    };
    assert_eq!(shown(&Holder { x: &order }), format!(r#"{{"x": {}}}"#, shown(&order)));
}

#[test]
fn a_none_field_is_left_out() {
    assert_eq!(shown(&Holder { x: None::<u8> }), "{}");
    assert_eq!(shown(&Holder { x: Some(1) }), r#"{"x": 1}"#);
}

#[test]
fn json_null_differs_from_an_empty_array() {
    assert_eq!(shown(&Holder { x: json!([null, [], {}]) }), r#"{"x": [null, [], {}]}"#);
}

#[test]
fn flattened_fields_are_sorted_in_and_must_not_repeat_a_name() {
    #[derive(Serialize)]
    struct Flat {
        m: u8,
        #[serde(flatten)]
        rest: HashMap<&'static str, u8>,
    }

    let flat = |name| Holder { x: Flat { m: 1, rest: [("z", 2), (name, 3)].into() } };
    assert_eq!(shown(&flat("a")), r#"{"x": {"a": 3, "m": 1, "z": 2}}"#);
    assert_eq!(refusal(&flat("m")), "two keys of a map have the same encoding");
}

#[test]
fn a_serializer_error_is_reported_without_its_message() {
    struct Card;

    impl Serialize for Card {
        fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(serde::ser::Error::custom("4242 4242 is not valid"))
        }
    }

    assert_eq!(refusal(&Holder { x: [Card] }), "the `Serialize` of a value returned an error");
}
