//! What the derives make of each shape of type, and of each field option.

use std::collections::BTreeMap;

use idempotency::{Canonical, IdempotentRequest};

use crate::support::{content, parts, shown};

struct NoTraits;

#[test]
fn fields_are_sorted_by_length_then_bytes_whatever_their_order() {
    #[derive(Canonical)]
    struct Names {
        aa: u8,
        r#type: u8,
        é: u8,
        #[canonical(rename = "z")]
        renamed: u8,
        #[idempotency(rename = "b")]
        respelled: u8,
    }

    let names = Names { aa: 1, r#type: 2, é: 3, renamed: 4, respelled: 5 };
    assert_eq!(shown(&names), r#"{"b": 5, "z": 4, "aa": 1, "é": 3, "type": 2}"#);
}

#[test]
fn a_tuple_request_uses_positions_as_names() {
    #[derive(IdempotentRequest)]
    #[idempotency(scope = "s")]
    struct Post(u8, #[idempotency(key)] u8, #[idempotency(skip)] NoTraits, Option<u8>, u8);

    let post = Post(1, 2, NoTraits, None, 5);
    assert_eq!(content(&post), r#"{"0": 1, "4": 5}"#);
    assert_eq!(parts(&post), ":2");
}

#[test]
fn unit_newtype_and_tuple_structs_follow_the_table() {
    #[derive(Canonical)]
    struct Unit;
    #[derive(Canonical)]
    struct Empty {}
    #[derive(Canonical)]
    struct Newtype(u8);
    #[derive(Canonical)]
    struct Tagged(#[canonical(skip)] NoTraits, u8);
    #[derive(Canonical)]
    struct Pair(u8, Option<u8>);

    let all = (Unit, Empty {}, Newtype(1), Tagged(NoTraits, 2), Pair(3, None));
    assert_eq!(shown(&all), "[[], {}, 1, 2, [3, null]]");
}

#[test]
fn a_variant_is_its_name_or_a_map_from_its_name() {
    #[derive(Canonical)]
    enum Never {}

    #[derive(Canonical)]
    enum Method {
        Cash,
        #[canonical(rename = "Check")]
        Cheque,
        Empty(),
        Token(Option<u8>),
        Split(u8, u8),
        Card {
            last: u16,
            name: Option<Never>,
            #[canonical(skip)]
            _cvc: NoTraits,
        },
    }

    let card = Method::Card { last: 42, name: None, _cvc: NoTraits };
    assert_eq!(shown(&[Method::Cash, Method::Cheque]), r#"["Cash", "Check"]"#);
    assert_eq!(
        shown(&[Method::Empty(), Method::Token(None), Method::Split(1, 2), card]),
        r#"[{"Empty": []}, {"Token": null}, {"Split": [1, 2]}, {"Card": {"last": 42}}]"#
    );
}

#[test]
fn a_none_field_is_left_out_however_its_type_is_spelled_or_wrapped() {
    type Maybe = Option<u8>;

    #[derive(Canonical)]
    struct Note(Option<u8>);

    macro_rules! holder {
        ($type:ty) => {
            #[derive(Canonical)]
            struct Holder<T> {
                a: Maybe,
                b: $type,
                c: T,
                d: Box<Option<u8>>,
                e: Note,
            }
        };
    }
    holder!(Option<u8>);

    let holder = |x| Holder { a: x, b: x, c: x, d: Box::new(x), e: Note(x) };
    assert_eq!(shown(&holder(None)), "{}");
    assert_eq!(shown(&holder(Some(1))), r#"{"a": 1, "b": 1, "c": 1, "d": 1, "e": 1}"#);
}

#[test]
fn the_three_states_of_a_patch_field_differ() {
    #[derive(Canonical)]
    struct Patch {
        name: Option<Option<u8>>,
    }

    let patches = [None, Some(None), Some(Some(1))].map(|name| Patch { name });
    assert_eq!(shown(&patches), r#"[{}, {"name": null}, {"name": 1}]"#);
}

#[test]
fn a_default_field_is_left_out_only_at_its_default() {
    #[derive(Canonical)]
    struct Order {
        #[canonical(default)]
        tip: u32,
        #[canonical(default = "USD")]
        unit: String,
        #[canonical(default = Some(3))]
        tries: Option<u8>,
    }

    assert_eq!(shown(&Order { tip: 0, unit: "USD".into(), tries: Some(3) }), "{}");
    assert_eq!(
        shown(&Order { tip: 1, unit: String::new(), tries: None }),
        r#"{"tip": 1, "unit": "", "tries": null}"#
    );
}

#[test]
fn a_with_field_is_what_its_function_returns() {
    fn digits(card: &Option<NoTraits>) -> Option<u8> {
        card.as_ref().map(|_| 4)
    }

    #[derive(Canonical)]
    struct Payer {
        #[canonical(with = str::to_lowercase)]
        mail: String,
        #[canonical(with = "str::trim", default)]
        name: String,
        #[canonical(with = digits)]
        card: Option<NoTraits>,
    }

    let full = Payer { mail: "A@b".into(), name: " Al ".into(), card: Some(NoTraits) };
    assert_eq!(shown(&full), r#"{"card": 4, "mail": "a@b", "name": "Al"}"#);
    let bare = Payer { mail: "c".into(), name: String::new(), card: None };
    assert_eq!(shown(&bare), r#"{"mail": "c"}"#);
}

#[test]
fn a_request_inside_another_value_keeps_its_key_and_tenant() {
    #[derive(IdempotentRequest, Canonical)]
    #[idempotency(scope = "s", output = BTreeMap<u8, u8>, lease = "1s")]
    struct Post {
        #[idempotency(key)]
        id: u8,
        #[idempotency(tenant)]
        shop: u8,
        amount: u8,
        #[idempotency(skip)]
        _trace: NoTraits,
    }

    let post = Post { id: 1, shop: 2, amount: 3, _trace: NoTraits };
    assert_eq!(content(&post), r#"{"amount": 3}"#);
    assert_eq!(shown(&post), r#"{"id": 1, "shop": 2, "amount": 3}"#);
}
