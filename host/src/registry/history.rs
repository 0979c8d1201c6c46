//! The versions of one plugin that a node has seen, and which of them should serve. It does no I/O.

use serde::{Deserialize, Serialize};
use thallo_core::cluster::{KEPT_VERSIONS, Origin, PluginControl, Refusal, Verdict};
use thallo_core::job::Digest;
use thallo_core::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// In the order of their last arrival. The newest is in the folder or in the store.
    versions: Vec<Version>,
    /// The last file in the folder that loaded.
    file: Option<Digest>,
    /// The orders that it has taken in.
    last_push: Timestamp,
    unpinned_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Version {
    digest: Digest,
    origin: Origin,
    status: Status,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Untried,
    /// It has served, and nothing speaks against it.
    Promising,
    Passed,
    Refused(String),
}

impl Status {
    fn is_good(&self) -> bool {
        matches!(self, Self::Promising | Self::Passed)
    }

    fn is_refused(&self) -> bool {
        matches!(self, Self::Refused(_))
    }

    pub fn verdict(&self) -> Option<Verdict> {
        match self {
            Self::Untried | Self::Promising => None,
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
        Some(&self.versions[self.place(digest)?].status)
    }

    pub fn origin(&self, digest: Digest) -> Option<Origin> {
        Some(self.versions[self.place(digest)?].origin)
    }

    /// The newest version, if it is refused.
    pub fn refusal(&self) -> Option<Refusal> {
        match self.versions.last()? {
            Version { digest, status: Status::Refused(why), .. } => Some(Refusal { digest: *digest, why: why.clone() }),
            _ => None,
        }
    }

    pub fn mark(&mut self, digest: Digest, status: Status) {
        if let Some(place) = self.place(digest) {
            self.versions[place].status = status;
        }
    }

    /// Takes a new file that has loaded, or the news that there is none.
    pub fn set_file(&mut self, file: Option<Digest>) {
        self.file = file;
        file.into_iter().for_each(|digest| self.arrive(digest, Origin::File, None));
    }

    /// Only a node that is `starting` takes the verdicts of others. A running one tries each version itself.
    pub fn obey(&mut self, control: &PluginControl, starting: bool) {
        if control.unpinned_at > self.unpinned_at {
            self.unpinned_at = control.unpinned_at;
            self.versions.iter_mut().filter(|it| it.status.is_refused()).for_each(|it| it.status = Status::Untried);
        }
        let seen = std::mem::replace(&mut self.last_push, control.pushed.last().map(|it| it.at).unwrap_or_default());
        for pushed in control.pushed.iter().filter(|pushed| pushed.at > seen) {
            self.arrive(pushed.digest, Origin::Pushed, pushed.verdict.filter(|_| starting));
        }
        let file = self.file;
        if control.pushed.is_empty() {
            self.versions.retain(|version| version.origin == Origin::File || Some(version.digest) == file);
            self.versions.iter_mut().for_each(|version| version.origin = Origin::File);
        }
        while self.versions.pop_if(|last| Some(last.digest) != file && control.find(last.digest).is_none()).is_some() {}
        // What an operator has gone back from is nothing to fall back on.
        if let Some(pinned) = control.pinned.and_then(|pinned| self.place(pinned)) {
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

    /// The last good version before `digest`. With none, the first, which never had one to prove itself against.
    pub fn fallback(&self, digest: Digest, usable: &dyn Fn(Digest) -> bool) -> Option<Digest> {
        let earlier = || self.before(digest).filter(|version| usable(version.digest));
        Some(earlier().rfind(|version| version.status.is_good()).or_else(|| earlier().next())?.digest)
    }

    /// The version that came before `digest`, tried or not.
    pub fn previous(&self, digest: Digest) -> Option<Digest> {
        Some(self.before(digest).next_back()?.digest)
    }

    /// Forgets old versions, but for those `in_use` and those that would serve if others went.
    pub fn trim(&mut self, in_use: &[Option<Digest>]) {
        let pushed = self.versions.iter().rfind(|version| version.origin == Origin::Pushed).map(|it| it.digest);
        let needed = [in_use, &[self.file, pushed]].concat();
        let old = ..self.versions.len().saturating_sub(KEPT_VERSIONS);
        self.versions.extract_if(old, |version| !needed.contains(&Some(version.digest))).for_each(drop);
    }

    fn place(&self, digest: Digest) -> Option<usize> {
        self.versions.iter().position(|version| version.digest == digest)
    }

    fn before(&self, digest: Digest) -> impl DoubleEndedIterator<Item = &Version> {
        self.versions[..self.place(digest).unwrap_or(0)].iter().filter(|version| !version.status.is_refused())
    }

    /// A refusal stands until another version has come between.
    fn arrive(&mut self, digest: Digest, origin: Origin, verdict: Option<Verdict>) {
        let was_newest = self.newest() == Some(digest);
        let known = self.place(digest).map(|place| self.versions.remove(place).status);
        let status = known.filter(|known| was_newest || !known.is_refused()).unwrap_or_else(|| match verdict {
            None => Status::Untried,
            Some(Verdict::Passed) => Status::Passed,
            Some(Verdict::Refused) => Status::Refused("another node rolled it back".into()),
        });
        self.versions.push(Version { digest, origin, status });
    }
}
