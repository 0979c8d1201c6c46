//! Masks a plugin's secrets in the text that leaves it: its log and its errors.

use std::ops::Range;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use thallo_core::config::Secret;
use thallo_core::redact::MASK;

use super::clip::CLIP_MARK;

/// A shorter value, such as `1` or `eu`, is no secret, and masking it would garble every line.
const MIN_SECRET_LENGTH: usize = 4;
const ALWAYS_ESCAPED: AsciiSet = NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// The characters that are escaped in an HTML form, by Python's `urlencode` and `quote`, and by JavaScript's
/// `encodeURIComponent`.
static URL_ESCAPES: [AsciiSet; 4] = [
    ALWAYS_ESCAPED.remove(b'*'),
    ALWAYS_ESCAPED.remove(b'~'),
    ALWAYS_ESCAPED.remove(b'~').remove(b'/'),
    ALWAYS_ESCAPED.remove(b'~').remove(b'*').remove(b'!').remove(b'\'').remove(b'(').remove(b')'),
];

/// Each secret in each form in which a handler is likely to quote it.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn new(secrets: &[Secret]) -> Self {
        // Standard output is logged line by line, so each line of a key counts as a secret too.
        let pieces = secrets.iter().flat_map(|Secret(text)| text.lines().map(str::trim).chain([text.as_str()]));
        let mut forms: Vec<_> = pieces.filter(|piece| piece.len() >= MIN_SECRET_LENGTH).flat_map(forms).collect();
        forms.sort();
        forms.dedup();
        Self(forms)
    }

    /// Masks every secret in `text`. If [`clip`](super::clip()) has cut the text within a secret, the part that is left
    /// is masked too.
    pub fn mask(&self, text: String) -> String {
        let whole = self.0.iter().flat_map(|form| text.match_indices(form).map(|(at, _)| at..at + form.len()));
        let mut found: Vec<_> = whole.chain(self.0.iter().filter_map(|form| cut_off(&text, form))).collect();
        if found.is_empty() {
            return text;
        }
        // Secrets may overlap, and masking one must not leave the rest of another.
        found.sort_by_key(|range| range.start);
        let (mut masked, mut done) = (String::new(), 0);
        for Range { start, end } in found {
            if start >= done {
                masked.extend([&text[done..start], MASK]);
            }
            done = done.max(end);
        }
        masked + &text[done..]
    }
}

/// Gives the forms of `secret`: plain, as JSON, Rust and Python quote it, and as each language's functions encode it
/// for a URL.
fn forms(secret: &str) -> Vec<String> {
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let in_json = unquoted(serde_json::Value::from(secret).to_string());
    let escape = |unit: u16| if unit < 0x80 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    let in_ascii_json = in_json.encode_utf16().map(escape).collect();
    let in_single_quotes = secret.replace('\\', "\\\\").replace('\'', "\\'");
    let in_urls = URL_ESCAPES.iter().map(|escapes| utf8_percent_encode(secret, escapes).to_string());
    let in_urls = in_urls.flat_map(|encoded| [encoded.replace("%20", "+"), encoded]);
    let quoted = [secret.to_owned(), in_json, in_ascii_json, in_single_quotes, unquoted(format!("{secret:?}"))];
    quoted.into_iter().chain(in_urls).collect()
}

/// If `text` was cut in the middle of `secret`, gives the range of the part that is left.
fn cut_off(text: &str, secret: &str) -> Option<Range<usize>> {
    let kept = text.strip_suffix(CLIP_MARK)?;
    let mut starts = (MIN_SECRET_LENGTH..secret.len()).rev().filter_map(|length| secret.get(..length));
    starts.find(|start| kept.ends_with(start)).map(|start| kept.len() - start.len()..kept.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capability::clip;

    #[test]
    fn a_secret_is_masked_when_quoted_escaped_overlapped_or_cut() {
        let secrets = ["a \"key\"/1", "abcdef", "defghi", "line one\nline two\n", "eu", "", "pä~'/+"];
        let secrets = secrets.map(|it| Secret(it.into()));
        let secrets = Secrets::new(&secrets);
        for (text, masked) in [
            ("1 in eu", "1 in eu"),
            ("a \"key\"/1, twice: a \"key\"/1", "***, twice: ***"),
            (r#"{"k": "a \"key\"/1"}"#, r#"{"k": "***"}"#),
            ("?k=a+%22key%22%2F1&k=a%20%22key%22%2F1", "?k=***&k=***"),
            (r"p\u00e4~'/+ pä~\'/+ p%C3%A4~'%2F%2B p%C3%A4~%27/%2B", "*** *** *** ***"),
            ("<abcdefghi>", "<***>"),
            ("line two", "***"),
            (&clip("é abcdef and more".into(), 11), "é ***…"),
        ] {
            assert_eq!(secrets.mask(text.into()), masked);
        }
    }
}
