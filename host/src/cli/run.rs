//! `thallo run`

use std::path::PathBuf;

use anyhow::Context as _;
use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use thallo_core::job::NodeName;
use thallo_core::producer::Spool;

use super::context::Context;
use crate::config::{Config, Listen, UsageError};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    node: NodeOptions,
    /// Exit once nothing is running, claimable or waiting for a retry
    #[arg(long)]
    until_idle: bool,
}

/// The flags of each command that runs a node.
#[derive(Args)]
pub struct NodeOptions {
    /// The folder to load plugins from, and to watch [default: plugins]
    #[arg(long, value_name = "DIR", env = "THALLO_PLUGINS")]
    plugins: Option<PathBuf>,
    /// What operators call this node [default: the machine's name]
    #[arg(long, env = "THALLO_NAME")]
    name: Option<NodeName>,
    /// Where to serve the HTTP API and the dashboard, or `off` [default: 127.0.0.1:7420]
    #[arg(long, value_name = "ADDR", env = "THALLO_LISTEN")]
    listen: Option<Listen>,
}

impl Run {
    pub(super) async fn run(self, context: Context) -> anyhow::Result<()> {
        let (config, name) = self.node.apply(context.config).await?;
        crate::daemon::run(config, name, self.until_idle, None).await
    }
}

impl NodeOptions {
    /// Readies this process to be a node. Gives the node's configuration and its name.
    pub(super) async fn apply(self, mut config: Config) -> anyhow::Result<(Config, NodeName)> {
        config.loader.dir = self.plugins.unwrap_or(config.loader.dir);
        // A reload may move the working folder to another release. An absolute path keeps the state in one place.
        config.loader.state_dir = std::path::absolute(&config.loader.state_dir)?;
        config.http = config.http.resolve(self.listen).map_err(UsageError)?;
        config.prepare_grants()?;
        if Spool::is_spool(&config.store).await {
            tracing::info!(
                "the store is a spool, so this node runs its jobs alone: no source, schedule or other store"
            );
            config.restrict_to_spool();
        }
        let name = match self.name.or(config.node.name.take()) {
            Some(name) => name,
            None => rustix::system::uname().nodename().to_string_lossy().parse().context("give the node a `--name`")?,
        };
        // Each job that waits on a server holds a socket, so the usual soft limit of 1,024 open files is too low.
        let files = getrlimit(Resource::Nofile);
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }) {
            // macOS refuses an unlimited soft limit, which is its usual hard one.
            tracing::info!("cannot raise the limit on open files: {error}");
        }
        Ok((config, name))
    }
}
