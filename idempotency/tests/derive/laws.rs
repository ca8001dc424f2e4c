//! Equal values encode equally, unequal ones never do, and the bytes are deterministic CBOR.

use std::collections::{BTreeSet, HashMap, HashSet};

use ciborium::Value;
use idempotency::{Canonical, Fingerprint, canonical};
use proptest::collection::{hash_map, hash_set, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::decode;

/// Built from the shapes that are easiest to confuse, with few values of each, so that a flaw in
/// the encoding would soon make two of them collide.
#[derive(Debug, Clone, PartialEq, Canonical)]
enum Sample {
    Unit,
    Text(String),
    Number(i128),
    Float(f64),
    Bytes(Vec<u8>),
    Patch(Patch),
    Optional(Option<Wrapper>),
    Lists(Option<Option<Vec<Option<bool>>>>),
    Pair(String, String),
    Set(HashSet<Vec<i8>>),
    List(Vec<Sample>),
    Map(HashMap<Option<String>, Sample>),
}

#[derive(Debug, Clone, PartialEq, Canonical)]
struct Patch {
    a: Option<Option<bool>>,
    b: Wrapper,
    #[canonical(default = Some(true))]
    c: Option<bool>,
    #[canonical(default)]
    d: bool,
}

#[derive(Debug, Clone, PartialEq, Canonical)]
struct Wrapper(Box<Option<Option<()>>>);

fn samples() -> impl Strategy<Value = Sample> {
    let text = || "[ab]{0,2}";
    let flag = || option::of(any::<bool>());
    let wrapper = || option::of(option::of(Just(()))).prop_map(|inner| Wrapper(Box::new(inner)));
    let near_a_width = (0..127_u32, -1..=1_i128, prop_oneof![Just(1_i128), Just(-1)]);
    let leaf = prop_oneof![
        Just(Sample::Unit),
        text().prop_map(Sample::Text),
        near_a_width.prop_map(|(bits, off, sign)| Sample::Number(sign * (1 << bits) + off)),
        prop_oneof![
            any::<f64>(),
            any::<f32>().prop_map(f64::from),
            any::<i16>().prop_map(f64::from)
        ]
        .prop_map(Sample::Float),
        vec(0..2_u8, 0..3).prop_map(Sample::Bytes),
        (option::of(flag()), wrapper(), flag(), any::<bool>())
            .prop_map(|(a, b, c, d)| Sample::Patch(Patch { a, b, c, d })),
        option::of(wrapper()).prop_map(Sample::Optional),
        option::of(option::of(vec(flag(), 0..2))).prop_map(Sample::Lists),
        (text(), text()).prop_map(|(a, b)| Sample::Pair(a, b)),
        hash_set(vec(-1..2_i8, 0..3), 0..4).prop_map(Sample::Set),
    ];
    leaf.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Sample::List),
            hash_map(option::of(text()), inner, 0..4).prop_map(Sample::Map),
        ]
    })
}

fn config() -> Config {
    Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// An equal value in which each map and set has another hasher, and each zero the other sign.
fn rebuilt(sample: &Sample) -> Sample {
    match sample {
        Sample::Float(zero) if *zero == 0.0 => Sample::Float(-zero),
        Sample::Set(set) => Sample::Set(set.iter().cloned().collect()),
        Sample::List(list) => Sample::List(list.iter().map(rebuilt).collect()),
        Sample::Map(map) => Sample::Map(map.iter().map(|(k, v)| (k.clone(), rebuilt(v))).collect()),
        other => other.clone(),
    }
}

fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).unwrap();
    bytes
}

fn keys_ascend(value: &Value) -> bool {
    match value {
        Value::Array(elements) => elements.iter().all(keys_ascend),
        Value::Map(entries) => {
            entries.iter().map(|(key, _)| encode(key)).is_sorted_by(|a, b| a < b)
                && entries.iter().all(|(_, value)| keys_ascend(value))
        }
        _ => true,
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn equal_values_have_one_fingerprint(sample in samples()) {
        let other = rebuilt(&sample);
        prop_assert_eq!(&sample, &other);
        prop_assert_eq!(Fingerprint::of(&sample).unwrap(), Fingerprint::of(&other).unwrap());
    }

    #[test]
    fn an_independent_codec_reads_the_bytes_and_writes_the_same_back(sample in samples()) {
        let bytes = canonical::to_bytes(&sample).unwrap();
        let value = decode(&bytes);
        prop_assert!(keys_ascend(&value));
        prop_assert_eq!(&encode(&value), &bytes);
        prop_assert_eq!(Fingerprint::of(&sample).unwrap(), Fingerprint::of_bytes(bytes));
    }

    #[test]
    fn numbers_decode_to_themselves(numbers in any::<(u128, i128, i64, u32, f64, f32)>()) {
        let bytes = canonical::to_bytes(&numbers).unwrap();
        prop_assert_eq!(numbers, ciborium::from_reader(bytes.as_slice()).unwrap());
    }
}

/// Compares every pair in a large sample, which finds a collision far sooner than random pairs do.
#[test]
fn unequal_values_never_share_an_encoding() {
    let (strategy, mut runner) = (samples(), TestRunner::new(config()));
    let mut seen = HashMap::new();
    let mut repeated = BTreeSet::new();
    for _ in 0..10_000 {
        let sample = strategy.new_tree(&mut runner).unwrap().current();
        let bytes = canonical::to_bytes(&sample).unwrap();
        if let Some(earlier) = seen.insert(bytes.clone(), sample.clone()) {
            assert_eq!(earlier, sample);
            repeated.insert(bytes);
        }
    }
    assert!(seen.len() > 2000 && repeated.len() > 100, "the sample is too narrow or too sparse");
}
