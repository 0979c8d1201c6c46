//! An operator's access to a cluster. The other files of this module add its methods.

use std::sync::Arc;

use crate::cluster::Event;
use crate::shards::Shards;

#[derive(Clone)]
pub struct Admin {
    pub shards: Arc<Shards>,
}

impl From<Arc<Shards>> for Admin {
    fn from(shards: Arc<Shards>) -> Self {
        Self { shards }
    }
}

impl Admin {
    /// Publishes the events of a change that is already stored. A failure is only logged, since the change
    /// has succeeded.
    pub(super) async fn publish(&self, events: &[Event]) {
        if let Err(error) = self.shards.main.publish(events).await {
            tracing::warn!("the change is stored, but its events cannot be published: {error}");
        }
    }
}
