//! `thallo dev`

mod printer;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use futures_util::future::join_all;
use rustix::process::{Signal, getpid, kill_process};

use self::printer::Printer;
use self::watch::Watcher;
use super::context::Context;
use super::plugin::build_into;
use super::run::NodeOptions;
use crate::config::{Config, DEFAULT_FILE, UsageError};
use crate::project::{Lang, Project};

#[derive(Args)]
pub struct Dev {
    /// The projects to build on each save [default: the current folder, if it is one]
    #[arg(value_name = "FOLDER")]
    folders: Vec<PathBuf>,
    /// The language, if a project has the manifests of several
    #[arg(long, ignore_case = true)]
    lang: Option<Lang>,
    #[command(flatten)]
    node: NodeOptions,
}

impl Dev {
    pub(super) async fn run(self, Context { config, json }: Context) -> anyhow::Result<()> {
        let projects = self.projects()?;
        let (mut config, name) = self.node.apply(config).await?;
        // On probation, a job that fails would run again on the previous build, which hides what the edit broke.
        config.loader.auto_rollback = false;
        let printer = Arc::new(Printer::new(json));
        let builds = join_all(projects.iter().map(|project| build_on_save(project, self.lang, &config, &printer)));
        // The node is polled first, so that it handles SIGHUP before a change to the configuration can send one.
        tokio::select! {
            biased;
            stopped = crate::daemon::run(config.clone(), name, false, Some(printer.clone())) => stopped,
            _ = async { tokio::join!(builds, reload_on_save(&config)) } => Ok(()),
        }
    }

    fn projects(&self) -> Result<Vec<Project>, UsageError> {
        let here = [PathBuf::from(".")];
        if self.folders.is_empty() && !Project::is_at(&here[0]) {
            tracing::info!("this folder is no project, so nothing is built; name one, as in `thallo dev mailer`");
            return Ok(Vec::new());
        }
        let mut projects: Vec<Project> = Vec::new();
        for folder in if self.folders.is_empty() { &here[..] } else { &self.folders } {
            let project = Project::open(folder, self.lang)?;
            if let Some(other) = projects.iter().find(|other| other.name == project.name) {
                let (first, second) = (other.dir.display(), folder.display());
                return Err(UsageError(format!("{first} and {second} are both the plugin {}", project.name)));
            }
            projects.push(project);
        }
        Ok(projects)
    }
}

/// Builds now, and again after each change. A build that fails leaves the plugin's file as it was.
async fn build_on_save(project: &Project, lang: Option<Lang>, config: &Config, printer: &Printer) {
    let sources = project.clone();
    let mut watcher = Watcher::new(project.dir.clone(), move |path| sources.is_source(path)).await;
    loop {
        // The manifest and the configuration may have changed too, so both are read again. If the configuration is
        // broken, the node's own reload logs that, and this build uses the one that the node started with.
        let config = config.reloaded().map_or_else(|_| config.clone(), |(reloaded, _)| reloaded);
        let built = async { build_into(&Project::open(&project.dir, lang)?, &config, &config.loader.dir).await };
        printer.built(&project.name, built.await);
        watcher.changed().await;
    }
}

/// Sends this process a SIGHUP whenever the configuration file is changed or created, so that the node reloads it.
async fn reload_on_save(config: &Config) {
    let mut watcher = Watcher::new(config.file.clone().unwrap_or_else(|| DEFAULT_FILE.into()), |_| true).await;
    loop {
        watcher.changed().await;
        if let Err(error) = kill_process(getpid(), Signal::HUP) {
            tracing::error!("cannot reload the configuration: {error}");
        }
    }
}
