//! Follows the cluster's events.

use std::collections::VecDeque;
use std::sync::Arc;

use thallo_core::events::{EventFilter, EventStream, LISTEN};
use thallo_core::store::Store;
use thallo_core::time::Timestamp;
use tokio::task::JoinSet;

use super::{Event, EventKind, Result};

/// What `thallo events` prints, from the moment that [`Client::events`](super::Client::events) was called.
pub struct Events {
    stream: EventStream,
    unread: VecDeque<Event>,
    /// Keeps nodes publishing while the caller is busy between two events.
    _renewal: JoinSet<()>,
}

impl Events {
    pub(super) async fn follow(store: Arc<Store>) -> Result<Self> {
        let stream = EventStream::follow(store.clone(), EventFilter::default()).await?;
        let mut renewal = JoinSet::new();
        renewal.spawn(async move {
            loop {
                tokio::time::sleep(LISTEN / 3).await;
                if let Err(error) = store.listen(LISTEN).await {
                    tracing::warn!("cannot ask the nodes for their events, so some may be missed: {error}");
                }
            }
        });
        Ok(Self { stream, unread: VecDeque::new(), _renewal: renewal })
    }

    /// Waits for the next event. One named `dropped` stands for those that were not read in time.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.unread.pop_front() {
                return Ok(event);
            }
            let (events, missed) = self.stream.next().await?;
            self.unread.extend(missed.then(|| Event::new(Timestamp::now(), EventKind::Node, "dropped")));
            self.unread.extend(events);
        }
    }
}
