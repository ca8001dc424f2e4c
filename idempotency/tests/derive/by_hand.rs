//! `Canonical` written by hand.

use idempotency::Canonical;
use idempotency::canonical::{Encoded, Encoder};

use crate::support::{refusal, shown};

struct By(fn(Encoder<'_>) -> Encoded);

impl Canonical for By {
    fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
        self.0(encoder)
    }
}

#[test]
fn fields_in_any_order_encode_as_the_derive_would() {
    #[derive(Canonical)]
    struct Derived {
        aa: u8,
        b: Option<Option<u8>>,
        c: Option<u8>,
    }

    let by_hand = By(|e| e.fields([("c", &None::<u8>), ("aa", &1), ("b", &Some(Some(2)))]));
    assert_eq!(shown(&by_hand), shown(&Derived { aa: 1, b: Some(Some(2)), c: None }));
}

#[test]
fn sets_and_maps_are_sorted_and_sequences_are_not() {
    assert_eq!(shown(&By(|e| e.set([2, 1]))), "[1, 2]");
    assert_eq!(shown(&By(|e| e.map([(2, 0), (1, 0)]))), "{1: 0, 2: 0}");
    assert_eq!(shown(&By(|e| e.sequence([2, 1]))), "[2, 1]");
    assert_eq!(shown(&By(|e| e.variant("V", &1))), r#"{"V": 1}"#);
    assert_eq!(shown(&By(|e| e.serialize(&(1, "a")))), r#"[1, "a"]"#);
}

#[test]
fn a_repeated_field_name_is_refused_even_if_one_is_absent() {
    let repeated = By(|e| e.fields([("a", &1), ("b", &1), ("a", &None::<u8>)]));
    assert_eq!(refusal(&repeated), "two fields have the same name");
}

#[test]
fn an_iterator_that_misreports_its_length_is_refused() {
    struct Claims(usize, std::ops::RangeTo<u8>);

    impl Iterator for Claims {
        type Item = u8;

        fn next(&mut self) -> Option<u8> {
            self.1.end = self.1.end.checked_sub(1)?;
            Some(self.1.end)
        }
    }

    impl ExactSizeIterator for Claims {
        fn len(&self) -> usize {
            self.0
        }
    }

    assert_eq!(shown(&By(|e| e.sequence(Claims(2, ..2)))), "[1, 0]");
    assert!(refusal(&By(|e| e.sequence(Claims(1, ..2)))).contains("length"));
    assert!(refusal(&By(|e| e.sequence(Claims(3, ..2)))).contains("length"));
}

#[test]
fn the_first_refusal_reaches_the_caller_from_any_depth() {
    let nested = (1, [By(|e| e.refuse("first"))], By(|e| e.refuse("second")), [2]);
    assert_eq!(refusal(&nested), "first");
    assert_eq!(refusal(&By(|e| e.set([By(|e| e.refuse("in a set"))]))), "in a set");
}

#[test]
fn passing_the_encoder_to_an_option_keeps_some_none_apart_from_none() {
    let inner_none = By(|e| None::<u8>.encode_canonical(e));
    assert_eq!(shown(&[None, Some(inner_none)]), "[null, [null]]");
}
