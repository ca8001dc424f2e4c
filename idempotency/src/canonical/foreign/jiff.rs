use jiff::civil::{Date, DateTime, Time};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use crate::canonical::time::seconds_and_nanos;

encode_as! {
    Timestamp: |instant| seconds_and_nanos(instant.as_second(), instant.subsec_nanosecond());
    ZonedDateTime: |zoned| zoned.timestamp();
    Date: |date| (date.year(), date.month(), date.day());
    Time: |time| (time.hour(), time.minute(), time.second(), time.subsec_nanosecond());
    DateTime: |civil| (civil.date(), civil.time());
    SignedDuration: |span| seconds_and_nanos(span.as_secs(), span.subsec_nanos());
}
