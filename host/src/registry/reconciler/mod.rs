//! Reconciles one plugin with its file, its controls and the outcome of its probation.

mod report;

use std::collections::HashMap;
use std::sync::Arc;

use thallo_core::cluster::PluginControl;
use thallo_core::job::{Digest, PluginName};

use super::catalog::{Entry, SharedState};
use super::change::ChangeKind;
use super::context::{LoadContext, LoadFailure};
use super::folder::PluginFile;
use super::history::{History, Status};
use super::probation::ProbationTracker;
use super::serving::Serving;
use super::watched_file::{VersionError, WatchedFile};
use crate::sandbox::{Grants, LoadError, Plugin};

pub struct PluginReconciler {
    name: PluginName,
    pub file: WatchedFile,
    history: History,
    /// The history as it was last saved. None forces the next save, which also deletes the copies that are not needed.
    saved: Option<History>,
    control: PluginControl,
    /// True until the first reconciliation.
    starting: bool,
    /// The version that serves, its fallback, and the one that a rollback would pin.
    loaded: Loaded,
    /// The versions that did not load, and why.
    load_failures: HashMap<Digest, LoadFailure>,
    tracker: Option<Arc<ProbationTracker>>,
    /// What was last published: the version that serves, and the error.
    last_published: (Option<Digest>, Option<VersionError>),
    /// The last attempt to store a verdict failed, and that has been logged.
    is_sharing_failing: bool,
}

pub type Loaded = HashMap<Digest, Arc<Plugin>>;

impl PluginReconciler {
    pub fn new(name: PluginName, history: History) -> Self {
        let (file, control, loaded, load_failures, tracker, last_published, is_sharing_failing) = Default::default();
        Self {
            name,
            file,
            history,
            saved: None,
            control,
            starting: true,
            loaded,
            load_failures,
            tracker,
            last_published,
            is_sharing_failing,
        }
    }

    /// Applies what a scan of the folder found. A file counts as a version only once it has loaded, so one that is half
    /// written replaces nothing.
    pub async fn apply_file(&mut self, file: Option<PluginFile>, context: &LoadContext) {
        let Some(file) = file else {
            if self.file.is_removed() {
                self.history.set_file(None);
            }
            return;
        };
        let Some((bytes, digest)) = self.file.read(file).await else { return };
        self.file.error = None;
        if self.history.file() == Some(digest) {
            return;
        }
        self.saved = None;
        match context.load(&self.name, digest, bytes).await {
            Ok(plugin) => {
                self.loaded.entry(digest).or_insert(plugin);
                self.load_failures.remove(&digest);
                self.history.set_file(Some(digest));
            }
            Err(error) => self.file.error = Some(error),
        }
    }

    /// Loads and publishes what should serve now. Gives false if the plugin is gone.
    pub async fn reconcile(&mut self, control: PluginControl, context: &LoadContext, shared: &SharedState) -> bool {
        let mut changes = Vec::from_iter(self.record_probation());
        let control_changed = std::mem::replace(&mut self.control, control) != self.control;
        let failed_before: Vec<Digest> = self.load_failures.keys().copied().collect();
        self.load_failures.retain(|_, failure| failure.is_permanent && !control_changed);
        self.history.apply_control(&self.control, std::mem::take(&mut self.starting));
        let (serving, fallback) = loop {
            let (serving, fallback) = self.choose(context);
            let Some(digest) = [serving, fallback].into_iter().flatten().find(|it| !self.loaded.contains_key(it))
            else {
                break (serving, fallback);
            };
            match context.obtain(&self.name, digest, self.control.find(digest)).await {
                Ok(plugin) => _ = self.loaded.insert(digest, plugin),
                Err(failure) => {
                    // A failure of the newest or the pinned version is published below, as the plugin's error.
                    let is_published = [self.history.newest(), self.pinned()].contains(&Some(digest));
                    if !is_published && !failed_before.contains(&digest) {
                        tracing::warn!(plugin = %self.name, %digest, "cannot load an earlier version: {}", failure.why);
                    }
                    self.load_failures.insert(digest, failure);
                }
            }
            self.saved = None;
            changes.extend(self.record_probation());
        };
        self.update_probation(serving, fallback, context, shared);
        for (digest, plugin) in &self.loaded {
            self.history.set_provenance(*digest, &plugin.file().provenance);
        }
        self.history.trim(&[serving, fallback, self.control.pinned]);
        // The history is saved before any change is published, so that a crash cannot undo what the node has reported.
        self.save(context).await;

        let current_error = self.current_error();
        changes.extend(self.take_changes(serving, current_error.clone()));
        let report = self.report(serving, current_error.map(|(_, error)| error));
        self.loaded.retain(|digest, _| [serving, fallback, report.previous].contains(&Some(*digest)));
        let exists = !self.history.is_empty() || report.error.is_some();
        let serving = serving.and_then(|digest| self.loaded.get(&digest)).map(|plugin| {
            let fallback = fallback.and_then(|digest| self.loaded.get(&digest)).cloned();
            Arc::new(Serving { plugin: plugin.clone(), probation: self.tracker.clone().zip(fallback) })
        });
        shared.update(&self.name, exists.then_some(Entry { serving, report }), changes);
        exists
    }

