//! Takes in the jobs that applications have written to a store's intake table.
//!
//! The leader watches the table closely. Every other node looks once a second, which covers the time between two leaders.

use std::sync::Arc;
use std::time::Duration;

use thallo_core::Error;
use thallo_core::shards::Shards;
use thallo_core::store::{IntakeWatch, Notification, Store};
use tokio::sync::watch;

use crate::cluster::ClusterView;

/// How often to read the intake when no notification comes.
const POLL_PERIOD: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_millis(500);

pub(super) async fn run(shards: Arc<Shards>, store: Arc<Store>, mut view: watch::Receiver<ClusterView>) {
    let follow_leadership = async {
        while view.changed().await.is_ok() {
            store.watch_intake(if view.borrow().leader.is_some() { IntakeWatch::Quick } else { IntakeWatch::Slow });
        }
    };
    tokio::join!(follow_leadership, take_in_for_ever(&shards, &store));
}

async fn take_in_for_ever(shards: &Shards, store: &Store) {
    let mut has_warned = false;
    loop {
        let taken = shards.take_in(store).await;
        match &taken {
            Ok(_) => has_warned = false,
            // The shard's heartbeat logs an outage.
            Err(Error::Unavailable(_)) => {}
            Err(error) => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("jobs wait in the intake: {error}");
                }
            }
        }
        match taken {
            Ok(taken) if taken.has_more => {}
            // The notification is repeated for as long as there are rows, so none is lost by subscribing only now.
            Ok(_) => Notification::wait(&mut store.notifications(), Notification::Intake, POLL_PERIOD).await,
            Err(_) => tokio::time::sleep(RETRY_DELAY).await,
        }
    }
}
