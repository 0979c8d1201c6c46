//! What a node reports and publishes about one plugin.

use thallo_core::cluster::{Origin, PluginReport};
use thallo_core::job::Digest;

use super::PluginReconciler;
use crate::registry::change::ChangeKind;
use crate::registry::watched_file::VersionError;

impl PluginReconciler {
    /// Why a version that should serve does not.
    pub(super) fn current_error(&self) -> Option<VersionError> {
        let failure = |role: &str, digest: Digest| {
            Some((
                Some(digest),
                format!("the {role} version {}: {}", digest.short(), self.load_failures.get(&digest)?.why),
            ))
        };
        let pinned = self.pinned().and_then(|digest| failure("pinned", digest));
        pinned.or_else(|| failure("newest", self.history.newest()?)).or_else(|| self.file.current_error())
    }

    /// What has changed since the last call.
    pub(super) fn take_changes(
        &mut self,
        serving: Option<Digest>,
        current_error: Option<VersionError>,
    ) -> Vec<ChangeKind> {
        let (served, known) = std::mem::replace(&mut self.last_published, (serving, current_error.clone()));
        let changed = served != serving || known.is_some() && current_error.is_none();
        let change = match serving {
            Some(digest) => Some(ChangeKind::Loaded(digest)),
            None => (served.is_some() || current_error.is_none()).then_some(ChangeKind::Removed),
        };
        let refusal = current_error
            .filter(|current_error| known.as_ref() != Some(current_error))
            .map(|(_, error)| ChangeKind::Refused(error));
        change.filter(|_| changed).into_iter().chain(refusal).collect()
    }

    pub(super) fn report(&self, serving: Option<Digest>, error: Option<String>) -> PluginReport {
        let (pinned, refused) = (serving.is_some() && serving == self.control.pinned, self.history.refusal());
        // `previous` is what `thallo plugin rollback` would pin. If the node has already rolled back by itself, that is
        // the version which serves, so the command only makes the other nodes follow.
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
            provenance: self.history.provenance(),
            kept: self.history.digests(),
            ..PluginReport::new(self.name.clone())
        }
    }
}
