//! Follows the cluster's events.

use std::collections::VecDeque;

use super::{Client, Result};
use crate::admin::{Admin, EventFilter, Follower};
use crate::cluster::{Event, EventKind};
use crate::time::Timestamp;

/// What `thallo events` prints, from the moment that [`Client::events`] was called.
pub struct Events {
    follower: Follower,
    read: VecDeque<Event>,
}

impl Client {
    /// Starts to follow what happens to jobs, nodes and plugins.
    pub async fn events(&self) -> Result<Events> {
        let follower = Admin::from(self.clone()).follow(EventFilter::default()).await?;
        Ok(Events { follower, read: VecDeque::new() })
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
