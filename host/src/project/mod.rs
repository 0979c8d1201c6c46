//! Plugin projects: makes one from a template, and builds it with its language's tools. These calls block.

mod js;
mod kit;
mod package;
mod python;
mod rust;
mod sources;
mod tool;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use clap::ValueEnum;
use thallo_core::job::PluginName;

pub use self::tool::quoted;
use crate::config::Mistake;

/// A Rust project's copy of the SDK. Python and JavaScript projects of Thallo 0.1.0 had one too.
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

    fn manifest(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "pyproject.toml",
            Self::Js | Self::Ts => "package.json",
        }
    }

    /// TypeScript is built as JavaScript is, so the two need not be told apart.
    fn of(dir: &Path) -> Result<Self, Mistake> {
        let mut found = vec![Self::Rust, Self::Python, Self::Js];
        found.retain(|lang| dir.join(lang.manifest()).exists());
        let shown = dir.display();
        match found[..] {
            [lang] => Ok(lang),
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
            Self::Js | Self::Ts => (serde_json::from_str(manifest)?, "/name"),
        };
        let name = fields.pointer(pointer).and_then(|name| name.as_str());
        let name =
            name.with_context(|| format!("it has no `{}` to name the plugin", pointer[1..].replace('/', ".")))?;
        // npm's scope is no part of it.
        Ok(name.rsplit('/').next().unwrap_or(name).parse()?)
    }
}

/// The shell commands that take a new project to a passing test. They run in the project's folder.
pub struct FirstSteps {
    pub install: Vec<String>,
    pub test: &'static str,
    /// How to call this program after those commands.
    pub thallo: &'static str,
}

#[derive(Clone)]
pub struct Project {
    pub name: PluginName,
    pub dir: PathBuf,
    lang: Lang,
    /// Whether the manifest names the copy in `SDK`. A Rust project may get the SDK from elsewhere.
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
        if lang != Lang::Rust && name.eq_ignore_ascii_case("thallo") {
            return Err(Mistake("a project cannot be named thallo, since it depends on that package".into()).into());
        }
        let name: PluginName = name.parse().map_err(|invalid| Mistake(format!("{invalid}")))?;
        if dir.exists() && !fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(Mistake(format!("{} is there already, and is not an empty folder", dir.display())).into());
        }
        fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        match lang {
            Lang::Rust => kit::write_template(lang, &name, "", dir).and_then(|()| kit::write_rust_sdk(&dir.join(SDK))),
            Lang::Python => kit::write_template(lang, &name, &python::requirement(dir), dir),
            Lang::Js | Lang::Ts => js::create(lang, &name, dir),
        }?;
        Ok(Self { name, dir: dir.into(), lang, has_own_sdk: lang == Lang::Rust })
    }

    /// Whether `dir` has the manifest of any language.
    pub fn is_at(dir: &Path) -> bool {
        Lang::value_variants().iter().any(|lang| dir.join(lang.manifest()).exists())
    }

    pub fn open(dir: &Path, lang: Option<Lang>) -> Result<Self, Mistake> {
        let lang = lang.map_or_else(|| Lang::of(dir), Ok)?;
        let path = dir.join(lang.manifest());
        let mistake = |why: anyhow::Error| Mistake(format!("{}: {why}", path.display()));
        let manifest = fs::read_to_string(&path).map_err(|error| mistake(error.into()))?;
        let name = lang.name_in(manifest.trim_start_matches('\u{feff}')).map_err(mistake)?;
        let has_own_sdk = manifest.lines().any(|line| line.contains(SDK) && !line.trim_start().starts_with('#'));
        Ok(Self { name, dir: dir.into(), lang, has_own_sdk })
    }

    pub fn first_steps(&self) -> FirstSteps {
        match self.lang {
            Lang::Rust => {
                let install = rust::target(&self.dir).err().map(|missing| missing.install).into_iter().collect();
                FirstSteps { install, test: "cargo test", thallo: "thallo" }
            }
            Lang::Python => python::first_steps(&self.dir),
            Lang::Js | Lang::Ts => js::first_steps(self.lang, &self.dir),
        }
    }

    /// Whether a change to the file at `path` calls for a new build. The file may have been deleted.
    pub fn is_source(&self, path: &Path) -> bool {
        sources::is_source(&self.dir, &self.name, path)
    }

    /// Gives the file that the tools made.
    pub fn build(&self) -> anyhow::Result<PathBuf> {
        let build = match (self.lang, self.has_own_sdk) {
            (Lang::Rust, has_own_sdk) => {
                if has_own_sdk {
                    kit::write_rust_sdk(&self.dir.join(SDK))?;
                }
                return rust::build(&self.dir);
            }
            (Lang::Python, true) => anyhow::bail!(python::upgrade_steps(&self.dir)),
            (Lang::Js | Lang::Ts, true) => anyhow::bail!(js::upgrade_steps(&self.dir)),
            (Lang::Python, false) => python::build,
            (Lang::Js | Lang::Ts, false) => js::build,
        };
        // Both builds read the WIT there, so the packages need no copy of it.
        kit::write_wit(&self.dir.join(SCRATCH))?;
        let output = Path::new(SCRATCH).join("plugin.wasm");
        build(&self.dir, &self.name, &output)?;
        Ok(self.dir.join(output))
    }
}
