//! Writes to stdout. What users, guests and servers wrote is shown as text, never as control codes.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use thallo_core::job::LogLine;
use thallo_core::time::Timestamp;

static READER_HAS_GONE: AtomicBool = AtomicBool::new(false);

/// Whether stdout is a pipe that was closed, as by `head`. A command that only lists can then stop.
pub fn reader_has_gone() -> bool {
    READER_HAS_GONE.load(Ordering::Relaxed)
}

/// A closed pipe is no error: the command goes on, and its exit status says how the work went.
fn write(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => READER_HAS_GONE.store(true, Ordering::Relaxed),
        Err(error) => return Err(io::Error::new(error.kind(), format!("cannot write to stdout: {error}"))),
        Ok(()) => {}
    }
    Ok(())
}

pub fn print(text: impl std::fmt::Display) -> io::Result<()> {
    write(format!("{text}\n").as_bytes())
}

pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(print(serde_json::to_string(value)?)?)
}

/// Prints a job's result. On a terminal its control codes are escaped, and elsewhere it is written byte for byte. Text
/// gets a final line break.
pub fn print_result(bytes: &[u8]) -> io::Result<()> {
    match (io::stdout().is_terminal(), str::from_utf8(bytes)) {
        (true, _) => print(lines(String::from_utf8_lossy(bytes).trim_end_matches('\n'))),
        (false, Ok(text)) if !text.is_empty() && !text.ends_with('\n') => print(text),
        (false, _) => write(bytes),
    }
}

/// Escapes the control characters in `text`, line breaks included.
pub fn line(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Escapes the control characters in `text`, but keeps its line breaks.
pub fn lines(text: &str) -> String {
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// Cuts `text` to `width` characters, and escapes it as `line` does.
pub fn short(text: &str, width: usize) -> String {
    match text.char_indices().nth(width) {
        Some((end, _)) => line(&text[..end]) + "…",
        None => line(text),
    }
}

pub fn print_table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_header(header)
        .add_rows(rows.into_iter().map(|row| row.map(|cell| line(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    print(table.trim_fmt())
}

/// The time from `then` to `now` in its largest unit, such as `3h ago`.
pub fn ago(now: Timestamp, then: Timestamp) -> String {
    let rounded = humantime::format_duration(Duration::from_secs((now - then).as_secs())).to_string();
    format!("{} ago", rounded.split(' ').next().unwrap_or_default())
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// A bar on stderr, if that is a terminal. With no `total`, it only counts.
pub fn progress(what: &'static str, total: Option<u64>) -> ProgressBar {
    let template = if total.is_some() {
        "{msg} {wide_bar} {human_pos}/{human_len}, {eta} left"
    } else {
        "{spinner} {msg} {human_pos}"
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style).with_message(what).with_finish(indicatif::ProgressFinish::AndClear)
}

pub fn log_line(LogLine { level, message, .. }: &LogLine) -> String {
    format!("{} {}", format!("{level:?}").to_uppercase(), line(message))
}
