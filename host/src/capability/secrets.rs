//! Masks a plugin's secrets in the text that leaves it: its log and its errors.

use std::ops::Range;

use thallo_queue::redact::MASK;
use thallo_queue::store::Secret;

use super::CLIP_MARK;

/// A shorter value, such as `1` or `eu`, is no secret, and masking it would garble every line.
const SHORTEST: usize = 4;

/// Each secret in each form in which a handler is likely to quote it.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn new(secrets: &[Secret]) -> Self {
        // Standard output is logged line by line, so each line of a key counts as a secret too.
        let pieces = secrets.iter().flat_map(|Secret(text)| text.lines().map(str::trim).chain([text.as_str()]));
        let mut forms: Vec<_> = pieces.filter(|piece| piece.len() >= SHORTEST).flat_map(forms).collect();
        forms.sort();
        forms.dedup();
        Self(forms)
    }

    /// `text` may have been cut by [`clip`](super::clip), also in the middle of a secret.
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

/// As it is, as JSON and Rust quote it, and as a URL carries it.
fn forms(secret: &str) -> [String; 5] {
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let in_form: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let in_json = unquoted(serde_json::Value::from(secret).to_string());
    [secret.to_owned(), in_json, unquoted(format!("{secret:?}")), in_form.replace('+', "%20"), in_form]
}

/// Where a text that was cut ends in the start of `secret`.
fn cut_off(text: &str, secret: &str) -> Option<Range<usize>> {
    let kept = text.strip_suffix(CLIP_MARK)?;
    let mut starts = (SHORTEST..secret.len()).rev().filter_map(|length| secret.get(..length));
    starts.find(|start| kept.ends_with(start)).map(|start| kept.len() - start.len()..kept.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capability::clip;

    #[test]
    fn a_secret_is_masked_when_quoted_escaped_overlapped_or_cut() {
        let secrets = ["a \"key\"/1", "abcdef", "defghi", "line one\nline two\n", "eu", ""].map(|it| Secret(it.into()));
        let secrets = Secrets::new(&secrets);
        for (text, masked) in [
            ("1 in eu", "1 in eu"),
            ("a \"key\"/1, twice: a \"key\"/1", "***, twice: ***"),
            (r#"{"k": "a \"key\"/1"}"#, r#"{"k": "***"}"#),
            ("?k=a+%22key%22%2F1&k=a%20%22key%22%2F1", "?k=***&k=***"),
            ("<abcdefghi>", "<***>"),
            ("line two", "***"),
            (&clip("é abcdef and more".into(), 11), "é ***…"),
        ] {
            assert_eq!(secrets.mask(text.into()), masked);
        }
    }
}
