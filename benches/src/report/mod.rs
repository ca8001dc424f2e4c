//! Results, as Markdown and as a chart.

pub mod chart;
mod row;
mod sample;

pub use self::row::{Row, Target};
pub use self::sample::{Latency, Sample, median};

/// Prints a Markdown table under a heading.
pub fn table<const N: usize>(
    heading: &str,
    columns: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    println!("\n### {heading}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(N));
    for row in rows {
        println!("| {} |", row.join(" | "));
    }
}

/// Prints comparisons as a Markdown table, if there are any.
pub fn comparisons(heading: &str, rows: &[Row]) {
    if !rows.is_empty() {
        table(heading, Row::COLUMNS, rows.iter().map(Row::cells));
    }
}

/// The word for a target that was met, or was not.
pub fn verdict(is_met: bool) -> String {
    if is_met { "met" } else { "**missed**" }.to_owned()
}

/// A whole number with its thousands set apart.
pub fn whole(number: f64) -> String {
    let mut text = format!("{number:.0}");
    let sign = usize::from(text.starts_with('-'));
    for at in (sign + 1..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// A time to three digits, in the unit that suits it.
pub fn time(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| seconds.abs() >= *size).unwrap_or((1e-9, "ns"));
    let number = seconds / size;
    let decimals = usize::from(number.abs() < 100.0) + usize::from(number.abs() < 10.0);
    format!("{number:.decimals$} {unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_written_for_people() {
        let numbers = [7.4, 999.0, 1000.0, -123_456.0, 1_234_567.0];
        assert_eq!(numbers.map(whole), ["7", "999", "1,000", "-123,456", "1,234,567"]);
        let times = [1.234e-9, 4.56e-5, 0.789, 12.0];
        assert_eq!(times.map(time), ["1.23 ns", "45.6 µs", "789 ms", "12.0 s"]);
    }
}
