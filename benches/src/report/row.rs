use super::{Sample, median, verdict};

/// What a comparison should show.
#[derive(Debug, Clone, Copy)]
pub enum Target {
    /// Our rate is at least this multiple of theirs.
    Rate(f64),
    /// Our time is at most this multiple of theirs.
    Time(f64),
    /// Nothing: the rates are compared for information.
    None,
}

/// Our side against one other.
#[derive(Debug)]
pub struct Row {
    pub(super) work: String,
    pub(super) against: &'static str,
    ours: Sample,
    theirs: Sample,
    /// Our rate over theirs, in each round.
    speedups: Vec<f64>,
    target: Target,
}

impl Row {
    pub(super) const COLUMNS: [&str; 7] =
        ["Work", "Measured", "Against", "Which measured", "Ratio (range)", "Target", "Result"];

    /// Compares two sides round by round.
    pub fn new(
        work: &str,
        ours: &[Sample],
        against: &'static str,
        theirs: &[Sample],
        target: Target,
    ) -> Self {
        // An added time can come out below zero, and must then not turn the ratio around.
        let positive = |sample: &Sample| sample.seconds.max(1e-12);
        let speedups = ours.iter().zip(theirs).map(|(a, b)| positive(b) / positive(a)).collect();
        let (ours, theirs) = (Sample::median(ours), Sample::median(theirs));
        Self { work: work.to_owned(), against, ours, theirs, speedups, target }
    }

    pub(super) fn speedup(&self) -> f64 {
        median(self.speedups.iter().copied())
    }

    pub(super) fn wanted_speedup(&self) -> Option<f64> {
        match self.target {
            Target::Rate(least) => Some(least),
            Target::Time(most) => Some(1.0 / most),
            Target::None => None,
        }
    }

    pub(super) fn cells(&self) -> [String; 7] {
        let (of, ratios): (_, Vec<_>) = match self.target {
            Target::Time(_) => ("time", self.speedups.iter().map(|ratio| 1.0 / ratio).collect()),
            Target::Rate(_) | Target::None => ("rate", self.speedups.clone()),
        };
        let least = ratios.iter().copied().fold(f64::INFINITY, f64::min);
        let most = ratios.iter().copied().fold(0.0, f64::max);
        [
            self.work.clone(),
            self.ours.to_string(),
            self.against.to_owned(),
            self.theirs.to_string(),
            format!("{:.2}× the {of} ({least:.2} to {most:.2})", median(ratios)),
            match self.target {
                Target::Rate(least) => format!("at least {least}×"),
                Target::Time(most) => format!("at most {most}×"),
                Target::None => String::new(),
            },
            self.wanted_speedup().map_or(String::new(), |least| verdict(self.speedup() >= least)),
        ]
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn judged(target: Target) -> String {
        let rounds = |times: [u64; 3]| times.map(|ms| Sample::new(Duration::from_millis(ms), 1));
        let row = Row::new("work", &rounds([10, 20, 90]), "them", &rounds([40, 40, 90]), target);
        row.cells()[4..].join("; ")
    }

    #[test]
    fn a_target_is_judged_on_the_median_of_the_ratios_within_rounds() {
        assert_eq!(judged(Target::Rate(1.9)), "2.00× the rate (1.00 to 4.00); at least 1.9×; met");
        assert_eq!(judged(Target::Time(0.6)), "0.50× the time (0.25 to 1.00); at most 0.6×; met");
        assert!(judged(Target::Rate(2.1)).ends_with("**missed**"));
        assert!(judged(Target::Time(0.4)).ends_with("**missed**"));
    }
}
