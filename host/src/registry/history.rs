//! The versions of one plugin that a node has seen, and which of them should serve. It does no I/O.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use thallo_core::cluster::{KEPT_VERSIONS, Origin, PluginControl, Provenance, Refusal, Verdict};
use thallo_core::job::{Digest, Task};
use thallo_core::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The versions, in the order of their last arrival. The newest is in the folder or in the store.
    versions: Vec<Version>,
    /// The last file in the folder that loaded.
    file: Option<Digest>,
    /// The time of the last push that has been applied.
    last_push: Timestamp,
    /// The time of the last unpin that has been applied.
    unpinned_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Version {
    digest: Digest,
    origin: Origin,
    status: Status,
    /// Set if the version has passed, but some of its tasks may not have. A task that is not listed has no score yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    task_scores: Option<TaskScores>,
    /// As it was when the version last loaded.
    #[serde(flatten)]
    provenance: Provenance,
}

pub type TaskScores = BTreeMap<Task, TaskScore>;

/// What one task's jobs have shown about a version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskScore {
    pub successes: u32,
    /// Jobs that failed on the version and succeeded on the fallback.
    pub failures: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Untried,
    /// The version has served with no failure counted against it, but has not passed a probation.
    #[serde(rename = "promising")]
    Healthy,
    Passed,
    Refused(String),
}

impl Status {
    fn is_good(&self) -> bool {
        matches!(self, Self::Healthy | Self::Passed)
    }

    fn is_refused(&self) -> bool {
        matches!(self, Self::Refused(_))
    }

