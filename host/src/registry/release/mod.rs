//! Brings one plugin in line with its file, its orders and the outcome of its probation.

mod shown;

use std::collections::HashMap;
use std::sync::Arc;

use thallo_core::cluster::PluginControl;
use thallo_core::job::{Digest, PluginName};

use super::What;
use super::catalog::{Entry, Published};
use super::dropped::{Dropped, Fault};
use super::folder::PluginFile;
use super::history::{History, Status};
use super::serving::Serving;
use super::supply::{Lack, Supply};
use super::trial::Trial;
use crate::sandbox::{Grants, LoadError, Plugin};

pub struct Release {
    name: PluginName,
    pub file: Dropped,
    history: History,
    /// What the archive has, unless files have been added there since.
    saved: Option<History>,
    control: PluginControl,
    /// It has not been settled yet.
    starting: bool,
    /// The version that serves, its fallback, and the one that a rollback would pin.
    loaded: Loaded,
    lacking: HashMap<Digest, Lack>,
    trial: Option<Arc<Trial>>,
    /// What was last announced: the version that serves, and the error.
    told: (Option<Digest>, Option<Fault>),
}

pub type Loaded = HashMap<Digest, Arc<Plugin>>;

impl Release {
    pub fn new(name: PluginName, history: History) -> Self {
        let (file, control, loaded, lacking, trial, told) = Default::default();
        Self { name, file, history, saved: None, control, starting: true, loaded, lacking, trial, told }
    }

    /// A file counts as a version only once it has loaded, so one that is half written replaces nothing.
    pub async fn take_file(&mut self, file: Option<PluginFile>, supply: &Supply) {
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
        match supply.load(&self.name, digest, bytes).await {
            Ok(plugin) => {
                self.loaded.entry(digest).or_insert(plugin);
                self.lacking.remove(&digest);
                self.history.set_file(Some(digest));
            }
            Err(error) => self.file.error = Some(error),
        }
    }

    /// Publishes what should serve now. False if the plugin is gone.
    pub async fn settle(&mut self, control: PluginControl, supply: &Supply, published: &Published) -> bool {
        let mut news = Vec::from_iter(self.judge());
        let reordered = std::mem::replace(&mut self.control, control) != self.control;
        self.lacking.retain(|_, lack| lack.lasting && !reordered);
        self.history.obey(&self.control, std::mem::take(&mut self.starting));
        let (serving, fallback) = loop {
            let (serving, fallback) = self.choose(supply);
            let Some(digest) = [serving, fallback].into_iter().flatten().find(|it| !self.loaded.contains_key(it))
            else {
                break (serving, fallback);
            };
            match supply.obtain(&self.name, digest, self.control.find(digest)).await {
                Ok(plugin) => _ = self.loaded.insert(digest, plugin),
                Err(lack) => _ = self.lacking.insert(digest, lack),
            }
            self.saved = None;
            news.extend(self.judge());
        };
        self.put_on_trial(serving, fallback, supply, published);
        self.history.trim(&[serving, fallback, self.control.pinned]);
        // Before it is announced, so that what a node has said outlives it.
        self.save(supply).await;

        let fault = self.fault();
        news.extend(self.news(serving, fault.clone()));
        let report = self.report(serving, fault.map(|(_, error)| error));
        self.loaded.retain(|digest, _| [serving, fallback, report.previous].contains(&Some(*digest)));
        let exists = !self.history.is_empty() || report.error.is_some();
        let serving = serving.and_then(|digest| self.loaded.get(&digest)).map(|plugin| {
            let fallback = fallback.and_then(|digest| self.loaded.get(&digest)).cloned();
            Arc::new(Serving { plugin: plugin.clone(), probation: self.trial.clone().zip(fallback) })
        });
        published.update(&self.name, exists.then_some(Entry { serving, report }), news);
        exists
    }

    /// Keeps what the last jobs of a stopping node have shown.
    pub async fn close(&mut self, supply: &Supply, published: &Published) {
        let ended = self.judge();
        self.save(supply).await;
        ended.into_iter().for_each(|what| published.announce(&self.name, what));
    }

    /// Tells nodes that come later what this one has found. If that fails, the next call tries again.
    pub async fn share_verdicts(&self, supply: &Supply) {
        let Some(store) = supply.store.as_ref().filter(|_| self.control.pinned.is_none()) else { return };
        for pushed in &self.control.pushed {
            let verdict = self.history.status(pushed.digest).and_then(Status::verdict);
            if let Some(verdict) = verdict.filter(|_| verdict > pushed.verdict) {
                let _ = store.judge_plugin(&self.name, pushed, self.control.unpinned_at, verdict).await;
            }
        }
    }

    /// The loaded versions under other grants. It fails if the one that serves would not load.
    pub async fn regranted(&self, grants: &Arc<Grants>) -> Result<Loaded, LoadError> {
        let mut loaded = Loaded::new();
        for (digest, plugin) in &self.loaded {
            match plugin.with_grants(grants.clone()).await {
                Ok(plugin) => _ = loaded.insert(*digest, Arc::new(plugin)),
                Err(error) if self.told.0 == Some(*digest) => return Err(error),
                Err(_) => {}
            }
        }
        Ok(loaded)
    }

    /// What did not load before may do so now.
    pub fn adopt(&mut self, loaded: Loaded) {
        self.loaded = loaded;
        self.lacking.clear();
        self.file.forget_stamp();
    }

    async fn save(&mut self, supply: &Supply) {
        if self.saved.as_ref() != Some(&self.history) {
            supply.archive.save(&self.name, self.history.clone(), self.control.pinned).await;
            self.saved = Some(self.history.clone());
        }
    }

    /// Takes the trial's score into the history, and gives its end if it has come.
    fn judge(&mut self) -> Option<What> {
        let (digest, status) = self.trial.as_ref().and_then(|trial| Some((trial.version, trial.status()?)))?;
        self.history.mark(digest, status.clone());
        let ended = match status {
            Status::Untried | Status::Promising => return None,
            Status::Passed => What::Passed(digest),
            Status::Refused(why) => What::RolledBack(why),
        };
        self.trial = None;
        Some(ended)
    }

    /// The version to serve, and its fallback if it is on probation.
    fn choose(&self, supply: &Supply) -> (Option<Digest>, Option<Digest>) {
        let usable = |digest| !self.lacking.contains_key(&digest);
        if let Some(pinned) = self.pinned().filter(|pinned| usable(*pinned)) {
            return (Some(pinned), None);
        }
        let serving = self.history.current(&usable);
        let on_probation =
            |it: &Digest| supply.probation.is_some() && self.history.status(*it) != Some(&Status::Passed);
        (serving, serving.filter(on_probation).and_then(|serving| self.history.fallback(serving, &usable)))
    }

    /// A pin does not bring back a plugin that has been removed.
    fn pinned(&self) -> Option<Digest> {
        self.control.pinned.filter(|_| !self.history.is_empty())
    }

    fn put_on_trial(
        &mut self,
        serving: Option<Digest>,
        fallback: Option<Digest>,
        supply: &Supply,
        published: &Published,
    ) {
        let running = self.trial.take().filter(|trial| serving.zip(fallback) == Some((trial.version, trial.fallback)));
        let new = || Some(Trial::new(serving?, fallback?, supply.probation?, published.rescan.clone()));
        self.trial = running.or_else(new);
        let unwatched = |it: &Digest| self.trial.is_none() && self.history.status(*it) == Some(&Status::Untried);
        if let Some(digest) = serving.filter(unwatched) {
            self.history.mark(digest, Status::Promising);
        }
    }
}
