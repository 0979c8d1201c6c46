//! A plugin's versions: what operators have ordered, and what each node runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::BlobId;
use crate::job::{Digest, PluginName, Task};
use crate::time::Timestamp;

/// How many of a plugin's newest versions the store and each node keep.
pub const KEPT_VERSIONS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PluginControl {
    /// Oldest first, each digest once.
    pub pushed: Vec<Pushed>,
    pub pinned: Option<Digest>,
    /// When this rises, nodes forget which versions they have refused.
    pub unpinned_at: Timestamp,
    pub paused: bool,
}

/// A version whose file is whole in the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Pushed {
    pub digest: Digest,
    pub size: u64,
    /// Later than every push before it.
    pub at: Timestamp,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub blob: BlobId,
    /// The best that any node has found, for nodes that come later.
    pub verdict: Option<Verdict>,
    /// As whoever pushed it found it.
    #[serde(flatten)]
    pub provenance: Provenance,
}

/// Where a version comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Provenance {
    /// The name of the key in `loader.signers` that signed it. With no such setting, the id that its signature claims.
    pub signer: Option<String>,
    /// The commit that `thallo plugin build` recorded.
    pub commit: Option<String>,
}

/// How a version's probation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Refused,
    Passed,
}

impl PluginControl {
    pub fn find(&self, digest: Digest) -> Option<&Pushed> {
        self.pushed.iter().find(|pushed| pushed.digest == digest)
    }

    /// Makes `new` the latest, and forgets old versions, except those that a node may need.
    pub(crate) fn push(&mut self, mut new: Pushed) {
        if let Some(last) = self.pushed.last() {
            new.at = new.at.max(Timestamp(last.at.0 + 1));
            // A refusal stands until another version has come between.
            let known = self.find(new.digest).and_then(|known| known.verdict);
            new.verdict = known.filter(|verdict| *verdict == Verdict::Passed || last.digest == new.digest);
        }
        self.pushed.retain(|pushed| pushed.digest != new.digest);
        self.pushed.push(new);

        let newest = |fit: fn(Option<Verdict>) -> bool| Some(self.pushed.iter().rfind(|it| fit(it.verdict))?.digest);
        let needed = [self.pinned, newest(|it| it == Some(Verdict::Passed)), newest(|it| it != Some(Verdict::Refused))];
        let old = ..self.pushed.len().saturating_sub(KEPT_VERSIONS);
        self.pushed.extract_if(old, |pushed| !needed.contains(&Some(pushed.digest))).for_each(drop);
    }
}

/// One plugin on one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PluginReport {
    pub name: PluginName,
    /// The version that serves, if one does.
    pub digest: Option<Digest>,
    pub origin: Option<Origin>,
    /// The origin of the application that runs its tasks, if it has `app`. Its `tasks` are then empty.
    #[serde(default)]
    pub app: Option<String>,
    pub tasks: Vec<Task>,
    /// Why the newest file, the newest push or the pinned version did not load.
    pub error: Option<String>,
    /// It serves the version that is pinned.
    pub pinned: bool,
    pub paused: bool,
    pub probation: Option<Probation>,
    /// Set once the version has passed, for as long as some of its tasks have not.
    #[serde(default)]
    pub task_probation: Option<TaskProbation>,
    /// The newest version, if it was rolled back.
    pub refused: Option<Refusal>,
    /// What a rollback would pin.
    pub previous: Option<Digest>,
    /// The versions that the node knows, oldest first.
    pub kept: Vec<Digest>,
    /// Where those come from, for each that is signed or has a commit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, Provenance>))]
    pub provenance: BTreeMap<Digest, Provenance>,
}

impl PluginReport {
    /// Whether the node would try a job of `task` on this plugin.
    pub fn takes(&self, task: &Task) -> bool {
        self.tasks.contains(task) || self.app.is_some() && task.plugin() == &*self.name
    }

    /// The report of a plugin that has no version.
    pub fn new(name: PluginName) -> Self {
        Self {
            name,
            digest: None,
            origin: None,
            app: None,
            tasks: Vec::new(),
            error: None,
            pinned: false,
            paused: false,
            probation: None,
            task_probation: None,
            refused: None,
            previous: None,
            kept: Vec::new(),
            provenance: BTreeMap::new(),
        }
    }
}

/// How a version came to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    File,
    Pushed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Probation {
    /// The version that runs a job again if it fails.
    pub fallback: Digest,
    pub successes: u32,
    /// How many successes end it.
    pub needed: u32,
    /// Jobs that failed, and then succeeded on the fallback.
    pub failures: u32,
}

/// The tasks that are still on probation, although their version has passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TaskProbation {
    /// The version that runs a job of these tasks again if it fails.
    pub fallback: Digest,
    /// Each of the tasks, with its own successes.
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, u32>))]
    pub successes: BTreeMap<Task, u32>,
    /// How many successes end a task's probation.
    pub needed: u32,
    /// Jobs of these tasks that failed, and then succeeded on the fallback.
    pub failures: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Refusal {
    pub digest: Digest,
    pub why: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn push(control: &mut PluginControl, number: u8, verdict: Option<Verdict>) -> Option<Verdict> {
        let digest = Digest([number; 32]);
        control.push(Pushed {
            digest,
            size: 1,
            at: Timestamp(0),
            blob: BlobId::generate(digest),
            verdict: None,
            provenance: Provenance::default(),
        });
        std::mem::replace(&mut control.pushed.last_mut().unwrap().verdict, verdict)
    }

    #[test]
    fn the_pinned_and_the_last_good_version_outlast_the_bound() {
        let mut control = PluginControl { pinned: Some(Digest([1; 32])), ..Default::default() };
        (1..=3).for_each(|number| _ = push(&mut control, number, Some(Verdict::Passed)));
        (4..=12).for_each(|number| _ = push(&mut control, number, Some(Verdict::Refused)));
        let kept: Vec<_> = control.pushed.iter().map(|pushed| pushed.digest.0[0]).collect();
        assert_eq!(kept, [1, 3, 8, 9, 10, 11, 12]);
        assert!(control.pushed.is_sorted_by(|a, b| a.at < b.at));
    }

    #[test]
    fn a_refusal_stands_until_another_version_has_come_between() {
        let mut control = PluginControl::default();
        push(&mut control, 1, Some(Verdict::Refused));
        assert_eq!(push(&mut control, 1, Some(Verdict::Refused)), Some(Verdict::Refused));
        push(&mut control, 2, Some(Verdict::Passed));
        assert_eq!(push(&mut control, 1, None), None);
        assert_eq!(push(&mut control, 2, None), Some(Verdict::Passed));
    }
}
