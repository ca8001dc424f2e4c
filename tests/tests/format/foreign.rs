//! The types of other crates, which a new version of those crates must not move either.

use bytes::{Bytes, BytesMut};
use idempotency::Canonical;
use rust_decimal::Decimal;
use serde_json::json;
use uuid::Uuid;

use crate::golden::Golden;

/// 2024-02-29 13:05:09 UTC, and 7 nanoseconds.
const INSTANT: i64 = 1_709_211_909_000_000_007;

#[test]
fn every_foreign_type_keeps_its_fingerprint() {
    let mut golden = Golden::new(include_str!("golden/foreign.txt"));

    golden.value("uuid", Uuid::from_u128(0x0011_2233_4455_6677_8899_aabb_ccdd_eeff));
    golden.value("bytes", (Bytes::from("ab"), BytesMut::from("ab")));
    let decimal = |text: &str| text.parse::<Decimal>().unwrap();
    golden.value("decimal", [decimal("3.850"), decimal("-100.0"), decimal("-0.0"), Decimal::MAX]);
    golden.value("json", json!({"aa": [1, 1.0, -2.5, "x", true, u64::MAX], "c": {}, "b": null}));
    golden.value("optional_json", [None, Some(json!(null)), Some(json!(1))]);

    golden.value("chrono", in_chrono());
    let leap_second = chrono::DateTime::parse_from_rfc3339("2016-12-31T23:59:60Z").unwrap();
    golden.value("leap_second", leap_second);

    golden.value("time", in_time());
    let utc = time::UtcDateTime::from_unix_timestamp_nanos(INSTANT.into()).unwrap();
    let timestamp = time::Timestamp::from_nanoseconds(INSTANT.into()).unwrap();
    golden.value("other_time_instants", (utc, timestamp));

    let instant = jiff::Timestamp::from_nanosecond(INSTANT.into()).unwrap();
    let civil = jiff::civil::date(2024, 2, 29).at(13, 5, 9, 7);
    let span = jiff::SignedDuration::from_millis(-250);
    golden.value("jiff", (instant, span, civil.date(), civil.time(), civil));
    let zone = jiff::tz::TimeZone::fixed(jiff::tz::offset(5));
    golden.value("jiff_zoned", jiff::ZonedDateTime::new(instant, zone));
    golden.end();
}

fn in_chrono() -> impl Canonical {
    let utc = chrono::DateTime::from_timestamp_nanos(INSTANT);
    let east = utc.with_timezone(&chrono::FixedOffset::east_opt(5 * 3600).unwrap());
    let civil = utc.naive_utc();
    (east, chrono::TimeDelta::milliseconds(-250), civil.date(), civil.time(), civil)
}

fn in_time() -> impl Canonical {
    let utc = time::OffsetDateTime::from_unix_timestamp_nanos(INSTANT.into()).unwrap();
    let east = utc.to_offset(time::UtcOffset::from_hms(5, 0, 0).unwrap());
    let civil = utc.date().with_time(utc.time());
    (east, time::SignedDuration::milliseconds(-250), civil.date(), civil.time(), civil)
}
