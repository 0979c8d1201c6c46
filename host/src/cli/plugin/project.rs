//! `thallo plugin new` and `thallo plugin build`

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use clap::Args;
use serde_json::json;

use crate::cli::{Context, output};
use crate::project::{Lang, Project, quoted};
use crate::sandbox::{Grants, Sandbox};

#[derive(Args)]
pub struct New {
    /// The folder to make. Its name is the plugin's
    #[arg(value_name = "NAME")]
    dir: PathBuf,
    /// The plugin's language
    #[arg(long, default_value = "rust", ignore_case = true)]
    lang: Lang,
}

impl New {
    pub(super) fn run(self, context: &Context) -> anyhow::Result<()> {
        let project = Project::create(&self.dir, self.lang)?;
        let (name, dir) = (&project.name, quoted(&project.dir));
        let build = format!("thallo plugin build {dir} --install");
        let installed = quoted(&context.config.loader.dir.join(format!("{name}.wasm")));
        let exec = format!(r#"thallo exec {installed} greet --payload '{{"name": "Ada"}}'"#);
        let next: Vec<_> = project.setup().into_iter().chain([build, exec]).collect();
        if context.json {
            return output::print_json(&json!({ "name": name, "dir": project.dir.to_string_lossy(), "next": next }));
        }
        Ok(output::print(format_args!("Made the project {dir}. Next:\n  {}", next.join("\n  ")))?)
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
        let name = &project.name;
        tracing::info!("building {name}");
        let built = project.build()?;
        let bytes = crate::registry::read(&built).with_context(|| built.display().to_string())?;

        // This also fills the cache of compiled code, so a node on this machine loads the plugin at once.
        tracing::info!("loading {name}, to check it");
        let grants = Grants::new(name.clone(), config.plugins.get(name).cloned().unwrap_or_default());
        let loaded = Sandbox::new(config.loader.cache_dir().as_deref(), 1)?.load(grants, bytes.clone()).await;
        let plugin = loaded.with_context(|| format!("a node would not load {}", built.display()))?;

        let folder = self.plugins.unwrap_or(if self.install { config.loader.dir.clone() } else { self.dir });
        let path = folder.join(format!("{name}.wasm"));
        replace(&folder, &path, &bytes).with_context(|| format!("cannot write {}", path.display()))?;
        let (tasks, digest) = (plugin.tasks(), plugin.digest().to_string());
        if context.json {
            let path = path.to_string_lossy();
            return output::print_json(&json!({ "name": name, "path": path, "digest": digest, "tasks": tasks }));
        }
        tracing::info!("its tasks are {}", tasks.join(", "));
        Ok(output::print(path.display())?)
    }
}

/// A node may be watching the folder. It ignores the hidden file, and then sees the whole plugin at once.
fn replace(folder: &Path, path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
