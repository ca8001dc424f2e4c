//! Values that have no fingerprint, and what fingerprinting may cost.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::ManuallyDrop;
use std::thread;

use idempotency::canonical::{Encoded, Encoder};
use idempotency::{Canonical, Fingerprint, IdempotentRequest};
use serde::Serialize;
use serde_json::Value;

use crate::support::{refusal, shown};

const TOO_DEEP: &str = "a value is nested deeper than 128 levels";

/// The values here are leaked, since dropping them would itself overflow the stack.
fn nested<T>(leaf: T, levels: usize, wrap: fn(&'static T) -> T) -> &'static T {
    (0..levels).fold(Box::leak(Box::new(leaf)), |inner, _| Box::leak(Box::new(wrap(inner))))
}

#[derive(Canonical, Serialize)]
struct List(Vec<&'static List>);

fn list(levels: usize) -> &'static List {
    nested(List(Vec::new()), levels - 1, |inner| List(vec![inner]))
}

#[derive(Canonical)]
struct ThroughSerde<T>(#[canonical(serde)] T);

#[test]
fn nesting_stops_at_exactly_128_levels() {
    assert!(Fingerprint::of(list(128)).is_ok());
    assert_eq!(refusal(list(129)), TOO_DEEP);
    assert!(Fingerprint::of(&ThroughSerde(list(128))).is_ok());
    assert_eq!(refusal(&ThroughSerde(list(129))), TOO_DEEP);
    assert_eq!(refusal(&[ThroughSerde(list(128))]), TOO_DEEP);
    assert!(Fingerprint::of(&BTreeMap::from([(1, list(127))])).is_ok());
    assert_eq!(refusal(&BTreeMap::from([(1, list(128))])), TOO_DEEP);
}

#[test]
fn no_way_of_recursing_overflows_a_small_stack() {
    #[derive(Canonical, Serialize)]
    struct Chain(Option<&'static Chain>);

    #[derive(Canonical, Serialize)]
    enum Expr {
        Zero,
        Not { of: &'static Expr },
    }

    #[derive(Canonical, PartialEq, Eq, PartialOrd, Ord)]
    struct Sets(BTreeSet<&'static Sets>);

    enum Untagged {
        End,
        More(&'static Untagged),
    }

    impl Canonical for Untagged {
        fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
            match self {
                Self::End => ().encode_canonical(encoder),
                Self::More(inner) => <&Self>::encode_canonical(inner, encoder),
            }
        }
    }

    const LEVELS: usize = 50_000;
    let check = || {
        let chain = nested(Chain(None), LEVELS, |inner| Chain(Some(inner)));
        let expr = nested(Expr::Zero, LEVELS, |of| Expr::Not { of });
        let sets = nested(Sets(BTreeSet::new()), LEVELS, |inner| Sets([inner].into()));
        let untagged = nested(Untagged::End, LEVELS, Untagged::More);
        let direct = [refusal(list(LEVELS)), refusal(chain), refusal(expr), refusal(untagged)];
        assert_eq!(direct, [TOO_DEEP; 4]);
        assert_eq!(refusal(sets), TOO_DEEP);
        assert_eq!(refusal(&ThroughSerde(list(LEVELS))), TOO_DEEP);
        assert_eq!(refusal(&ThroughSerde(chain)), TOO_DEEP);
        assert_eq!(refusal(&ThroughSerde(expr)), TOO_DEEP);
        let json = (0..LEVELS).fold(Value::Null, |inner, _| Value::Array(vec![inner]));
        assert_eq!(refusal(&ThroughSerde(&*ManuallyDrop::new(json))), TOO_DEEP);
    };
    // Half of what tokio gives a worker, in a build without optimization.
    thread::Builder::new().stack_size(1 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn a_cycle_that_branches_is_refused_without_walking_every_path() {
    #[derive(Canonical, Serialize)]
    struct Fork(&'static Fork, &'static Fork);

    static FORK: Fork = Fork(&FORK, &FORK);
    assert_eq!([refusal(&FORK), refusal(&ThroughSerde(&FORK))], [TOO_DEEP; 2]);
}

#[test]
fn a_cycle_of_one_newtype_is_refused_as_a_field_too() {
    #[derive(Canonical)]
    struct Loop(&'static Loop);

    #[derive(Canonical)]
    struct Holder {
        field: &'static Loop,
    }

    static LOOP: Loop = Loop(&LOOP);
    assert_eq!([refusal(&LOOP), refusal(&Holder { field: &LOOP })], [TOO_DEEP; 2]);
}

#[derive(Canonical, PartialEq, Eq, PartialOrd, Ord)]
struct Folded(#[canonical(with = str::to_lowercase)] &'static str);

#[test]
fn keys_that_encode_equally_are_refused_without_being_quoted() {
    let map = BTreeMap::from([(Folded("Secret"), 1), (Folded("secret"), 2)]);
    assert_eq!(refusal(&map), "two keys of a map have the same encoding");
}

#[test]
fn elements_of_a_set_that_encode_equally_both_count() {
    assert_eq!(shown(&BTreeSet::from([Folded("A"), Folded("a")])), r#"["a", "a"]"#);
}

#[test]
fn a_value_inside_many_maps_and_sets_is_encoded_once() {
    enum Nest<'a> {
        Leaf(&'a Cell<u32>),
        Map(Box<Self>),
        Set(Box<Self>),
    }

    impl Canonical for Nest<'_> {
        fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
            match self {
                Self::Leaf(visits) => visits.replace(visits.get() + 1).encode_canonical(encoder),
                Self::Map(inner) => encoder.map([(1, inner)]),
                Self::Set(inner) => encoder.set([inner]),
            }
        }
    }

    let visits = Cell::new(0);
    let wrap = |inner, _| Nest::Map(Box::new(Nest::Set(Box::new(inner))));
    Fingerprint::of(&(0..10).fold(Nest::Leaf(&visits), wrap)).unwrap();
    assert_eq!(visits.get(), 1);
}

#[test]
fn a_request_without_maps_sets_or_serde_allocates_nothing() {
    #[derive(Canonical)]
    enum Line {
        Item { sku: String, price: f64, tags: Vec<Option<char>> },
    }

    #[derive(IdempotentRequest)]
    #[idempotency(scope = "s")]
    struct Order {
        #[idempotency(key)]
        id: u8,
        lines: Vec<Line>,
        #[idempotency(default)]
        note: String,
        #[idempotency(with = str::trim)]
        name: String,
        scan: Option<Vec<u8>>,
    }

    let line = |_| Line::Item { sku: "sku".into(), price: 0.1, tags: vec![Some('x'), None] };
    let lines = (0..100).map(line).collect();
    let order =
        Order { id: 1, lines, note: "n".into(), name: " a".into(), scan: Some(vec![0; 9999]) };
    let allocations = allocation_counter::measure(|| assert!(order.fingerprint().is_ok()));
    assert_eq!(allocations.count_total, 0);
}
