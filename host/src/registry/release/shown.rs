//! What a node says of one plugin.

use thallo_core::cluster::{Origin, PluginReport};
use thallo_core::job::Digest;

use super::Release;
use crate::registry::What;
use crate::registry::dropped::Fault;

impl Release {
    /// Why a version that should serve does not.
    pub(super) fn fault(&self) -> Option<Fault> {
        let lack = |what: &str, digest: Digest| {
            Some((Some(digest), format!("the {what} version {}: {}", digest.short(), self.lacking.get(&digest)?.why)))
        };
        let pinned = self.pinned().and_then(|digest| lack("pinned", digest));
        pinned.or_else(|| lack("newest", self.history.newest()?)).or_else(|| self.file.fault())
    }

    /// What has changed since the last call.
    pub(super) fn news(&mut self, serving: Option<Digest>, fault: Option<Fault>) -> Vec<What> {
        let (served, known) = std::mem::replace(&mut self.told, (serving, fault.clone()));
        let changed = served != serving || known.is_some() && fault.is_none();
        let change = match serving {
            Some(digest) => Some(What::Loaded(digest)),
            None => (served.is_some() || fault.is_none()).then_some(What::Removed),
        };
        let refusal = fault.filter(|fault| known.as_ref() != Some(fault)).map(|(_, error)| What::Refused(error));
        change.filter(|_| changed).into_iter().chain(refusal).collect()
    }

    pub(super) fn report(&self, serving: Option<Digest>, error: Option<String>) -> PluginReport {
        let (pinned, refused) = (serving.is_some() && serving == self.control.pinned, self.history.refusal());
        // Once the node has gone back by itself, a rollback only makes that hold everywhere.
        let previous =
            if refused.is_some() && !pinned { serving } else { serving.and_then(|it| self.history.previous(it)) };
        PluginReport {
            digest: serving,
            origin: serving.map(|digest| self.history.origin(digest).unwrap_or(Origin::Pushed)),
            tasks: serving.and_then(|digest| self.loaded.get(&digest)).map_or_else(Vec::new, |it| it.tasks().to_vec()),
            error,
            pinned,
            refused,
            previous,
            kept: self.history.digests(),
            ..PluginReport::new(self.name.clone())
        }
    }
}
