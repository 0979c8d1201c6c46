//! `thallo plugin`

mod file;
mod list;
mod project;
mod pull;
mod release;
mod sign;

use std::path::PathBuf;

use clap::Subcommand;
use thallo_core::job::PluginName;

pub(super) use self::list::load_folder;
pub(super) use self::project::{Built, build_into};
use super::context::Context;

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
    /// List the versions of a plugin that the store and the live nodes keep
    Versions { plugin: PluginName },
    /// Save a pushed version to a file
    Pull(pull::Pull),
    /// Make a key to sign plugins with: NAME.key, and NAME.pub for `loader.signers`
    Keygen(sign::Keygen),
    /// Sign a plugin file in place
    Sign(sign::Sign),
    #[command(flatten)]
    Release(release::Command),
}

impl Command {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        match self {
            Self::New(new) => new.run(context),
            Self::Build(build) => build.run(context).await,
            Self::List { plugins } => list::plugins(context, plugins).await,
            Self::Versions { plugin } => list::versions(context, &plugin).await,
            Self::Pull(pull) => pull.run(context).await,
            Self::Keygen(keygen) => keygen.run(context.json),
            Self::Sign(sign) => sign.run(context.json),
            Self::Release(command) => command.run(context).await,
        }
    }
}
