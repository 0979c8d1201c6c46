//! The state that the loader shares with the rest of the node: what serves each task, and what operators want.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use thallo_core::cluster::{Controls, PluginControl, PluginReport};
use thallo_core::job::{PluginName, Task};
use thallo_core::store::TaskSet;
use tokio::sync::{Notify, broadcast};

use super::change::{Change, ChangeKind};
use super::progress::Progress;
use super::serving::Serving;

const CHANGE_BACKLOG: usize = 256;
/// How long a task that an application lacked is not offered to it.
const UNKNOWN_TASK_COOLDOWN: Duration = Duration::from_secs(5);

/// What serves one plugin's jobs, if anything does, and what the node reports about the plugin.
pub struct Entry {
    pub serving: Option<Arc<Serving>>,
    pub report: PluginReport,
}

/// The tasks that may run at one moment.
#[derive(Default)]
pub struct Catalog {
    by_task: foldhash::HashMap<Task, Arc<Serving>>,
    /// The plugins that take any task under their name.
    apps: BTreeMap<PluginName, Arc<Serving>>,
    pub tasks: Arc<TaskSet>,
    pub has_batch_tasks: bool,
}

impl Catalog {
    pub fn find(&self, task: &Task) -> Option<&Arc<Serving>> {
        self.by_task.get(task).or_else(|| self.apps.get(task.plugin()).filter(|_| !self.tasks.except.contains(task)))
    }
}

/// The part of the cluster's controls that concerns plugins: pushes, pins and pauses.
#[derive(Clone, Default, PartialEq)]
pub struct DesiredState {
    pub revision: u64,
    pub plugins: BTreeMap<PluginName, PluginControl>,
}

impl DesiredState {
    fn is_paused(&self, plugin: &str) -> bool {
        self.plugins.get(plugin).is_some_and(|control| control.paused)
    }
}

pub struct SharedState {
    pub catalog: ArcSwap<Catalog>,
    pub changes: broadcast::Sender<Change>,
    /// Notified when the loader has something to do.
    pub rescan: Arc<Notify>,
    /// Notified when the node has something new to report.
    pub reports_changed: Notify,
    /// Notified when a file is gone, and its plugin will be too unless the file comes back.
    pub file_missing: Notify,
    pub progress: Mutex<Progress>,
    state: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    entries: BTreeMap<PluginName, Entry>,
    desired: DesiredState,
    /// The tasks that their applications lacked, each with the time when it may be offered again.
    unknown: BTreeMap<Task, Instant>,
}

impl Default for SharedState {
    fn default() -> Self {
        let (catalog, rescan, reports_changed, file_missing, progress, state) = Default::default();
        Self {
            catalog,
            changes: broadcast::Sender::new(CHANGE_BACKLOG),
            rescan,
            reports_changed,
            file_missing,
            progress,
            state,
        }
    }
}

impl SharedState {
    pub fn desired(&self) -> DesiredState {
        self.state.lock().desired.clone()
    }

    pub fn is_paused(&self, plugin: &str) -> bool {
        self.state.lock().desired.is_paused(plugin)
    }

    /// Takes new controls, and wakes the loader to apply them. A pause takes effect here at once, since the loader may
    /// be busy compiling.
    pub fn apply_controls(&self, controls: &Controls) {
        let state = &mut *self.state.lock();
        if (state.desired.revision, &state.desired.plugins) == (controls.revision, &controls.plugins) {
            return;
        }
        let desired = DesiredState { revision: controls.revision, plugins: controls.plugins.clone() };
        let before = std::mem::replace(&mut state.desired, desired);
        self.catalog.store(state.catalog());
        for name in state.entries.keys().filter(|name| before.is_paused(name) != state.desired.is_paused(name)) {
            self.publish(name, if before.is_paused(name) { ChangeKind::Resumed } else { ChangeKind::Paused });
        }
        self.rescan.notify_one();
    }

