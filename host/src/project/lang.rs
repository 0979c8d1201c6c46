//! The languages that a project can be in, and their manifests.

use std::path::Path;

use anyhow::Context as _;
use clap::ValueEnum;
use thallo_core::job::PluginName;

use super::package;
use crate::config::UsageError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Lang {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
    #[value(alias = "typescript")]
    Ts,
}

impl Lang {
    /// The language of the package that installed this program. Whoever got it from pip or npm may have no Rust.
    pub fn of_this_program() -> Self {
        if package::is_from_npm() {
            Self::Ts
        } else if package::is_from_wheel() {
            Self::Python
        } else {
            Self::Rust
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Rust => "Rust",
            Self::Python => "Python",
            Self::Js => "JavaScript",
            Self::Ts => "TypeScript",
        }
    }

    pub(super) fn manifest(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "pyproject.toml",
            Self::Js | Self::Ts => "package.json",
        }
    }

    /// Finds a project's language by its manifest. TypeScript counts as JavaScript, since both are built the same way.
    pub(super) fn detect(dir: &Path) -> Result<Self, UsageError> {
        let mut found = vec![Self::Rust, Self::Python, Self::Js];
        found.retain(|lang| dir.join(lang.manifest()).exists());
        let shown = dir.display();
        match found[..] {
            [lang] => Ok(lang),
            [] => Err(UsageError(format!(
                "{shown} has no Cargo.toml, pyproject.toml or package.json: `thallo plugin new NAME` makes a project"
            ))),
            [a, b, ..] => {
                Err(UsageError(format!("{shown} has {} and {}: choose with --lang", a.manifest(), b.manifest())))
            }
        }
    }

    /// Reads the plugin's name from the text of a manifest.
    pub(super) fn plugin_name(self, manifest: &str) -> anyhow::Result<PluginName> {
        let (fields, pointer): (serde_json::Value, _) = match self {
            Self::Rust => (toml::from_str(manifest)?, "/package/name"),
            Self::Python => (toml::from_str(manifest)?, "/project/name"),
            Self::Js | Self::Ts => (serde_json::from_str(manifest)?, "/name"),
        };
        let name = fields.pointer(pointer).and_then(|name| name.as_str());
        let name =
            name.with_context(|| format!("it has no `{}` to name the plugin", pointer[1..].replace('/', ".")))?;
        // An npm scope, such as `@shop/`, is not a part of the plugin's name.
        Ok(name.rsplit('/').next().unwrap_or(name).parse()?)
    }
}
