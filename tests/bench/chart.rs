//! Draws the ratios as bars.

const LABELS: f64 = 240.0;
const BARS: f64 = 420.0;
const ROW: usize = 26;

pub fn draw(ratios: &[(&str, f64)]) -> String {
    let unit = BARS / ratios.iter().map(|(_, ratio)| *ratio).fold(1.0, f64::max);
    let (width, height, even) = (LABELS + BARS + 60.0, (ratios.len() + 2) * ROW, LABELS + unit);
    let bars = ratios.iter().zip((ROW * 3 / 2..).step_by(ROW)).map(|((name, ratio), top)| {
        let (length, text) = (ratio * unit, top + 14);
        let (before, after) = (LABELS - 8.0, (LABELS + length).max(even) + 6.0);
        format!(
            r##"<text x="{before}" y="{text}" text-anchor="end">{name}</text>
<rect x="{LABELS}" y="{top}" width="{length:.1}" height="18" fill="#2f7d5b"/>
<text x="{after:.1}" y="{text}">{ratio:.1}</text>
"##
        )
    });
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{LABELS}" y="22" font-weight="bold">Times better than BullMQ, which is the line at 1</text>
{}<path d="M{even:.1} 32V{height}" stroke="#222"/>
</svg>
"##,
        bars.collect::<String>()
    )
}
