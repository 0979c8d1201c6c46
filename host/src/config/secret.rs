//! One entry of a plugin's `secrets` table.

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::*;
use serde::Deserialize;
use thallo_core::config::Secret;

use super::origin::HttpRule;

/// What Standard Webhooks puts before the base64 of a key.
const WEBHOOK_KEY_PREFIX: &str = "whsec_";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretConfig {
    /// With `value_file`, this is set once that has been read.
    value: Option<Secret>,
    pub value_file: Option<PathBuf>,
    /// The origins that may get the value.
    #[serde(default)]
    pub http: Vec<HttpRule>,
    #[serde(default)]
    encoding: KeyEncoding,
}

/// How the value spells the key of an HMAC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum KeyEncoding {
    #[default]
    Text,
    Base64,
}

impl SecretConfig {
    /// It is empty while `value_file` has not been read, as in a command that only lists a plugin's tasks.
    pub fn value(&self) -> &str {
        self.value.as_ref().map_or("", |value| &value.0)
    }

    pub fn hmac_key(&self) -> Result<Vec<u8>, String> {
        match self.encoding {
            KeyEncoding::Text => Ok(self.value().into()),
            KeyEncoding::Base64 => BASE64_STANDARD
                .decode(self.value().trim_start_matches(WEBHOOK_KEY_PREFIX))
                .map_err(|_| "the value is not base64, as its `encoding` says".into()),
        }
    }

    /// Checks the entry as it was written.
    pub(super) fn check(&self) -> Result<(), String> {
        if self.value.is_some() == self.value_file.is_some() {
            Err("give it either `value` or `value_file`".into())
        } else if self.http.contains(&HttpRule::Public) {
            Err("\"public\" would let the plugin send the secret to anybody: name the origins".into())
        } else if self.value.is_some() {
            self.check_value()
        } else {
            Ok(())
        }
    }

    pub(super) fn read_file(&mut self) -> Result<(), String> {
        let Some(path) = &self.value_file else { return Ok(()) };
        self.value = Some(read_secret_file(path)?);
        self.check_value()
    }

    fn check_value(&self) -> Result<(), String> {
        if self.value().is_empty() {
            return Err("the value is empty".into());
        }
        if !self.http.is_empty() && self.value().contains(char::is_control) {
            return Err("the value has a line break or another control character, which no header can carry".into());
        }
        self.hmac_key().map(drop)
    }
}

/// Reads a file that holds one secret. A byte order mark, and white space around the secret, are no part of it.
pub(super) fn read_secret_file(path: &Path) -> Result<Secret, String> {
    let text = fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(Secret(text.trim_start_matches('\u{feff}').trim().into()))
}
