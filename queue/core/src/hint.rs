//! Suggestions for mistyped names.

/// The candidate that `typed` most likely meant, if any is close.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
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
/// and names numbers in plain words.
pub fn with_suggestion(message: &str) -> String {
    let suggest = || {
        let (unknown, expected) = message.split_once(", expected ")?;
        let typed = unknown.strip_prefix("unknown ")?.split('`').nth(1)?;
        let name = nearest(typed, expected.split('`').skip(1).step_by(2))?;
        Some(format!("{unknown}; did you mean `{name}`?"))
    };
    suggest().or_else(|| plain_number(message)).unwrap_or_else(|| message.to_owned())
}

fn plain_number(message: &str) -> Option<String> {
    let (found, expected) = message.rsplit_once("expected ")?;
    let number = match expected {
        "i32" => "a whole number within ±2 billion",
        "u32" | "u64" | "usize" => "a whole number from zero up",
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
}
