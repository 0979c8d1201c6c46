//! Draws the ratios as bars.

const LABEL_WIDTH: f64 = 240.0;
const BAR_WIDTH: f64 = 420.0;
const ROW_HEIGHT: usize = 26;

pub fn draw(ratios: &[(&str, f64)]) -> String {
    let unit = BAR_WIDTH / ratios.iter().map(|(_, ratio)| *ratio).fold(1.0, f64::max);
    let (width, height, parity) = (LABEL_WIDTH + BAR_WIDTH + 60.0, (ratios.len() + 2) * ROW_HEIGHT, LABEL_WIDTH + unit);
    let bars = ratios.iter().zip((ROW_HEIGHT * 3 / 2..).step_by(ROW_HEIGHT)).map(|((name, ratio), top)| {
        let (length, text) = (ratio * unit, top + 14);
        let (before, after) = (LABEL_WIDTH - 8.0, (LABEL_WIDTH + length).max(parity) + 6.0);
        format!(
            r##"<text x="{before}" y="{text}" text-anchor="end">{name}</text>
<rect x="{LABEL_WIDTH}" y="{top}" width="{length:.1}" height="18" fill="#2f7d5b"/>
<text x="{after:.1}" y="{text}">{ratio:.1}</text>
"##
        )
    });
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{LABEL_WIDTH}" y="22" font-weight="bold">Times better than BullMQ, which is the line at 1</text>
{}<path d="M{parity:.1} 32V{height}" stroke="#222"/>
</svg>
"##,
        bars.collect::<String>()
    )
}
