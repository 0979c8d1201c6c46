//! Durations and sizes, as several tables use them.

use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use thallo_core::time::Period;

pub(super) fn seconds(count: u64) -> Period {
    Period(Duration::from_secs(count))
}

/// Reads a size for a key whose default is worked out later.
pub(super) fn optional_size<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    size(deserializer).map(Some)
}

/// Reads a size such as `"256MiB"`.
pub(super) fn size<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let text = String::deserialize(deserializer)?;
    match text.parse::<ByteSize>() {
        Ok(size) if size.0 > 0 => Ok(size.0 as usize),
        _ => {
            Err(serde::de::Error::custom(format!("{text:?} is not a size above zero, such as \"64KiB\" or \"256MiB\"")))
        }
    }
}
