//! Keeps a queue from moving off a partition's own store while that has work for it.
//!
//! Jobs do not move with their queue. Those in the main store are safe, since every partition serves that too.

use std::collections::BTreeMap;

use super::Admin;
use crate::cluster::ClusterState;
use crate::job::{Counts, Queue, State};
use crate::store::Store;
use crate::{Error, Result};

impl Admin {
    /// Fails with the reason and the way out, if moving `queue` would leave work behind. `target` is the origin of the
    /// shard that it moves to, or None for the main shard or an unknown one.
    pub async fn check_move(&self, cluster: &ClusterState, queue: &Queue, target: Option<&str>) -> Result<()> {
        let Some(route) = cluster.routes.get(queue) else { return Ok(()) };
        if target.is_some() && target == cluster.route_origins.get(queue).map(String::as_str) {
            return Ok(());
        }
        let detach = format!("`thallo store detach {queue}`");
        let left = async {
            let store = self.shards.open_route(route).await?;
            if target == Some(&store.origin().await?) { Ok(None) } else { work_left(&store, queue).await }
        };
        match left.await {
            Ok(None) => Ok(()),
            Ok(Some(work)) => Err(Error::Conflict(format!(
                "queue {queue} cannot move from {route}, which has {work}. Keep it there until those are gone, or \
                 give them up with {detach}"
            ))),
            Err(error) => {
                let why = format!(
                    "cannot tell whether queue {queue} may move from {route}: {error}. If that store is gone, run {detach}"
                );
                Err(if matches!(error, Error::Unavailable(_)) { Error::Unavailable(why) } else { Error::Conflict(why) })
            }
        }
    }

    /// Forgets that `queue` lives in a store of its own. Its jobs stay there, out of view. Gives that store, if any.
    pub async fn detach(&self, queue: &Queue) -> Result<Option<String>> {
        let before = self.shards.main.snapshot().await?.cluster.routes.remove(queue);
        self.edit_cluster_state(|cluster, _| {
            cluster.routes.remove(queue);
            cluster.route_origins.remove(queue);
        })
        .await?;
        Ok(before.map(|route| route.to_string()))
    }
}

/// Describes what `store` has for `queue`, apart from succeeded and cancelled jobs.
async fn work_left(store: &Store, queue: &Queue) -> Result<Option<String>> {
    let counts: Counts = BTreeMap::from_iter(store.counts().await?).remove(queue).unwrap_or_default();
    Ok(match (counts.unfinished(), counts[State::Dead]) {
        (0, 0) if store.has_open_waits().await? => Some("jobs that a `then` job or a parent waits for".into()),
        (0, 0) if !store.outbox_addresses().await?.is_empty() => Some("follow-ups on their way to other queues".into()),
        (0, 0) => None,
        (unfinished, dead) => Some(format!("{unfinished} unfinished and {dead} dead jobs of it")),
    })
}
