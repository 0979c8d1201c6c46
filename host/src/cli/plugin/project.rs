//! `thallo plugin new` and `thallo plugin build`

use std::path::{Path, PathBuf};

use anyhow::Context as _;
use clap::Args;
use serde_json::json;

use super::file::write_atomically;
use crate::cli::context::Context;
use crate::cli::output;
use crate::config::Config;
use crate::project::{FirstSteps, Lang, Project, quoted};
use crate::sandbox::{Grants, Sandbox, record_commit};

#[derive(Args)]
pub struct New {
    /// The folder to make. Its name is the plugin's
    #[arg(value_name = "NAME")]
    dir: PathBuf,
    /// The plugin's language [default: python if pip installed this program, ts if npm did, and otherwise rust]
    #[arg(long, ignore_case = true)]
    lang: Option<Lang>,
}

impl New {
    pub(super) fn run(self, context: &Context) -> anyhow::Result<()> {
        let lang = self.lang.unwrap_or_else(Lang::of_this_program);
        let project = Project::create(&self.dir, lang)?;
        let (name, dir) = (&project.name, quoted(&project.dir));
        let FirstSteps { install, test, thallo } = project.first_steps();
        let next = [vec![format!("cd {dir}")], install, vec![test.into(), format!("{thallo} dev")]].concat();
        let enqueue = format!(r#"{thallo} enqueue {name}.greet '{{"name": "Ada"}}' --wait"#);
        if context.json {
            let dir = project.dir.to_string_lossy();
            return output::print_json(&json!({ "name": name, "dir": dir, "next": next, "enqueue": enqueue }));
        }
        let (lang, next) = (lang.title(), next.join("\n  "));
        Ok(output::print(format_args!(
            "Made the {lang} project {dir}. Next:\n  {next}\nThen, in that folder in a second terminal:\n  {enqueue}"
        ))?)
    }
}

#[derive(Args)]
pub struct Build {
    /// The project
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Put the plugin in the node's plugin folder, and not in the project
    #[arg(long)]
    install: bool,
    /// Put the plugin in this folder
    #[arg(long, value_name = "DIR")]
    plugins: Option<PathBuf>,
    /// The language, if the project has the manifests of several
    #[arg(long, ignore_case = true)]
    lang: Option<Lang>,
}

impl Build {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (config, project) = (&context.config, Project::open(&self.dir, self.lang)?);
        let folder = self.plugins.unwrap_or(if self.install { config.loader.dir.clone() } else { self.dir });
        let Built { path, digest, tasks } = build_into(&project, config, &folder).await?;
        if context.json {
            let (name, path) = (&project.name, path.to_string_lossy());
            return output::print_json(&json!({ "name": name, "path": path, "digest": digest, "tasks": tasks }));
        }
        tracing::info!("its tasks are {}", tasks.join(", "));
        Ok(output::print(path.display())?)
    }
}

/// A plugin that has been built, and that loads.
pub struct Built {
    pub path: PathBuf,
    pub digest: String,
    /// The full names of its tasks.
    pub tasks: Vec<String>,
}

/// Builds the project, checks that a node would load the result, and only then puts it in `folder` as `NAME.wasm`.
pub async fn build_into(project: &Project, config: &Config, folder: &Path) -> anyhow::Result<Built> {
    let name = &project.name;
    tracing::info!("building {name}");
    let building = project.clone();
    let (commit, built) = tokio::task::spawn_blocking(move || (building.commit(), building.build())).await?;
    let built = built?;
    let mut bytes = crate::registry::read(&built).with_context(|| built.display().to_string())?;
    if let Some(commit) = commit {
        record_commit(&mut bytes, &commit);
    }

    // This also fills the cache of compiled code, so a node on this machine loads the plugin at once.
    tracing::info!("loading {name}, to check it");
    let grants = Grants::new(name.clone(), config.plugins.get(name).cloned().unwrap_or_default());
    let loaded = Sandbox::new(config, 1)?.load(grants, bytes.clone()).await;
    let plugin = loaded.with_context(|| format!("a node would not load {}", built.display()))?;

    let path = folder.join(format!("{name}.wasm"));
    write_atomically(&path, &bytes)?;
    let tasks = plugin.tasks().iter().map(ToString::to_string).collect();
    Ok(Built { path, digest: plugin.digest().to_string(), tasks })
}
