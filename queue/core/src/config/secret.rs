//! Keeps passwords out of logs and messages.

use std::fmt;

use serde::Deserialize;

/// Text that is never printed.
#[derive(Clone, PartialEq)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // serde's own message would quote a password that was written as a number.
        String::deserialize(deserializer).map(Self).map_err(|_| serde::de::Error::custom("expected a string in quotes"))
    }
}