    /// Replaces or removes a plugin's entry, and then publishes `changes`.
    pub fn update(&self, name: &PluginName, entry: Option<Entry>, changes: Vec<ChangeKind>) {
        let state = &mut *self.state.lock();
        let is_same = |(old, new): (&Entry, &Entry)| {
            old.report == new.report
                && old.serving.as_deref().map(Serving::identity) == new.serving.as_deref().map(Serving::identity)
        };
        if !state.entries.get(name).zip(entry.as_ref()).is_some_and(is_same) {
            match entry {
                Some(entry) => state.entries.insert(name.clone(), entry),
                None => state.entries.remove(name),
            };
            self.catalog.store(state.catalog());
            self.reports_changed.notify_one();
        }
        changes.into_iter().for_each(|kind| self.publish(name, kind));
    }

    /// Leaves a task out for a while, since its application lacks it. Its jobs are parked meanwhile, with no request.
    pub fn note_unknown(&self, task: &Task) {
        let state = &mut *self.state.lock();
        if state.unknown.insert(task.clone(), Instant::now() + UNKNOWN_TASK_COOLDOWN).is_none() {
            self.catalog.store(state.catalog());
        }
    }

    /// Offers unknown tasks to their applications again once their time is up, since a deployment may have added them.
    pub fn expire_unknown(&self) {
        let state = &mut *self.state.lock();
        if state.unknown.extract_if(.., |_, until| *until <= Instant::now()).count() > 0 {
            self.catalog.store(state.catalog());
        }
    }

    pub fn reports(&self) -> Vec<PluginReport> {
        let state = self.state.lock();
        let complete = |Entry { serving, report }: &Entry| {
            let tracker = serving.as_ref().and_then(|serving| Some(&serving.probation.as_ref()?.0));
            let (probation, task_probation) = tracker.map(|tracker| tracker.report()).unwrap_or_default();
            PluginReport { paused: state.desired.is_paused(&report.name), probation, task_probation, ..report.clone() }
        };
        state.entries.values().map(complete).collect()
    }

    /// One plugin's report, without its probation.
    pub fn report(&self, plugin: &str) -> Option<PluginReport> {
        self.state.lock().entries.get(plugin).map(|entry| entry.report.clone())
    }

    pub fn publish(&self, plugin: &PluginName, kind: ChangeKind) {
        match &kind {
            ChangeKind::Loaded(digest) => tracing::info!(%plugin, %digest, "plugin loaded"),
            ChangeKind::Passed(digest) => tracing::info!(%plugin, %digest, "plugin passed its probation"),
            ChangeKind::Refused(error) => tracing::error!(%plugin, error, "plugin refused"),
            ChangeKind::RolledBack(why) => tracing::error!(%plugin, why, "plugin rolled back"),
            ChangeKind::Removed | ChangeKind::Paused | ChangeKind::Resumed => {
                tracing::info!(%plugin, "plugin {}", kind.name())
            }
        }
        // Sending fails only when nobody listens, which is fine.
        let _ = self.changes.send(Change { plugin: plugin.clone(), kind });
    }
}

impl Inner {
    fn catalog(&self) -> Arc<Catalog> {
        let running = self.entries.iter().filter(|(name, _)| !self.desired.is_paused(name));
        let serving = running.filter_map(|(name, entry)| Some((name.clone(), entry.serving.clone()?)));
        let (apps, files): (BTreeMap<_, _>, _) =
            serving.partition(|(_, serving)| serving.plugin.config().app.is_some());
        let routes = files
            .values()
            .flat_map(|serving| serving.plugin.tasks().iter().map(move |task| (task.clone(), serving.clone())));
        let tasks = TaskSet {
            named: routes.clone().map(|(task, _)| task).collect(),
            plugins: apps.keys().cloned().collect(),
            except: self.unknown.keys().cloned().collect(),
        };
        let has_batch_tasks = files.values().any(|serving| !serving.plugin.batch_tasks().is_empty());
        Arc::new(Catalog { by_task: routes.collect(), apps, tasks: Arc::new(tasks), has_batch_tasks })
    }
}
