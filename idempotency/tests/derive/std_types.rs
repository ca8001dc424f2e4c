//! The encoding of each standard type.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};
use std::marker::PhantomData;
use std::net::{IpAddr, SocketAddr};
use std::num::{NonZero, Wrapping};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use idempotency::{Canonical, Fingerprint, canonical};

use crate::support::{hex, shown};

#[test]
fn an_integer_takes_its_shortest_form_whatever_its_width() {
    assert_eq!([hex(&23_u8), hex(&23_i128), hex(&23_usize), hex(&23_isize)], ["17"; 4]);
    assert_eq!([hex(&24_u64), hex(&256_u32), hex(&65536_i64)], ["1818", "190100", "1a00010000"]);
    assert_eq!([hex(&-1_i8), hex(&-25_i64), hex(&i8::MIN)], ["20", "3818", "387f"]);
}

#[test]
fn only_an_integer_past_64_bits_is_a_bignum() {
    let limit = 1_i128 << 64;
    assert_eq!(hex(&(limit - 1)), "1bffffffffffffffff");
    assert_eq!(hex(&limit), "c249010000000000000000");
    assert_eq!(hex(&-limit), "3bffffffffffffffff");
    assert_eq!(hex(&(-limit - 1)), "c349010000000000000000");
    assert_eq!(hex(&u128::MAX), format!("c250{}", "ff".repeat(16)));
}

#[test]
fn a_float_takes_the_shortest_form_that_keeps_it() {
    let cases = [
        (1.5, "f93e00"),
        (65504.0, "f97bff"),
        (65505.0, "fa477fe100"),
        (2_f64.powi(-24), "f90001"),
        (2_f64.powi(-25), "fa33000000"),
        (1.1, "fb3ff199999999999a"),
        (1e300, "fb7e37e43c8800759c"),
        (f64::NEG_INFINITY, "f9fc00"),
    ];
    for (float, expected) in cases {
        assert_eq!(hex(&float), expected, "{float}");
    }
    assert_eq!(hex(&0.1_f32), hex(&f64::from(0.1_f32)));
}

#[test]
fn there_is_one_nan_and_one_zero() {
    let signalling = f64::from_bits(0x7ff0_0000_0000_0001);
    assert_eq!([hex(&f64::NAN), hex(&-f32::NAN), hex(&signalling)], ["f97e00"; 3]);
    assert_eq!([hex(&0.0_f64), hex(&-0.0_f64), hex(&-0.0_f32)], ["f90000"; 3]);
}

#[test]
fn every_half_float_and_its_neighbours_match_an_independent_encoder() {
    for half in 0..=u16::MAX {
        let [high, low] = half.to_be_bytes();
        let exact: f32 = ciborium::from_reader([0xf9, high, low].as_slice()).unwrap();
        let halfway = f32::from_bits(exact.to_bits() ^ 0x1000);
        for float in [exact, exact.next_up(), halfway] {
            if float.is_nan() || float == 0.0 {
                continue;
            }
            let mut expected = Vec::new();
            ciborium::into_writer(&float, &mut expected).unwrap();
            assert_eq!(canonical::to_bytes(&float).unwrap(), expected, "{float:e}");
        }
    }
}

#[test]
fn only_contiguous_bytes_are_a_byte_string() {
    let bytes = [1_u8, 2];
    let boxed: Box<[u8]> = bytes.into();
    let all = [shown(&bytes), shown(&bytes[..]), shown(&bytes.to_vec()), shown(&boxed)];
    assert_eq!(all, ["h'0102'"; 4]);
    let deque = VecDeque::from(bytes);
    let list = LinkedList::from(bytes);
    assert_eq!([shown(&[1_i8, 2]), shown(&deque), shown(&list), shown(&(1, 2))], ["[1, 2]"; 4]);
}

#[test]
fn a_wrapper_is_its_inner_value() {
    let text = (Box::new("a"), Rc::<str>::from("a"), Arc::new('a'), Cow::from("a"), &&"a");
    assert_eq!(shown(&text), r#"["a", "a", "a", "a", "a"]"#);
    let any: Box<dyn Canonical> = Box::new(3);
    assert_eq!(shown(&(NonZero::<u8>::MIN, Wrapping(2), any)), "[1, 2, 3]");
}

#[test]
fn some_is_wrapped_only_when_its_type_can_be_null() {
    assert_eq!(shown(&[None, Some(1)]), "[null, 1]");
    assert_eq!(shown(&[None, Some(())]), "[null, []]");
    assert_eq!(shown(&[None, Some(None), Some(Some(1))]), "[null, [null], [1]]");
    assert_eq!(shown(&Some(Box::new(Some(Some(1))))), "[[1]]");
    assert_eq!(shown(&Some([None, Some(1)])), "[null, 1]");
}

#[test]
fn maps_and_sets_are_sorted_by_encoding_not_by_value() {
    let entries = [(-1, 'a'), (100, 'b'), (10, 'c')];
    let maps = [shown(&HashMap::from(entries)), shown(&BTreeMap::from(entries))];
    assert_eq!(maps, [r#"{10: "c", 100: "b", -1: "a"}"#; 2]);

    let names = ["aa", "b", "ab"];
    let heap = BinaryHeap::from(names);
    let sets = [shown(&HashSet::from(names)), shown(&BTreeSet::from(names)), shown(&heap)];
    assert_eq!(sets, [r#"["b", "aa", "ab"]"#; 3]);
}

#[test]
fn times_are_seconds_rounded_down_and_nanoseconds() {
    let span = Duration::from_millis(1250);
    assert_eq!([shown(&span), shown(&(UNIX_EPOCH + span))], ["[1, 250000000]"; 2]);
    assert_eq!(shown(&(UNIX_EPOCH - span)), "[-2, 750000000]");
    assert_eq!(shown(&(UNIX_EPOCH - Duration::from_secs(3))), "[-3, 0]");
}

#[test]
fn addresses_results_ranges_and_markers_have_a_fixed_form() {
    assert_eq!(shown(&IpAddr::from([127, 0, 0, 1])), "h'7f000001'");
    assert_eq!(shown(&SocketAddr::from(([127, 0, 0, 1], 80))), "[h'7f000001', 80]");
    let scoped: SocketAddr = "[::1%3]:80".parse().unwrap();
    assert_eq!(shown(&scoped), "[h'00000000000000000000000000000001', 80, 0, 3]");
    assert_eq!(shown(&[Ok(1), Err(true)]), r#"[{"Ok": 1}, {"Err": true}]"#);
    assert_eq!(shown(&(1..3, 4..=5, PhantomData::<str>)), "[[1, 3], [4, 5], []]");
}

#[test]
fn the_streamed_hash_is_the_hash_of_the_bytes_at_every_buffer_boundary() {
    for before in 0..300 {
        for len in [0, 1, 63, 64, 127, 128, 129, 256, 1000] {
            let value = ("a".repeat(before), u64::MAX, "b".repeat(len), u64::MAX);
            let mut expected = Vec::new();
            ciborium::into_writer(&value, &mut expected).unwrap();
            assert_eq!(canonical::to_bytes(&value).unwrap(), expected);
            assert_eq!(Fingerprint::of(&value).unwrap(), Fingerprint::of_bytes(expected));
        }
    }
}
