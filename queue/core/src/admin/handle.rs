//! An operator's access to a cluster. The other files of this module add its methods.

use std::sync::Arc;

use crate::cluster::Event;
use crate::shards::Shards;

#[derive(Clone)]
pub struct Admin {
    pub shards: Arc<Shards>,
    /// The name of the API token that the operator came with. Each event of theirs names it.
    pub token: Option<String>,
}

impl From<Arc<Shards>> for Admin {
    fn from(shards: Arc<Shards>) -> Self {
        Self { shards, token: None }
    }
}

impl Admin {
    /// Whether anybody follows events, for a change that is already stored. It reads a fresh snapshot, since a cached one
    /// would miss a listener that has only just begun.
    pub(super) async fn has_listeners(&self) -> bool {
        let snapshot = self.shards.main.snapshot().await.inspect_err(|error| {
            tracing::warn!("the change is stored, but its events cannot be published: {error}");
        });
        snapshot.is_ok_and(|snapshot| snapshot.listening)
    }

    /// Publishes the events of a change that is already stored. A failure is only logged, since the change
    /// has succeeded.
    pub(super) async fn publish(&self, events: &[Event]) {
        let events: Vec<_> = events.iter().map(|event| Event { token: self.token.clone(), ..event.clone() }).collect();
        if let Err(error) = self.shards.main.publish(&events).await {
            tracing::warn!("the change is stored, but its events cannot be published: {error}");
        }
    }
}
