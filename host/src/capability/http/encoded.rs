//! Finds a text in a URL, however its sender has percent-encoded it.

/// A URL within a URL is encoded twice. This allows for one more such layer.
const MAX_LAYERS: usize = 3;

/// Replaces each `old` in `bytes`, where each byte of it may be plain or encoded.
pub fn replace_encoded(mut bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(bytes.len());
    while let Some((first, rest)) = bytes.split_first() {
        let after_old = old.bytes().try_fold(bytes, strip_byte).filter(|_| !old.is_empty());
        replaced.extend_from_slice(if after_old.is_some() { new.as_bytes() } else { std::slice::from_ref(first) });
        bytes = after_old.unwrap_or(rest);
    }
    replaced
}

/// Gives what follows `byte` at the start of `bytes`. A `/` may be `/`, `%2F`, `%2f` or `%252F`, and a space also `+`.
fn strip_byte(bytes: &[u8], byte: u8) -> Option<&[u8]> {
    let is_it = |found: u8| found == byte || (found, byte) == (b'+', b' ');
    let (first, mut rest) = bytes.split_first().map(|(first, rest)| (*first, rest))?;
    let (mut decoded, mut longest) = (first, is_it(first).then_some(rest));
    for _ in 0..MAX_LAYERS {
        let digits = rest.get(..2).filter(|digits| decoded == b'%' && digits.iter().all(u8::is_ascii_hexdigit));
        let Some(next) = digits.and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()) else {
            break;
        };
        (decoded, rest) = (next, &rest[2..]);
        longest = is_it(decoded).then_some(rest).or(longest);
    }
    longest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_found_in_each_spelling() {
        for spelling in ["a+b/c d%", "a%2Bb%2Fc%20d%25", "a%2bb/c+d%25", "a%252Bb%252Fc%2Bd%2525", "%61+b%25252fc d%"] {
            assert_eq!(replace_encoded(format!("k={spelling}&%").as_bytes(), "a+b/c d%", "X"), b"k=X&%", "{spelling}");
        }
        assert_eq!(replace_encoded(b"a%2Cb a%2", "a+b", "X"), b"a%2Cb a%2");
    }
}
