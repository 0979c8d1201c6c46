//! What the rest of the node sees of its plugins.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use thallo_queue::cluster::PluginReport;
use thallo_queue::job::{PluginName, Task};
use tokio::sync::broadcast;

use super::{Change, What};
use crate::sandbox::Plugin;

const CHANGE_BACKLOG: usize = 256;

/// Where one plugin stands.
#[derive(Default)]
pub struct Standing {
    pub serving: Option<Arc<Plugin>>,
    /// Why the file that is now in the folder did not load.
    pub error: Option<String>,
}

/// Every plugin at one moment.
#[derive(Default)]
pub struct Catalog {
    pub by_task: HashMap<Task, Arc<Plugin>>,
    pub tasks: Arc<[Task]>,
    pub reports: Vec<PluginReport>,
}

impl<'a> FromIterator<(&'a PluginName, &'a Standing)> for Catalog {
    fn from_iter<I: IntoIterator<Item = (&'a PluginName, &'a Standing)>>(plugins: I) -> Self {
        let (mut by_task, mut reports) = (HashMap::new(), Vec::new());
        for (name, Standing { serving, error }) in plugins {
            let mut report = PluginReport { name: name.clone(), digest: None, tasks: Vec::new(), error: error.clone() };
            if let Some(plugin) = serving {
                by_task.extend(plugin.tasks().iter().map(|task| (task.clone(), plugin.clone())));
                report.digest = Some(plugin.digest().to_string());
                report.tasks = plugin.tasks().to_vec();
            }
            reports.push(report);
        }
        let tasks = reports.iter().flat_map(|report| report.tasks.clone()).collect();
        Self { by_task, tasks, reports }
    }
}

pub struct Published {
    pub catalog: ArcSwap<Catalog>,
    pub changes: broadcast::Sender<Change>,
}

impl Default for Published {
    fn default() -> Self {
        Self { catalog: ArcSwap::default(), changes: broadcast::Sender::new(CHANGE_BACKLOG) }
    }
}

impl Published {
    pub fn replace(&self, catalog: Catalog, change: Change) {
        self.catalog.store(Arc::new(catalog));
        let plugin = &change.plugin;
        match &change.what {
            What::Loaded(digest) => {
                tracing::info!(%plugin, %digest, "plugin loaded")
            }
            What::Removed => tracing::info!(%plugin, "plugin removed"),
            What::Refused(error) => tracing::error!(%plugin, error, "plugin refused"),
        }
        // It is no fault that nobody listens.
        let _ = self.changes.send(change);
    }
}
