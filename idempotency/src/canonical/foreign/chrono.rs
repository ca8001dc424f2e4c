use chrono::{
    DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone, Timelike,
};

use crate::canonical::time::seconds_and_nanos;
use crate::canonical::{Canonical, Encoded, Encoder};

impl<Tz: TimeZone> Canonical for DateTime<Tz> {
    fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
        // A leap second has a billion nanoseconds or more, which keeps it apart from the next second.
        (self.timestamp(), self.timestamp_subsec_nanos()).encode_canonical(encoder)
    }
}

encode_as! {
    NaiveDate: |date| (date.year(), date.month(), date.day());
    NaiveTime: |time| (time.hour(), time.minute(), time.second(), time.nanosecond());
    NaiveDateTime: |civil| (civil.date(), civil.time());
    TimeDelta: |span| seconds_and_nanos(span.num_seconds(), span.subsec_nanos());
}
