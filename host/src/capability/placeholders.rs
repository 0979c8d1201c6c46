//! The texts that a guest gets in place of its secrets.

use std::collections::BTreeMap;

use memchr::memmem;
use thallo_core::job::PluginName;

use super::Error;
use super::secret_mask::SecretMask;
use crate::config::{EnvName, SecretConfig};

const PREFIX: &str = "thallo_secret_";
/// The prefix, and 32 hexadecimal digits.
pub const PLACEHOLDER_LENGTH: usize = PREFIX.len() + 32;

pub struct Placeholders(Vec<Placeholder>);

pub struct Placeholder {
    /// It is random, so that a customer who controls a part of a request cannot have the secret put there. It has only
    /// characters that no library escapes.
    pub text: String,
    name: String,
    /// Where the secret's origins are configured.
    key: String,
    pub secret: SecretConfig,
    pub mask: SecretMask,
}

impl Placeholders {
    pub fn new(plugin: &PluginName, secrets: &BTreeMap<EnvName, SecretConfig>) -> Self {
        let placeholder = |(EnvName(name), secret): (&EnvName, &SecretConfig)| Placeholder {
            text: format!("{PREFIX}{:032x}", rand::random::<u128>()),
            name: name.clone(),
            key: format!("plugin.{plugin}.secrets.{name}.http"),
            secret: secret.clone(),
            mask: SecretMask::new([secret.value()]),
        };
        Self(secrets.iter().map(placeholder).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each secret's name, with its placeholder.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|placeholder| (placeholder.name.as_str(), placeholder.text.as_str()))
    }

    /// The placeholders that are in `bytes`.
    pub fn found_in(&self, bytes: &[u8]) -> impl Iterator<Item = &Placeholder> {
        let may_have_any = !self.is_empty() && memmem::find(bytes, PREFIX.as_bytes()).is_some();
        self.0.iter().filter(move |it| may_have_any && memmem::find(bytes, it.text.as_bytes()).is_some())
    }

    /// Fails if a placeholder is in `bytes`, which are the `part` of a request.
    pub fn refuse_in(&self, bytes: &[u8], part: &str) -> Result<(), Error> {
        self.found_in(bytes).next().map_or(Ok(()), |Placeholder { name, .. }| {
            Err(Error::Denied(format!(
                "the secret {name} is in a request's {part}: the node puts its value only in headers and the query"
            )))
        })
    }
}

impl Placeholder {
    pub fn deny(&self, origin: &str) -> Error {
        let Self { name, key, .. } = self;
        Error::Denied(format!("sending the secret {name} to {origin} is not granted: add {origin:?} to `{key}`"))
    }

    pub fn deny_path(&self, origin: &str) -> Error {
        let Self { name, key, .. } = self;
        Error::Denied(format!("sending the secret {name} to this path of {origin} is not granted: see `{key}`"))
    }
}
