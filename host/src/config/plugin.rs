//! The `[plugin.NAME]` table.

use bytesize::ByteSize;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PluginConfig {
    /// Caps the sum of one instance's memories and tables.
    #[serde(deserialize_with = "size")]
    pub memory: usize,
    pub isolation: Isolation,
}

impl Default for PluginConfig {
    fn default() -> Self {
        Self { memory: 256 << 20, isolation: Isolation::Warm }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    /// An instance runs one job after another.
    Warm,
    /// Each job gets a new instance.
    Fresh,
}

/// Reads a size such as `"256MiB"`.
pub fn size<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let text = String::deserialize(deserializer)?;
    match text.parse::<ByteSize>() {
        Ok(size) if size.0 > 0 => Ok(size.0 as usize),
        _ => {
            Err(serde::de::Error::custom(format!("{text:?} is not a size above zero, such as \"64KiB\" or \"256MiB\"")))
        }
    }
}
