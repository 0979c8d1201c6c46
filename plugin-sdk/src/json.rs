//! Reads JSON that other languages wrote.

use serde::de::DeserializeOwned;

/// As `serde_json::from_slice`, but half of a surrogate pair reads as U+FFFD.
///
/// JavaScript writes such an escape for a string that was cut inside an emoji, and a `String` cannot hold it.
pub(crate) fn from_slice<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|_| serde_json::from_slice(&replace_lone_surrogates(json)))
}

fn replace_lone_surrogates(json: &[u8]) -> Vec<u8> {
    const ESCAPE: usize = br"\u0000".len();
    let code_unit = |at: usize| {
        let digits = json.get(at..at + ESCAPE)?.strip_prefix(br"\u")?;
        u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (json.to_vec(), 0);
    while let Some(byte) = json.get(at) {
        at += match code_unit(at) {
            Some(0xD800..=0xDBFF) if matches!(code_unit(at + ESCAPE), Some(0xDC00..=0xDFFF)) => 2 * ESCAPE,
            Some(0xD800..=0xDFFF) => {
                mended[at..at + ESCAPE].copy_from_slice(br"\ufffd");
                ESCAPE
            }
            // Passing both bytes of any other escape keeps `\\u` from being read as `\u`.
            _ if *byte == b'\\' => 2,
            _ => 1,
        };
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_of_a_surrogate_pair_reads_as_the_replacement_character() {
        let json = br#"["a\ud83d", "\uDE00\ud83d\ud83d\ude00", "\\ud83d\u00e9"]"#;
        assert_eq!(from_slice::<Vec<String>>(json).unwrap(), ["a\u{fffd}", "\u{fffd}\u{fffd}😀", "\\ud83dé"]);
        assert!(from_slice::<String>(br#""\ud83"#).is_err());
    }
}
