//! Lays rows out on A4 pages. Lengths are in points, from the bottom left.

use pdf_writer::{Content, Name, Pdf, Rect, Ref, Str};
use thallo_sdk::{Error, Result};

const A4: Rect = Rect { x1: 0.0, y1: 0.0, x2: 595.0, y2: 842.0 };
const ROWS_PER_PAGE: usize = 35;
const LONGEST_BAR: f64 = 220.0;
const FONT: Name = Name(b"F1");

pub fn draw(title: &str, rows: &[(String, f64)]) -> Result<Vec<u8>> {
    let largest = rows.iter().map(|(_, value)| value.abs()).fold(f64::MIN_POSITIVE, f64::max);
    let pages: Vec<_> = if rows.is_empty() { vec![rows] } else { rows.chunks(ROWS_PER_PAGE).collect() };
    let mut next = Ref::new(1);
    let (catalog, tree, font) = (next.bump(), next.bump(), next.bump());
    let (mut pdf, mut kids) = (Pdf::new(), Vec::new());
    for rows in pages {
        let (page, content) = (next.bump(), next.bump());
        pdf.page(page).parent(tree).media_box(A4).contents(content).resources().fonts().pair(FONT, font);
        pdf.stream(content, &draw_page(title, rows, largest)?.finish());
        kids.push(page);
    }
    pdf.catalog(catalog).pages(tree);
    pdf.pages(tree).count(kids.len().try_into()?).kids(kids);
    pdf.type1_font(font).base_font(Name(b"Helvetica")).encoding_predefined(Name(b"WinAnsiEncoding"));
    Ok(pdf.finish())
}

fn draw_page(title: &str, rows: &[(String, f64)], largest: f64) -> Result<Content> {
    let mut page = Content::new();
    write(&mut page, title, 18.0, (56.0, 780.0))?;
    for (index, (label, value)) in rows.iter().enumerate() {
        let y = 744.0 - 20.0 * index as f32;
        write(&mut page, label, 11.0, (56.0, y))?;
        write(&mut page, &value.to_string(), 11.0, (240.0, y))?;
        let (red, green, blue) = if *value < 0.0 { (0.8, 0.3, 0.2) } else { (0.2, 0.5, 0.4) };
        let length = (value.abs() / largest * LONGEST_BAR) as f32;
        page.set_fill_rgb(red, green, blue).rect(320.0, y - 2.0, length, 12.0).fill_nonzero();
    }
    Ok(page)
}

/// Every reader has Helvetica, so no font is embedded. Its encoding agrees with printable Latin-1.
fn write(page: &mut Content, text: &str, size: f32, (x, y): (f32, f32)) -> Result {
    let byte = |c: char| u8::try_from(c).ok().filter(|_| !c.is_control()).ok_or(c);
    let bytes: Vec<u8> = text.chars().map(byte).collect::<Result<_, _>>().map_err(|c| {
        Error::fatal(format_args!("{text:?} holds {c:?}, but the font has only the characters of Latin-1"))
    })?;
    page.set_fill_gray(0.0).begin_text().set_font(FONT, size).next_line(x, y).show(Str(&bytes)).end_text();
    Ok(())
}