    /// Saves what the last jobs of a stopping node have shown about the version on probation.
    pub async fn close(&mut self, context: &LoadContext, shared: &SharedState) {
        let ended = self.record_probation();
        self.save(context).await;
        ended.into_iter().for_each(|kind| shared.publish(&self.name, kind));
    }

    /// Stores this node's verdicts on pushed versions, for nodes that start later. If that fails, the next call tries
    /// again.
    pub async fn share_verdicts(&mut self, context: &LoadContext) {
        let Some(store) = context.store.as_ref().filter(|_| self.control.pinned.is_none()) else { return };
        let mut failure = None;
        for pushed in &self.control.pushed {
            let verdict = self.history.status(pushed.digest).and_then(Status::verdict);
            if let Some(verdict) = verdict.filter(|_| verdict > pushed.verdict) {
                let recorded = store.record_verdict(&self.name, pushed, self.control.unpinned_at, verdict).await;
                failure = recorded.err().or(failure);
            }
        }
        if let Some(error) = failure.as_ref().filter(|_| !self.is_sharing_failing) {
            tracing::warn!(plugin = %self.name, "cannot store the result of a probation, and keeps trying: {error}");
        }
        self.is_sharing_failing = failure.is_some();
    }

    /// Gives the loaded versions under other grants. It fails if the one that serves would not load.
    pub async fn with_grants(&self, grants: &Arc<Grants>) -> Result<Loaded, LoadError> {
        let mut loaded = Loaded::new();
        for (digest, plugin) in &self.loaded {
            match plugin.with_grants(grants.clone()).await {
                Ok(plugin) => _ = loaded.insert(*digest, Arc::new(plugin)),
                Err(error) if self.last_published.0 == Some(*digest) => return Err(error),
                // If this version is still needed, the next reconciliation loads it again and reports the error.
                Err(_) => {}
            }
        }
        Ok(loaded)
    }

    /// Takes the versions that `with_grants` gave. It forgets earlier failures, since those versions may load under the
    /// new grants.
    pub fn replace_loaded(&mut self, loaded: Loaded) {
        self.loaded = loaded;
        self.load_failures.clear();
        self.file.forget_stamp();
    }

    async fn save(&mut self, context: &LoadContext) {
        if self.saved.as_ref() != Some(&self.history) {
            context.archive.save(&self.name, self.history.clone(), self.control.pinned).await;
            self.saved = Some(self.history.clone());
        }
    }

    /// Copies the probation's status into the history. If the version has just passed or been refused, gives the change
    /// to publish.
    fn record_probation(&mut self) -> Option<ChangeKind> {
        let tracker = self.tracker.as_ref()?;
        let (digest, (status, task_scores)) = (tracker.version, tracker.status()?);
        if status.verdict().is_some() && task_scores.is_none() {
            self.tracker = None;
        }
        let had_passed = self.history.status(digest) == Some(&Status::Passed);
        self.history.set_status(digest, status.clone(), task_scores);
        match status {
            Status::Untried | Status::Healthy => None,
            Status::Passed => (!had_passed).then_some(ChangeKind::Passed(digest)),
            Status::Refused(why) => Some(ChangeKind::RolledBack(why)),
        }
    }

    /// The version to serve, and its fallback if it or any of its tasks is on probation.
    fn choose(&self, context: &LoadContext) -> (Option<Digest>, Option<Digest>) {
        let usable = |digest| !self.load_failures.contains_key(&digest);
        if let Some(pinned) = self.pinned().filter(|pinned| usable(*pinned)) {
            return (Some(pinned), None);
        }
        let serving = self.history.current(&usable);
        let on_probation = |it: &Digest| {
            let has_passed = self.history.status(*it) == Some(&Status::Passed);
            context.probation.is_some() && (!has_passed || self.history.task_scores(*it).is_some())
        };
        (serving, serving.filter(on_probation).and_then(|serving| self.history.fallback(serving, &usable)))
    }

    /// The pinned version. A pin does not bring back a plugin that has been removed.
    fn pinned(&self) -> Option<Digest> {
        self.control.pinned.filter(|_| !self.history.is_empty())
    }

    /// Starts, continues or drops the probation of the version that serves. An untried version that gets no probation
    /// counts as healthy.
    fn update_probation(
        &mut self,
        serving: Option<Digest>,
        fallback: Option<Digest>,
        context: &LoadContext,
        shared: &SharedState,
    ) {
        let running =
            self.tracker.take().filter(|tracker| serving.zip(fallback) == Some((tracker.version, tracker.fallback)));
        let new = || {
            let (versions, rules) = (serving.zip(fallback)?, context.probation?);
            let (tasks, fallback_tasks) =
                (self.loaded.get(&versions.0)?.tasks(), self.loaded.get(&versions.1)?.tasks());
            let shared_tasks = tasks.iter().filter(|task| fallback_tasks.contains(task));
            let saved = self.history.task_scores(versions.0);
            Some(ProbationTracker::new(versions, shared_tasks, saved, rules, shared.rescan.clone()))
        };
        self.tracker = running.or_else(new);
        let lacks_probation =
            |it: &Digest| self.tracker.is_none() && self.history.status(*it) == Some(&Status::Untried);
        if let Some(digest) = serving.filter(lacks_probation) {
            self.history.set_status(digest, Status::Healthy, None);
        }
    }
}
