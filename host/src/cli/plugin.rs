//! `thallo plugin`

mod project;

use std::path::PathBuf;

use clap::Subcommand;
use serde::Serialize;
use thallo_queue::cluster::PluginReport;
use thallo_queue::job::{NodeName, Task};
use thallo_queue::store::Error;

use super::{Context, output};
use crate::config::Config;
use crate::registry::Registry;
use crate::sandbox::Sandbox;

#[derive(Subcommand)]
pub enum Command {
    /// Make a project for a new plugin
    New(project::New),
    /// Build a project into a plugin, and check that it loads
    Build(project::Build),
    /// List the plugins of each live node or, with none running, those in the folder
    List {
        /// List this folder, whatever nodes are running
        #[arg(long, value_name = "DIR")]
        plugins: Option<PathBuf>,
    },
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    plugin: PluginReport,
    node: Option<NodeName>,
}

impl Command {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        match self {
            Self::New(new) => new.run(context),
            Self::Build(build) => build.run(context).await,
            Self::List { plugins } => list(context, plugins).await,
        }
    }
}

async fn list(context: &Context, plugins: Option<PathBuf>) -> anyhow::Result<()> {
    let nodes = match plugins {
        Some(_) => Vec::new(),
        None => match context.admin().await {
            Ok(admin) => admin.nodes().await?,
            // An embedded store that nothing has created yet.
            Err(error) if matches!(error.downcast_ref(), Some(Error::Config(_))) => Vec::new(),
            Err(error) => return Err(error),
        },
    };
    let mut listed = Vec::new();
    if nodes.is_empty() {
        let dir = plugins.unwrap_or_else(|| context.config.loader.dir.clone());
        tracing::info!("listing the folder {}", dir.display());
        listed.extend(in_folder(&context.config, dir).await?.into_iter().map(|plugin| Listed { plugin, node: None }));
    }
    for node in nodes {
        listed.extend(node.report.plugins.into_iter().map(|plugin| Listed { plugin, node: Some(node.name.clone()) }));
    }
    listed.sort_by(|a, b| a.plugin.name.cmp(&b.plugin.name));
    if context.json {
        return listed.iter().try_for_each(output::print_json);
    }
    let rows = listed.into_iter().map(|Listed { plugin, node }| {
        let tasks: Vec<_> = plugin.tasks.iter().map(Task::handler).collect();
        let digest = output::or_dash(plugin.digest.as_ref().and_then(|digest| digest.get(..12)));
        [plugin.name.to_string(), output::or_dash(node), digest, tasks.join(", "), plugin.error.unwrap_or_default()]
    });
    Ok(output::print_table(["PLUGIN", "NODE", "DIGEST", "TASKS", "ERROR"], rows)?)
}

/// Loads a folder's plugins as a node would.
pub(super) async fn in_folder(config: &Config, dir: PathBuf) -> anyhow::Result<Vec<PluginReport>> {
    let sandbox = Sandbox::new(config.loader.cache_dir().as_deref(), 1)?;
    Ok(Registry::open(sandbox, dir, config.plugins.clone()).await?.reports())
}
