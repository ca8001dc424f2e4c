use std::fmt;
use std::time::Duration;

use super::{time, whole};

/// What one side did in one round.
#[derive(Debug, Clone, Copy)]
pub struct Sample {
    /// How many operations it finished.
    pub operations: u64,
    /// The round's length divided by its operations.
    pub seconds: f64,
    /// How long callers waited, if each operation was timed.
    pub latency: Option<Latency>,
}

/// Percentiles of the time that callers waited, in seconds.
#[derive(Debug, Clone, Copy)]
pub struct Latency {
    p50: f64,
    p99: f64,
}

impl Sample {
    /// A round of this length and this many operations.
    pub fn new(elapsed: Duration, operations: u64) -> Self {
        Self { operations, seconds: elapsed.as_secs_f64() / operations as f64, latency: None }
    }

    /// The median of each figure over the rounds.
    pub fn median(rounds: &[Self]) -> Self {
        let latencies: Option<Vec<_>> = rounds.iter().map(|round| round.latency).collect();
        Self {
            operations: rounds.iter().map(|round| round.operations).sum(),
            seconds: median(rounds.iter().map(|round| round.seconds)),
            latency: latencies.map(|rounds| Latency {
                p50: median(rounds.iter().map(|round| round.p50)),
                p99: median(rounds.iter().map(|round| round.p99)),
            }),
        }
    }
}

impl Latency {
    /// The percentiles, by nearest rank, of at least one wait.
    pub fn of(mut waits: Vec<Duration>) -> Self {
        waits.sort_unstable();
        let at = |percent: usize| waits[(waits.len() * percent).div_ceil(100) - 1].as_secs_f64();
        Self { p50: at(50), p99: at(99) }
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.latency {
            None => f.write_str(&time(self.seconds)),
            Some(Latency { p50, p99 }) => {
                write!(f, "{}/s, p50 {}, p99 {}", whole(1.0 / self.seconds), time(p50), time(p99))
            }
        }
    }
}

/// The middle one of an odd number of values.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_taken_by_nearest_rank() {
        let Latency { p50, p99 } = Latency::of((1..=200).rev().map(Duration::from_secs).collect());
        assert_eq!((p50, p99), (100.0, 198.0));
    }
}
