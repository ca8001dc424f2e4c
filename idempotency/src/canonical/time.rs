//! Instants and durations: whole seconds, rounded down, and the nanoseconds past them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Canonical;

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// The one form of a time that a library may split with a negative fraction.
pub(super) fn seconds_and_nanos(
    seconds: impl Into<i128>,
    nanos: impl Into<i128>,
) -> impl Canonical {
    let (seconds, nanos) = (seconds.into(), nanos.into());
    if nanos < 0 { (seconds - 1, nanos + NANOS_PER_SECOND) } else { (seconds, nanos) }
}

fn since_epoch(time: SystemTime) -> impl Canonical {
    let (sign, span) = match time.duration_since(UNIX_EPOCH) {
        Ok(after) => (1, after),
        Err(before) => (-1, before.duration()),
    };
    seconds_and_nanos(sign * i128::from(span.as_secs()), sign * i128::from(span.subsec_nanos()))
}

encode_as! {
    Duration: |span| (span.as_secs(), span.subsec_nanos());
    SystemTime: |time| since_epoch(*time);
}
