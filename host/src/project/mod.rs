//! Plugin projects: makes one from a template, and builds it with its language's tools. These calls block.

mod first_steps;
mod js;
mod kit;
mod lang;
mod layout;
mod package;
mod python;
mod rust;
mod sources;
mod tool;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context as _;
use clap::ValueEnum;
use thallo_core::job::PluginName;

pub use self::first_steps::FirstSteps;
pub use self::lang::Lang;
use self::layout::{BUILD_DIR, SDK_DIR};
pub use self::tool::quoted;
use crate::config::UsageError;

#[derive(Clone)]
pub struct Project {
    pub name: PluginName,
    pub dir: PathBuf,
    lang: Lang,
    /// Whether the manifest names the copy in `SDK_DIR`. A Rust project may get the SDK from elsewhere.
    has_own_sdk: bool,
}

impl Project {
    /// Fills a new or empty folder, whose name becomes the plugin's.
    pub fn create(dir: &Path, lang: Lang) -> anyhow::Result<Self> {
        let name = std::path::absolute(dir)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // Cargo and npm take fewer names than a node does.
        if !name.is_ascii() || !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Err(UsageError(format!("the name {name:?} must be ASCII, and start with a letter")).into());
        }
        if lang != Lang::Rust && name.eq_ignore_ascii_case("thallo") {
            return Err(UsageError("a project cannot be named thallo, since it depends on that package".into()).into());
        }
        let name: PluginName = name.parse().map_err(|invalid| UsageError(format!("{invalid}")))?;
        if dir.exists() && !fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(UsageError(format!("{} is there already, and is not an empty folder", dir.display())).into());
        }
        fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        match lang {
            Lang::Rust => {
                kit::write_template(lang, &name, "", dir).and_then(|()| kit::write_rust_sdk(&dir.join(SDK_DIR)))
            }
            Lang::Python => kit::write_template(lang, &name, &python::requirement(dir), dir),
            Lang::Js | Lang::Ts => js::create(lang, &name, dir),
        }?;
        Ok(Self { name, dir: dir.into(), lang, has_own_sdk: lang == Lang::Rust })
    }

    /// Whether `dir` has the manifest of any language.
    pub fn is_at(dir: &Path) -> bool {
        Lang::value_variants().iter().any(|lang| dir.join(lang.manifest()).exists())
    }

    pub fn open(dir: &Path, lang: Option<Lang>) -> Result<Self, UsageError> {
        let lang = lang.map_or_else(|| Lang::detect(dir), Ok)?;
        let path = dir.join(lang.manifest());
        let invalid = |why: anyhow::Error| UsageError(format!("{}: {why}", path.display()));
        let manifest = fs::read_to_string(&path).map_err(|error| invalid(error.into()))?;
        let name = lang.plugin_name(manifest.trim_start_matches('\u{feff}')).map_err(invalid)?;
        let has_own_sdk = manifest.lines().any(|line| line.contains(SDK_DIR) && !line.trim_start().starts_with('#'));
        Ok(Self { name, dir: dir.into(), lang, has_own_sdk })
    }

    pub fn first_steps(&self) -> FirstSteps {
        match self.lang {
            Lang::Rust => {
                let install = rust::choose_target(&self.dir).err().map(|missing| missing.install).into_iter().collect();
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

    /// The commit that the project's Git repository is at, if it is in one. It ends in `-dirty` if a tracked file there has
    /// changed since.
    pub fn commit(&self) -> Option<String> {
        let mut git = Command::new("git");
        git.args(["describe", "--always", "--dirty", "--abbrev=64", "--exclude=*"]).current_dir(&self.dir);
        let output = git.output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().into())
    }

    /// Builds the plugin, and gives the path of its file.
    pub fn build(&self) -> anyhow::Result<PathBuf> {
        let build = match (self.lang, self.has_own_sdk) {
            (Lang::Rust, has_own_sdk) => {
                if has_own_sdk {
                    kit::write_rust_sdk(&self.dir.join(SDK_DIR))?;
                }
                return rust::build(&self.dir);
            }
            (Lang::Python, true) => anyhow::bail!(python::upgrade_steps(&self.dir)),
            (Lang::Js | Lang::Ts, true) => anyhow::bail!(js::upgrade_steps(&self.dir)),
            (Lang::Python, false) => python::build,
            (Lang::Js | Lang::Ts, false) => js::build,
        };
        // The Python and JavaScript builds read the WIT from this folder, so their packages need no copy of it.
        kit::write_wit(&self.dir.join(BUILD_DIR))?;
        let output = Path::new(BUILD_DIR).join("plugin.wasm");
        build(&self.dir, &self.name, &output)?;
        Ok(self.dir.join(output))
    }
}
