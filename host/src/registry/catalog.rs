//! What the rest of the node sees of its plugins, and the orders that it brings them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use thallo_core::cluster::{Controls, PluginControl, PluginReport};
use thallo_core::job::{PluginName, Task};
use thallo_core::store::TaskSet;
use tokio::sync::{Notify, broadcast};

use super::serving::Serving;
use super::{Change, What};

const CHANGE_BACKLOG: usize = 256;
/// How long a task that an application lacked is not offered to it.
const UNKNOWN_FOR: Duration = Duration::from_secs(5);

/// Where one plugin stands.
pub struct Entry {
    pub serving: Option<Arc<Serving>>,
    pub report: PluginReport,
}

/// The tasks that may run at one moment.
#[derive(Default)]
pub struct Catalog {
    by_task: HashMap<Task, Arc<Serving>>,
    /// The plugins that take any task under their name.
    apps: BTreeMap<PluginName, Arc<Serving>>,
    pub tasks: Arc<TaskSet>,
}

impl Catalog {
    pub fn find(&self, task: &Task) -> Option<&Arc<Serving>> {
        self.by_task.get(task).or_else(|| self.apps.get(task.plugin()).filter(|_| !self.tasks.except.contains(task)))
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Orders {
    pub revision: u64,
    pub plugins: BTreeMap<PluginName, PluginControl>,
}

impl Orders {
    fn is_paused(&self, plugin: &str) -> bool {
        self.plugins.get(plugin).is_some_and(|control| control.paused)
    }
}

pub struct Published {
    pub catalog: ArcSwap<Catalog>,
    pub changes: broadcast::Sender<Change>,
    /// Told when the loader has something to do.
    pub rescan: Arc<Notify>,
    /// Told when the node has something new to report.
    pub news: Notify,
    /// The revision of the orders that the loader has carried out.
    pub applied_revision: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<PluginName, Entry>,
    orders: Orders,
    /// The tasks that their applications lacked, each with the time when it may be offered again.
    unknown: BTreeMap<Task, Instant>,
}

impl Default for Published {
    fn default() -> Self {
        let (catalog, rescan, news, applied_revision, state) = Default::default();
        Self { catalog, changes: broadcast::Sender::new(CHANGE_BACKLOG), rescan, news, applied_revision, state }
    }
}

impl Published {
    pub fn orders(&self) -> Orders {
        self.state.lock().orders.clone()
    }

    pub fn is_paused(&self, plugin: &str) -> bool {
        self.state.lock().orders.is_paused(plugin)
    }

    /// A pause holds at once, though the loader may be compiling.
    pub fn obey(&self, controls: &Controls) {
        let state = &mut *self.state.lock();
        if (state.orders.revision, &state.orders.plugins) == (controls.revision, &controls.plugins) {
            return;
        }
        let orders = Orders { revision: controls.revision, plugins: controls.plugins.clone() };
        let before = std::mem::replace(&mut state.orders, orders);
        self.catalog.store(state.catalog());
        for name in state.entries.keys().filter(|name| before.is_paused(name) != state.orders.is_paused(name)) {
            self.announce(name, if before.is_paused(name) { What::Resumed } else { What::Paused });
        }
        self.rescan.notify_one();
    }

    pub fn update(&self, name: &PluginName, entry: Option<Entry>, news: Vec<What>) {
        let state = &mut *self.state.lock();
        let is_same = |(old, new): (&Entry, &Entry)| {
            old.report == new.report
                && old.serving.as_deref().map(Serving::parts) == new.serving.as_deref().map(Serving::parts)
        };
        if !state.entries.get(name).zip(entry.as_ref()).is_some_and(is_same) {
            match entry {
                Some(entry) => state.entries.insert(name.clone(), entry),
                None => state.entries.remove(name),
            };
            self.catalog.store(state.catalog());
            self.news.notify_one();
        }
        news.into_iter().for_each(|what| self.announce(name, what));
    }

    /// Leaves a task out for a while, since its application lacks it. Its jobs are parked meanwhile, with no request.
    pub fn note_unknown(&self, task: &Task) {
        let state = &mut *self.state.lock();
        if state.unknown.insert(task.clone(), Instant::now() + UNKNOWN_FOR).is_none() {
            self.catalog.store(state.catalog());
        }
    }

    /// Takes such tasks in again once their time is up, since a deployment may have brought them.
    pub fn expire_unknown(&self) {
        let state = &mut *self.state.lock();
        if state.unknown.extract_if(.., |_, until| *until <= Instant::now()).count() > 0 {
            self.catalog.store(state.catalog());
        }
    }

    pub fn reports(&self) -> Vec<PluginReport> {
        let state = self.state.lock();
        let complete = |Entry { serving, report }: &Entry| PluginReport {
            paused: state.orders.is_paused(&report.name),
            probation: serving.as_ref().and_then(|serving| Some(serving.probation.as_ref()?.0.report())),
            ..report.clone()
        };
        state.entries.values().map(complete).collect()
    }

    pub fn announce(&self, plugin: &PluginName, what: What) {
        match &what {
            What::Loaded(digest) => tracing::info!(%plugin, %digest, "plugin loaded"),
            What::Passed(digest) => tracing::info!(%plugin, %digest, "plugin passed its probation"),
            What::Refused(error) => tracing::error!(%plugin, error, "plugin refused"),
            What::RolledBack(why) => tracing::error!(%plugin, why, "plugin rolled back"),
            What::Removed | What::Paused | What::Resumed => tracing::info!(%plugin, "plugin {}", what.name()),
        }
        // It is no fault that nobody listens.
        let _ = self.changes.send(Change { plugin: plugin.clone(), what });
    }
}

impl State {
    fn catalog(&self) -> Arc<Catalog> {
        let running = self.entries.iter().filter(|(name, _)| !self.orders.is_paused(name));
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
        Arc::new(Catalog { by_task: routes.collect(), apps, tasks: Arc::new(tasks) })
    }
}
