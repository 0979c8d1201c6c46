//! Draws a bar chart as a PDF, and writes it to the folder that is granted as `/out`.

mod pdf;

use std::fs;

use serde::Deserialize;
use thallo_sdk::{Context, Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Report {
    /// The file's stem.
    name: String,
    title: String,
    /// A label and its value.
    rows: Vec<(String, f64)>,
}

/// Returns the file's name.
fn main(ctx: &Context, Report { name, title, rows }: Report) -> Result<String> {
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-')) {
        return Err(Error::fatal(format_args!("the name {name:?} may hold only letters, digits, `_` and `-`")));
    }
    let (file, bytes) = (format!("{name}.pdf"), pdf::draw(&title, &rows)?);
    // A job can be cut off and run again, so the file gets its name only once it is whole.
    let partial = format!("/out/.{name}-{}.partial", ctx.now().duration_since(std::time::UNIX_EPOCH)?.as_millis());
    fs::write(&partial, bytes).and_then(|()| fs::rename(&partial, format!("/out/{file}"))).map_err(|error| {
        Error::retry(format_args!("cannot write /out/{file}, which needs a writable folder in `dirs`: {error}"))
    })?;
    Ok(file)
}

thallo_sdk::plugin!(main);
