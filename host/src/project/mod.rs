//! Plugin projects: makes one from a template, and builds it with its language's tools. These calls block.

mod js;
mod kit;
mod python;
mod rust;
mod tool;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use clap::ValueEnum;
use thallo_queue::job::PluginName;

pub use self::tool::quoted;
use crate::config::Mistake;

/// The project's copy of the SDK.
const SDK: &str = ".thallo/sdk";
/// What a build leaves behind.
const SCRATCH: &str = ".thallo/build";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Lang {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
}

impl Lang {
    fn manifest(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "pyproject.toml",
            Self::Js => "package.json",
        }
    }

    fn of(dir: &Path) -> Result<Self, Mistake> {
        let found: Vec<_> = Self::value_variants().iter().filter(|lang| dir.join(lang.manifest()).exists()).collect();
        let shown = dir.display();
        match found[..] {
            [lang] => Ok(*lang),
            [] => Err(Mistake(format!(
                "{shown} has no Cargo.toml, pyproject.toml or package.json: `thallo plugin new NAME` makes a project"
            ))),
            [a, b, ..] => {
                Err(Mistake(format!("{shown} has {} and {}: choose with --lang", a.manifest(), b.manifest())))
            }
        }
    }

    fn name_in(self, manifest: &str) -> anyhow::Result<PluginName> {
        let (fields, pointer): (serde_json::Value, _) = match self {
            Self::Rust => (toml::from_str(manifest)?, "/package/name"),
            Self::Python => (toml::from_str(manifest)?, "/project/name"),
            Self::Js => (serde_json::from_str(manifest)?, "/name"),
        };
        let name = fields.pointer(pointer).and_then(|name| name.as_str());
        let name =
            name.with_context(|| format!("it has no `{}` to name the plugin", pointer[1..].replace('/', ".")))?;
        // npm's scope is no part of it.
        Ok(name.rsplit('/').next().unwrap_or(name).parse()?)
    }
}

pub struct Project {
    pub name: PluginName,
    pub dir: PathBuf,
    lang: Lang,
    /// A Rust project may get the SDK from elsewhere.
    has_own_sdk: bool,
}

impl Project {
    /// Fills a new or empty folder, whose name becomes the plugin's.
    pub fn create(dir: &Path, lang: Lang) -> anyhow::Result<Self> {
        let name = std::path::absolute(dir)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // Cargo and npm take fewer names than a node does.
        if !name.is_ascii() || !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Err(Mistake(format!("the name {name:?} must be ASCII, and start with a letter")).into());
        }
        let name: PluginName = name.parse().map_err(|invalid| Mistake(format!("{invalid}")))?;
        if dir.exists() && !fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(Mistake(format!("{} is there already, and is not an empty folder", dir.display())).into());
        }
        kit::write_template(lang, &name, dir)?;
        kit::write_sdk(lang, &dir.join(SDK))?;
        Ok(Self { name, dir: dir.into(), lang, has_own_sdk: true })
    }

    pub fn open(dir: &Path, lang: Option<Lang>) -> Result<Self, Mistake> {
        let lang = lang.map_or_else(|| Lang::of(dir), Ok)?;
        let path = dir.join(lang.manifest());
        let mistake = |why: anyhow::Error| Mistake(format!("{}: {why}", path.display()));
        let manifest = fs::read_to_string(&path).map_err(|error| mistake(error.into()))?;
        let name = lang.name_in(manifest.trim_start_matches('\u{feff}')).map_err(mistake)?;
        Ok(Self { name, dir: dir.into(), lang, has_own_sdk: lang != Lang::Rust || manifest.contains(SDK) })
    }

    /// The command that installs the tools, unless they are there.
    pub fn setup(&self) -> Option<String> {
        let found = match self.lang {
            Lang::Rust => rust::target(&self.dir).map(drop),
            Lang::Python => python::componentizer(&self.dir).map(drop),
            Lang::Js => js::check_tools(&self.dir),
        };
        found.err().map(|missing| missing.install)
    }

    /// Gives the file that the tools made.
    pub fn build(&self) -> anyhow::Result<PathBuf> {
        if self.has_own_sdk {
            kit::write_sdk(self.lang, &self.dir.join(SDK))?;
        }
        let componentize = match self.lang {
            Lang::Rust => return rust::build(&self.dir),
            Lang::Python => python::build,
            Lang::Js => js::build,
        };
        let scratch = self.dir.join(SCRATCH);
        fs::create_dir_all(&scratch).with_context(|| format!("cannot create {}", scratch.display()))?;
        let output = Path::new(SCRATCH).join("plugin.wasm");
        componentize(&self.dir, &output)?;
        Ok(self.dir.join(output))
    }
}
