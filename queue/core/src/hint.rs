//! Suggestions for mistyped names, and short quotes of the input that an error is about.

use std::borrow::Cow;

/// No name is longer, so longer input is not a typing mistake. Comparing it would take long, too.
const MAX_TYPED_BYTES: usize = 256;
const EXCERPT_BYTES: usize = 64;
/// A longer message is shortened.
const MAX_MESSAGE_BYTES: usize = 600;
/// How much of each end of such a message is kept.
const KEPT_BYTES: usize = 100;
const MAX_LIST_BYTES: usize = 400;

/// The start of `input`, for an error to quote.
pub fn excerpt(input: &str) -> Cow<'_, str> {
    if input.len() <= EXCERPT_BYTES {
        return input.into();
    }
    format!("{}…", &input[..input.floor_char_boundary(EXCERPT_BYTES)]).into()
}

/// Cuts the middle out of a long message. A library that quotes its whole input says what is wrong before the quote, and
/// what it expected after it.
pub fn shorten(message: &str) -> Cow<'_, str> {
    if message.len() <= MAX_MESSAGE_BYTES {
        return message.into();
    }
    let start = &message[..message.floor_char_boundary(KEPT_BYTES)];
    // A list of what was expected is kept whole, with the character before it, which closes the quote.
    let list = message.rfind(", expected ").filter(|at| message.len() - at <= MAX_LIST_BYTES);
    let end = &message[message.ceil_char_boundary(list.map_or(message.len() - KEPT_BYTES, |at| at - 1))..];
    format!("{start}…{end}").into()
}

/// The candidate that `typed` most likely meant, if any is close.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if typed.len() > MAX_TYPED_BYTES {
        return None;
    }
    let typed = typed.to_lowercase();
    known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&typed, name), name))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// A suffix for an error message: `; did you mean ...?` if a known name is close, and otherwise empty.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, known).map_or_else(String::new, |name| format!("; did you mean `{name}`?"))
}

/// Shortens serde's list of expected fields or variants to the near one, where there is one,
/// and names numbers in plain words. Only a part of a long quote is kept.
pub fn with_suggestion(message: &str) -> String {
    let suggest = || {
        let (unknown, expected) = message.split_once(", expected ")?;
        let typed = unknown.strip_prefix("unknown ")?.split('`').nth(1)?;
        let name = nearest(typed, expected.split('`').skip(1).step_by(2))?;
        Some(format!("{}; did you mean `{name}`?", shorten(unknown)))
    };
    let short = shorten(message);
    suggest().or_else(|| plain_number(&short)).unwrap_or_else(|| short.into_owned())
}

fn plain_number(message: &str) -> Option<String> {
    let (found, expected) = message.rsplit_once("expected ")?;
    let number = match expected {
        "i32" => "a whole number within ±2 billion",
        "u32" => "a whole number from zero up to 4 billion",
        "u64" | "usize" => "a whole number from zero up",
        _ if expected.starts_with("a nonzero u") => "a whole number above zero",
        _ => return None,
    };
    Some(format!("{found}expected {number}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_field_is_suggested_and_a_far_one_keeps_the_list() {
        let near = "unknown field `qeue`, expected one of `task`, `queue`";
        assert_eq!(with_suggestion(near), "unknown field `qeue`; did you mean `queue`?");
        let far = "unknown field `zzz`, expected one of `task`, `queue`";
        assert_eq!(with_suggestion(far), far);
    }

    #[test]
    fn long_input_gets_no_suggestion_and_is_cut_between_characters() {
        let long = format!("queue{}", "é".repeat(10_000));
        assert_eq!(nearest(&long, [&*long]), None);
        assert!(excerpt(&long).len() < 70 && excerpt(&long).ends_with("é…"));
        let message = with_suggestion(&format!("unknown field `{long}`, expected `queue`"));
        assert!(message.len() < MAX_MESSAGE_BYTES, "{message}");
        assert!(message.starts_with("unknown field `queue") && message.ends_with("expected `queue`"), "{message}");
    }
}
