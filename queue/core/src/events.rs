//! Follows the cluster's events.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::broadcast;
use tokio::time::Instant;

use crate::Result;
use crate::cluster::{Event, EventKind};
use crate::job::{Group, JobId, NodeName, Queue, Task};
use crate::retry::retry;
use crate::store::{ClusterSnapshot, EventCursor, Notification, Store};

/// How long nodes go on publishing after their last listener has gone.
pub const LISTEN: Duration = Duration::from_secs(10);
/// How long the first listener waits for a node that does not answer.
const LONGEST_START: Duration = Duration::from_secs(1);

/// Which events. One must match every part that is given.
#[derive(Clone, Debug, Default)]
pub struct EventFilter {
    /// Any of these, or any at all.
    pub kinds: Vec<EventKind>,
    /// What happened: any of these, or anything.
    pub events: Vec<String>,
    pub id: Option<JobId>,
    pub queue: Option<Queue>,
    pub task: Option<Task>,
    pub group: Option<Group>,
    pub node: Option<NodeName>,
}

impl EventFilter {
    fn matches(&self, event: &Event) -> bool {
        fn same<T: PartialEq>(wanted: &Option<T>, found: &Option<T>) -> bool {
            wanted.is_none() || wanted == found
        }
        (self.kinds.is_empty() || self.kinds.contains(&event.kind))
            && (self.events.is_empty() || self.events.iter().any(|name| name.eq_ignore_ascii_case(&event.event)))
            && self.task.as_ref().is_none_or(|task| event.task.as_ref().is_some_and(|found| task.covers(found)))
            && same(&self.id, &event.id)
            && same(&self.queue, &event.queue)
            && same(&self.group, &event.group)
            && same(&self.node, &event.node)
    }
}

/// The events that match a filter, from some moment on.
pub struct EventStream {
    store: Arc<Store>,
    filter: EventFilter,
    notifications: broadcast::Receiver<Notification>,
    cursor: EventCursor,
    renew: Instant,
}

impl EventStream {
    /// Starts to follow. It returns once the nodes are publishing, so the caller sees the events that it then causes.
    pub async fn follow(store: Arc<Store>, filter: EventFilter) -> Result<Self> {
        let before = store.snapshot().await?;
        let (notifications, cursor) = (store.notifications(), store.listen(LISTEN).await?);
        if !before.listening {
            wait_for_heartbeats(&store, &before).await?;
        }
        Ok(Self { store, filter, notifications, cursor, renew: Instant::now() + LISTEN / 3 })
    }

    /// Waits for events. Also says whether some before them were dropped unread.
    pub async fn next(&mut self) -> Result<(Vec<Event>, bool)> {
        loop {
            if self.renew <= Instant::now() {
                // A store that lost its latest writes numbers batches from further back.
                self.cursor = self.cursor.min(retry(|| self.store.listen(LISTEN)).await?);
                self.renew = Instant::now() + LISTEN / 3;
            }
            let batches = retry(|| self.store.events(self.cursor)).await?;
            let (Some((first, _)), Some((last, _))) = (batches.first(), batches.last()) else {
                Notification::wait(&mut self.notifications, Notification::Events, Duration::from_secs(1)).await;
                continue;
            };
            let missed = first.0 > self.cursor.0 + 1;
            self.cursor = *last;
            let events: Vec<_> =
                batches.into_iter().flat_map(|(_, events)| events).filter(|event| self.filter.matches(event)).collect();
            if missed || !events.is_empty() {
                return Ok((events, missed));
            }
        }
    }
}

/// A node learns of a listener from the reply to its next heartbeat, which `listen` brings forward.
async fn wait_for_heartbeats(store: &Store, before: &ClusterSnapshot) -> Result<()> {
    let deadline = Instant::now() + LONGEST_START;
    let mut unheard: Vec<_> = before.members.iter().filter(|member| member.is_present(before.now)).collect();
    while !unheard.is_empty() && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(5)).await;
        let snapshot = store.snapshot().await?;
        unheard.retain(|earlier| snapshot.member(&earlier.id).is_some_and(|member| member.expires == earlier.expires));
    }
    Ok(())
}
