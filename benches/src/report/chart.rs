//! A bar for each row that has a target.

use super::Row;

const WIDTH: f64 = 920.0;
const NAMES_END: f64 = 470.0;
const BARS_WIDTH: f64 = 380.0;
const TOP: f64 = 50.0;
const LINE: f64 = 24.0;
const CAPTION: &str = "Our rate over theirs. A black mark is the target, and orange misses it.";

/// The chart, as SVG.
pub fn svg(rows: &[Row]) -> String {
    let bars = Vec::from_iter(rows.iter().filter_map(|row| Some((row, row.wanted_speedup()?))));
    // The scale is logarithmic, so that half and double are as far from level.
    let ends = || bars.iter().flat_map(|(row, wanted)| [row.speedup().ln(), wanted.ln()]);
    let (least, most) = (ends().fold(0.0, f64::min), ends().fold(0.1, f64::max));
    let x = |ratio: f64| NAMES_END + 10.0 + BARS_WIDTH * (ratio.ln() - least) / (most - least);
    let (level, height) = (x(1.0), TOP + LINE * bars.len() as f64);

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="50%" y="22" text-anchor="middle" font-size="14">{CAPTION}</text>
<path d="M{level:.1} 36V{height}" stroke="#999"/>
"##
    );
    for (line, (row, wanted)) in bars.into_iter().enumerate() {
        let (speedup, y) = (row.speedup(), TOP + LINE * line as f64);
        let name = format!("{}, against {}", row.work, row.against).replace('`', "");
        let colour = if speedup >= wanted { "#3b82c4" } else { "#e08a2e" };
        let (end, mark) = (x(speedup), x(wanted));
        let beyond = end.max(mark).max(level) + 6.0;
        svg += &format!(
            r##"<g transform="translate(0 {y})">
<text x="{NAMES_END}" y="4" text-anchor="end">{name}</text>
<path d="M{level:.1} 0H{end:.1}" stroke="{colour}" stroke-width="14"/>
<path d="M{mark:.1} -10v20" stroke="#000" stroke-width="2"/>
<text x="{beyond:.1}" y="4">{speedup:.2}×</text>
</g>
"##
        );
    }
    svg + "</svg>\n"
}
