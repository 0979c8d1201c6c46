//! The versions of a plugin that can be pinned, and which one a rollback means.

use serde::Serialize;

use super::PluginStatus;
use crate::cluster::{PluginReport, Provenance, Verdict};
use crate::job::{Digest, NodeName};
use crate::time::Timestamp;

/// A version that the store or a live node keeps.
#[derive(Debug, Serialize)]
pub struct PluginVersion {
    pub digest: Digest,
    pub pinned: bool,
    pub pushed_at: Option<Timestamp>,
    pub verdict: Option<Verdict>,
    pub serves_on: Vec<NodeName>,
    pub kept_on: Vec<NodeName>,
    #[serde(flatten)]
    pub provenance: Provenance,
}

impl PluginStatus {
    /// Every known version, in the order in which the nodes got them, as far as the nodes agree.
    pub fn versions(&self) -> Vec<PluginVersion> {
        let mut digests: Vec<_> = self.pushed.iter().map(|pushed| pushed.digest).collect();
        for on in &self.nodes {
            let mut place = digests.len();
            for digest in on.report.kept.iter().rev() {
                match digests.iter().position(|known| known == digest) {
                    Some(known) => place = known,
                    None => digests.insert(place, *digest),
                }
            }
        }
        let nodes = |has: &dyn Fn(&PluginReport) -> bool| {
            self.nodes.iter().filter(|on| has(&on.report)).map(|on| on.node.clone()).collect::<Vec<_>>()
        };
        let describe = |digest| {
            let pushed = self.pushed.iter().find(|pushed| pushed.digest == digest);
            let refusing = nodes(&|report| report.refused.as_ref().is_some_and(|refused| refused.digest == digest));
            let on_nodes = self.nodes.iter().find_map(|on| on.report.provenance.get(&digest));
            PluginVersion {
                provenance: on_nodes.or(pushed.map(|pushed| &pushed.provenance)).cloned().unwrap_or_default(),
                digest,
                pinned: self.pinned == Some(digest),
                pushed_at: pushed.map(|pushed| pushed.at),
                verdict: pushed.and_then(|it| it.verdict).or((!refusing.is_empty()).then_some(Verdict::Refused)),
                serves_on: nodes(&|report| report.digest == Some(digest)),
                kept_on: nodes(&|report| report.kept.contains(&digest)),
            }
        };
        digests.into_iter().map(describe).collect()
    }

    /// The version whose digest starts with `to`, or else the previous one.
    pub(super) fn choose(&self, to: Option<&str>) -> Result<Digest, String> {
        let (name, mut found) = (&self.name, Vec::new());
        let candidates = match to.map(str::to_lowercase) {
            Some(to) => {
                self.versions().iter().map(|it| it.digest).filter(|it| it.to_string().starts_with(&to)).collect()
            }
            None if self.nodes.is_empty() => Vec::from_iter(self.pushed_before()),
            None => self.nodes.iter().filter_map(|on| on.report.previous).collect(),
        };
        for digest in candidates {
            if !found.contains(&digest) {
                found.push(digest);
            }
        }
        // Nodes that had no job for a bad version did not refuse it, and count it as their previous one.
        let versions = self.versions();
        let is_not_refused =
            |digest: &Digest| !versions.iter().any(|it| it.digest == *digest && it.verdict == Some(Verdict::Refused));
        if to.is_none() && found.iter().any(is_not_refused) {
            found.retain(is_not_refused);
        }
        let listed = || found.iter().map(Digest::short).collect::<Vec<_>>().join(", ");
        match (&found[..], to) {
            ([digest], _) => Ok(*digest),
            ([], None) => Err(format!("plugin {name} has no earlier version to go back to")),
            ([], Some(to)) => Err(format!("plugin {name} has no version whose digest starts with {to:?}")),
            (_, None) => {
                Err(format!("nodes had different versions of {name} before; roll back `--to` one of {}", listed()))
            }
            (_, Some(to)) => Err(format!("several versions of {name} start with {to:?}: {}", listed())),
        }
    }

    /// The pushed version before the current one, skipping refused ones. A rollback uses it when no node is running to
    /// name its previous version.
    fn pushed_before(&self) -> Option<Digest> {
        let current = self.pinned.or(self.pushed.last().map(|pushed| pushed.digest))?;
        let earlier = self.pushed.iter().rev().skip_while(|pushed| pushed.digest != current).skip(1);
        earlier.filter(|pushed| pushed.verdict != Some(Verdict::Refused)).map(|pushed| pushed.digest).next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::admin::PluginOnNode;
    use crate::cluster::BlobId;
    use crate::cluster::Pushed;

    #[test]
    fn where_nodes_disagree_a_rollback_passes_over_a_refused_version() {
        let [good, bad] = [1, 2].map(|number| Digest([number; 32]));
        let status = |verdict| {
            let name: crate::job::PluginName = "p".parse().unwrap();
            let on = |node: &str, previous| PluginOnNode {
                node: node.parse().unwrap(),
                report: PluginReport { previous: Some(previous), ..PluginReport::new(name.clone()) },
            };
            let pushed = vec![Pushed {
                digest: bad,
                size: 1,
                at: Timestamp(0),
                blob: BlobId::generate(bad),
                verdict,
                provenance: Provenance::default(),
            }];
            PluginStatus { nodes: vec![on("a", good), on("b", bad)], name, paused: false, pinned: None, pushed }
        };
        assert_eq!(status(Some(Verdict::Refused)).choose(None), Ok(good));
        assert!(status(None).choose(None).unwrap_err().contains("`--to`"));
    }
}