    pub fn verdict(&self) -> Option<Verdict> {
        match self {
            Self::Untried | Self::Healthy => None,
            Self::Passed => Some(Verdict::Passed),
            Self::Refused(_) => Some(Verdict::Refused),
        }
    }
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.versions.is_empty()
    }

    pub fn file(&self) -> Option<Digest> {
        self.file
    }

    /// Oldest first.
    pub fn digests(&self) -> Vec<Digest> {
        self.versions.iter().map(|version| version.digest).collect()
    }

    pub fn newest(&self) -> Option<Digest> {
        self.versions.last().map(|version| version.digest)
    }

    pub fn status(&self, digest: Digest) -> Option<&Status> {
        Some(&self.versions[self.position(digest)?].status)
    }

    pub fn origin(&self, digest: Digest) -> Option<Origin> {
        Some(self.versions[self.position(digest)?].origin)
    }

    /// The newest version, if it is refused.
    pub fn refusal(&self) -> Option<Refusal> {
        match self.versions.last()? {
            Version { digest, status: Status::Refused(why), .. } => Some(Refusal { digest: *digest, why: why.clone() }),
            _ => None,
        }
    }

    /// The scores of a version that has passed, for as long as some of its tasks have not.
    pub fn task_scores(&self, digest: Digest) -> Option<&TaskScores> {
        let version = &self.versions[self.position(digest)?];
        version.task_scores.as_ref().filter(|_| version.status == Status::Passed)
    }

    pub fn set_status(&mut self, digest: Digest, status: Status, task_scores: Option<TaskScores>) {
        if let Some(position) = self.position(digest) {
            let version = &mut self.versions[position];
            (version.status, version.task_scores) = (status, task_scores);
        }
    }

    pub fn set_provenance(&mut self, digest: Digest, provenance: &Provenance) {
        if let Some(position) = self.position(digest) {
            self.versions[position].provenance.clone_from(provenance);
        }
    }

    /// Where each version comes from, if anything is known of that.
    pub fn provenance(&self) -> BTreeMap<Digest, Provenance> {
        let known = self.versions.iter().filter(|version| version.provenance != Provenance::default());
        known.map(|version| (version.digest, version.provenance.clone())).collect()
    }

    /// Records that a new file has loaded, or that the folder has no file for the plugin.
    pub fn set_file(&mut self, file: Option<Digest>) {
        self.file = file;
        file.into_iter().for_each(|digest| self.add_newest(digest, Origin::File, None));
    }

    /// Applies the pushes, withdrawals, pins and unpins in `control`. Only a node that is `starting` adopts the
    /// verdicts of other nodes; a running one tries each version itself.
    pub fn apply_control(&mut self, control: &PluginControl, starting: bool) {
        if control.unpinned_at > self.unpinned_at {
            self.unpinned_at = control.unpinned_at;
            self.versions.iter_mut().filter(|it| it.status.is_refused()).for_each(|it| it.status = Status::Untried);
        }
        let seen = std::mem::replace(&mut self.last_push, control.pushed.last().map(|it| it.at).unwrap_or_default());
        for pushed in control.pushed.iter().filter(|pushed| pushed.at > seen) {
            self.add_newest(pushed.digest, Origin::Pushed, pushed.verdict.filter(|_| starting));
        }
        let file = self.file;
        if control.pushed.is_empty() {
            self.versions.retain(|version| version.origin == Origin::File || Some(version.digest) == file);
            self.versions.iter_mut().for_each(|version| version.origin = Origin::File);
        }
        while self.versions.pop_if(|last| Some(last.digest) != file && control.find(last.digest).is_none()).is_some() {}
        // An operator has rolled back from the versions after the pinned one, so they no longer count as good
        // fallbacks.
        if let Some(pinned) = control.pinned.and_then(|pinned| self.position(pinned)) {
            self.versions[pinned + 1..]
                .iter_mut()
                .filter(|it| it.status.is_good())
                .for_each(|it| it.status = Status::Untried);
        }
    }

    /// The version that serves unless another is pinned.
    pub fn current(&self, usable: &dyn Fn(Digest) -> bool) -> Option<Digest> {
        let newest = self.versions.iter().rfind(|version| usable(version.digest))?;
        if newest.status.is_refused() { self.fallback(newest.digest, usable) } else { Some(newest.digest) }
    }

    /// The last good version before `digest`. If there is none, the oldest that is not refused: it had no earlier
    /// version to be compared with, so it had no probation.
    pub fn fallback(&self, digest: Digest, usable: &dyn Fn(Digest) -> bool) -> Option<Digest> {
        let earlier = || self.before(digest).filter(|version| usable(version.digest));
        Some(earlier().rfind(|version| version.status.is_good()).or_else(|| earlier().next())?.digest)
    }

    /// The version that came before `digest`, tried or not.
    pub fn previous(&self, digest: Digest) -> Option<Digest> {
        Some(self.before(digest).next_back()?.digest)
    }

    /// Forgets old versions, except those `in_use`, the folder's file and the last push. Each of the last two would
    /// serve if the other were removed.
    pub fn trim(&mut self, in_use: &[Option<Digest>]) {
        let pushed = self.versions.iter().rfind(|version| version.origin == Origin::Pushed).map(|it| it.digest);
        let needed = [in_use, &[self.file, pushed]].concat();
        let old = ..self.versions.len().saturating_sub(KEPT_VERSIONS);
        self.versions.extract_if(old, |version| !needed.contains(&Some(version.digest))).for_each(drop);
    }

    fn position(&self, digest: Digest) -> Option<usize> {
        self.versions.iter().position(|version| version.digest == digest)
    }

    fn before(&self, digest: Digest) -> impl DoubleEndedIterator<Item = &Version> {
        self.versions[..self.position(digest).unwrap_or(0)].iter().filter(|version| !version.status.is_refused())
    }

    /// Makes `digest` the newest version. A refused version stays refused if it arrives again at once, but gets a new
    /// probation if another version has come in between.
    fn add_newest(&mut self, digest: Digest, origin: Origin, verdict: Option<Verdict>) {
        let was_newest = self.newest() == Some(digest);
        let known = self.position(digest).map(|position| self.versions.remove(position));
        let (status, task_scores) = match (known.filter(|known| was_newest || !known.status.is_refused()), verdict) {
            // A version that comes back replaces its successor, which is no fallback for the tasks that it had left.
            (Some(known), _) => (known.status, known.task_scores.filter(|_| was_newest)),
            (None, None) => (Status::Untried, None),
            // The verdict does not say which tasks have passed, so this node tries each of them itself.
            (None, Some(Verdict::Passed)) => (Status::Passed, Some(TaskScores::new())),
            (None, Some(Verdict::Refused)) => (Status::Refused("another node rolled it back".into()), None),
        };
        self.versions.push(Version { digest, origin, status, task_scores, provenance: Provenance::default() });
    }
}
