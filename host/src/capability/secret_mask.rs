//! Masks a plugin's secrets in the text that leaves it: its log, its errors and its recordings.

use std::ops::Range;

use base64::prelude::*;
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use thallo_core::redact::MASK;

use super::clip::CLIP_MARK;

/// A shorter value, such as `1` or `eu`, is no secret, and masking it would garble every line.
pub(super) const MIN_SECRET_LENGTH: usize = 4;
/// A shorter piece of base64 could turn up in other text by chance.
const MIN_BASE64_LENGTH: usize = 8;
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
pub struct SecretMask(Vec<Form>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Form {
    text: String,
    /// Whether the character before it and the one after it hold some bits of the secret, as they can in base64.
    shares_edges: [bool; 2],
}

impl SecretMask {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        // Standard output is logged line by line, so each line of a key counts as a secret too.
        let pieces = secrets.into_iter().flat_map(|text| text.lines().map(str::trim).chain([text]));
        let all_forms = |piece| {
            let quoted = quoted_forms(piece).into_iter().map(|text| Form { text, shares_edges: [false; 2] });
            quoted.chain(base64_forms(piece))
        };
        let mut forms: Vec<_> = pieces.filter(|piece| piece.len() >= MIN_SECRET_LENGTH).flat_map(all_forms).collect();
        forms.sort();
        forms.dedup();
        Self(forms)
    }

    /// Masks every secret in `text`. If [`clip`](super::clip()) has cut the text within a secret, the part that is left
    /// is masked too.
    pub fn mask(&self, text: String) -> String {
        let mut found = self.find(text.as_bytes());
        found.extend(self.0.iter().filter_map(|form| cut_off(&text, &form.text)));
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

    /// Overwrites each byte of each secret with `*`, so that a length which was sent beside the bytes stays true.
    pub fn overwrite(&self, bytes: &mut [u8]) {
        self.find(bytes).into_iter().for_each(|range| bytes[range].fill(b'*'));
    }

    fn find(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let is_ascii_at = |at: usize| bytes.get(at).is_some_and(u8::is_ascii);
        let mut found = Vec::new();
        for Form { text, shares_edges: [before, after] } in &self.0 {
            found.extend(memmem::find_iter(bytes, text).map(|start| {
                let end = start + text.len();
                start - usize::from(*before && is_ascii_at(start.wrapping_sub(1)))
                    ..end + usize::from(*after && is_ascii_at(end))
            }));
        }
        found
    }
}

/// Gives `secret` in base64, as Basic authentication sends it. That depends on how many bytes come before it.
fn base64_forms(secret: &str) -> impl Iterator<Item = Form> {
    let form = |before: usize| {
        let encoded = BASE64_STANDARD.encode([&[0; 2][..before], secret.as_bytes()].concat());
        let (first_bit, end_bit) = (8 * before, 8 * (before + secret.len()));
        let text = encoded[first_bit.div_ceil(6)..end_bit / 6].to_owned();
        Form { text, shares_edges: [first_bit, end_bit].map(|bit| !bit.is_multiple_of(6)) }
    };
    (0..3).map(form).filter(|form| form.text.len() >= MIN_BASE64_LENGTH)
}

/// Gives the forms of `secret`: plain, as JSON, Rust and Python quote it, and as each language's functions encode it
/// for a URL.
fn quoted_forms(secret: &str) -> Vec<String> {
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let in_json = unquoted(serde_json::Value::from(secret).to_string());
    let escape = |unit: u16| if unit < 0x80 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    let in_ascii_json = in_json.encode_utf16().map(escape).collect();
    let in_single_quotes = secret.replace('\\', "\\\\").replace('\'', "\\'");
    let in_urls = URL_ESCAPES.iter().map(|escapes| utf8_percent_encode(secret, escapes).to_string());
    let in_urls = in_urls.flat_map(|encoded| [encoded.replace("%20", "+"), encoded]);
    // A URL is encoded a second time when it is a parameter of another, as in a redirect to a login page.
    let in_urls = in_urls.flat_map(|encoded| [utf8_percent_encode(&encoded, &URL_ESCAPES[1]).to_string(), encoded]);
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
        let secrets = SecretMask::new(secrets);
        for (text, masked) in [
            ("1 in eu", "1 in eu"),
            ("a \"key\"/1, twice: a \"key\"/1", "***, twice: ***"),
            (r#"{"k": "a \"key\"/1"}"#, r#"{"k": "***"}"#),
            ("?k=a+%22key%22%2F1&k=a%20%22key%22%2F1", "?k=***&k=***"),
            (r"p\u00e4~'/+ pä~\'/+ p%C3%A4~'%2F%2B p%C3%A4~%27/%2B", "*** *** *** ***"),
            ("?next=%3Fk%3Da%2520%2522key%2522%252F1", "?next=%3Fk%3D***"),
            ("<abcdefghi>", "<***>"),
            ("line two", "***"),
            (&clip("é abcdef and more".into(), 11), "é ***…"),
        ] {
            assert_eq!(secrets.mask(text.into()), masked);
        }
    }

    #[test]
    fn in_base64_no_bit_of_a_secret_is_left_whatever_comes_before_it() {
        for user in ["", "a", "ab", "abc"] {
            let masked = ["sk_live_12345", "Qw9-xT0pLm+7!"].map(|secret| {
                let mut header = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{secret}"))).into_bytes();
                SecretMask::new([secret]).overwrite(&mut header);
                String::from_utf8(header).unwrap()
            });
            assert_eq!(masked[0], masked[1]);
        }
    }
}
