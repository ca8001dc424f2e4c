//! The types of other crates. The three time libraries agree, so a program can change its own.

#[cfg(feature = "uuid")]
#[test]
fn a_uuid_is_its_tagged_bytes() {
    let id = uuid::Uuid::from_u128(0x0011_2233_4455_6677_8899_aabb_ccdd_eeff);
    assert_eq!(crate::support::hex(&id), "d8255000112233445566778899aabbccddeeff");
}

#[cfg(feature = "bytes")]
#[test]
fn bytes_are_a_byte_string() {
    let both = (bytes::Bytes::from("a"), bytes::BytesMut::from("a"));
    assert_eq!(crate::support::shown(&both), "[h'61', h'61']");
}

#[cfg(feature = "rust_decimal")]
#[test]
fn a_decimal_ignores_trailing_zeros_and_the_sign_of_zero() {
    let shown = |text: &str| crate::support::shown(&text.parse::<rust_decimal::Decimal>().unwrap());
    assert_eq!(["3.85", "3.850"].map(shown), ["4([-2, 385])"; 2]);
    assert_eq!(["-100", "-100.00"].map(shown), ["4([0, -100])"; 2]);
    assert_eq!(["0", "-0.00"].map(shown), ["4([0, 0])"; 2]);
    assert_eq!(
        crate::support::hex(&rust_decimal::Decimal::MAX),
        "c48200c24cffffffffffffffffffffffff"
    );
}

#[cfg(any(feature = "chrono", feature = "jiff", feature = "time"))]
mod times {
    use crate::support::shown;

    /// A quarter of a second before 1970.
    const BEFORE_EPOCH: &str = "[-1, 750000000]";
    const CIVIL: &str = "[[2024, 2, 29], [13, 5, 9, 7]]";

    #[cfg(feature = "chrono")]
    #[test]
    fn chrono_instants_are_equal_in_every_offset() {
        use chrono::{DateTime, NaiveDate, TimeDelta};

        let instant = |text| shown(&DateTime::parse_from_rfc3339(text).unwrap());
        let same = ["1969-12-31T23:59:59.75Z", "1970-01-01T05:29:59.750+05:30"];
        assert_eq!(same.map(instant), [BEFORE_EPOCH; 2]);
        assert_ne!(instant("2016-12-31T23:59:60Z"), instant("2017-01-01T00:00:00Z"));
        assert_eq!(shown(&TimeDelta::milliseconds(-250)), BEFORE_EPOCH);
        let date = NaiveDate::from_ymd_opt(2024, 2, 29).unwrap();
        assert_eq!(shown(&date.and_hms_nano_opt(13, 5, 9, 7).unwrap()), CIVIL);
    }

    #[cfg(feature = "time")]
    #[test]
    fn time_instants_are_equal_in_every_offset() {
        use time::{Date, Month, OffsetDateTime, SignedDuration, Timestamp, UtcOffset};

        let utc = OffsetDateTime::from_unix_timestamp_nanos(-250_000_000).unwrap();
        let east = utc.to_offset(UtcOffset::from_hms(5, 30, 0).unwrap());
        let stamp = Timestamp::from_nanoseconds(-250_000_000).unwrap();
        assert_eq!(
            [shown(&utc), shown(&east), shown(&utc.to_utc()), shown(&stamp)],
            [BEFORE_EPOCH; 4]
        );
        assert_eq!(shown(&SignedDuration::milliseconds(-250)), BEFORE_EPOCH);
        let date = Date::from_calendar_date(2024, Month::February, 29).unwrap();
        assert_eq!(shown(&date.with_hms_nano(13, 5, 9, 7).unwrap()), CIVIL);
    }

    #[cfg(feature = "jiff")]
    #[test]
    fn jiff_instants_are_equal_in_every_zone() {
        use jiff::{SignedDuration, Timestamp, ZonedDateTime, civil, tz};

        let instant = Timestamp::from_millisecond(-250).unwrap();
        let east = ZonedDateTime::new(instant, tz::TimeZone::fixed(tz::offset(5)));
        assert_eq!([shown(&instant), shown(&east)], [BEFORE_EPOCH; 2]);
        assert_eq!(shown(&SignedDuration::from_millis(-250)), BEFORE_EPOCH);
        assert_eq!(shown(&civil::date(2024, 2, 29).at(13, 5, 9, 7)), CIVIL);
    }
}

/// These hold with and without serde_json's `preserve_order` and `arbitrary_precision`.
#[cfg(feature = "serde_json")]
mod json {
    use serde_json::{Value, json};

    use crate::support::{hex, refusal, shown};

    fn parse(text: &str) -> Value {
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn member_order_and_the_spelling_of_a_fraction_do_not_count() {
        let texts = [r#"{"aa": [1.50, -2, "x"], "b": null}"#, r#"{"b":null,"aa":[15e-1,-2,"x"]}"#];
        assert_eq!(
            texts.map(|text| shown(&parse(text))),
            [r#"{"b": null, "aa": [1.5, -2, "x"]}"#; 2]
        );
    }

    #[test]
    fn numbers_encode_equally_only_if_they_parsed_equal() {
        let pairs = [
            ("1", "1.0"),
            ("0.1", "0.10000000000000000000001"),
            ("9007199254740993", "9007199254740992"),
        ];
        for (a, b) in pairs.map(|(a, b)| (parse(a), parse(b))) {
            assert_eq!(hex(&a) == hex(&b), a == b, "{a} and {b}");
        }
    }

    #[test]
    fn some_null_differs_from_none_and_from_some_array_of_null() {
        assert_eq!(
            shown(&[None, Some(json!(null)), Some(json!([null]))]),
            "[null, [null], [[null]]]"
        );
    }

    #[test]
    fn a_deep_document_is_refused() {
        let wrap = |inner, _| {
            Value::Object([("a".to_owned(), Value::Array(vec![inner]))].into_iter().collect())
        };
        let deep = std::mem::ManuallyDrop::new((0..20_000).fold(Value::Null, wrap));
        assert!(refusal(&*deep).contains("128 levels"));
    }
}
