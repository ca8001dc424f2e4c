use time::{Date, OffsetDateTime, PlainDateTime, SignedDuration, Time, Timestamp, UtcDateTime};

use crate::canonical::time::seconds_and_nanos;

encode_as! {
    OffsetDateTime: |instant| (instant.unix_timestamp(), instant.nanosecond());
    UtcDateTime: |instant| (instant.unix_timestamp(), instant.nanosecond());
    Timestamp: |instant| (instant.as_seconds(), instant.nanosecond());
    Date: |date| (date.year(), u8::from(date.month()), date.day());
    Time: |time| time.as_hms_nano();
    PlainDateTime: |civil| (civil.date(), civil.time());
    SignedDuration: |span| seconds_and_nanos(span.whole_seconds(), span.subsec_nanoseconds());
}
