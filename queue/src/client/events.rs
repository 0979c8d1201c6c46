//! Follows the cluster's events.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::task::JoinSet;

use super::{Client, Result};
use crate::admin::{Admin, EventFilter, Follower};
use crate::cluster::{Event, EventKind};
use crate::time::Timestamp;

/// How long nodes go on publishing after the last renewal.
const LISTEN: Duration = Duration::from_secs(10);

/// What `thallo events` prints, from the moment that [`Client::events`] was called.
pub struct Events {
    follower: Follower,
    read: VecDeque<Event>,
    /// Keeps nodes publishing while the caller is busy between two events.
    _renewal: JoinSet<()>,
}

impl Client {
    /// Starts to follow what happens to jobs, nodes and plugins.
    pub async fn events(&self) -> Result<Events> {
        let follower = Admin::from(self.clone()).follow(EventFilter::default()).await?;
        let (store, mut renewal) = (self.store().clone(), JoinSet::new());
        renewal.spawn(async move {
            loop {
                tokio::time::sleep(LISTEN / 3).await;
                let _ = store.listen(LISTEN).await;
            }
        });
        Ok(Events { follower, read: VecDeque::new(), _renewal: renewal })
    }
}

impl Events {
    /// Waits for the next one. An event named `dropped` stands for those that were not read in time.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.read.pop_front() {
                return Ok(event);
            }
            let (events, missed) = self.follower.next().await?;
            self.read.extend(missed.then(|| Event::new(Timestamp::now(), EventKind::Node, "dropped")));
            self.read.extend(events);
        }
    }
}
