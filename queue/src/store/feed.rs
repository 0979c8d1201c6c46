//! How a store tells those who wait that something changed.

use std::time::Duration;

use tokio::sync::broadcast;

use super::Result;
use crate::cluster::{Event, MemberId};
use crate::job::Queue;

/// How many batches of events a store keeps for a listener that has fallen behind.
pub(super) const EVENT_BATCHES: usize = 1000;

#[async_trait::async_trait]
pub trait Feed {
    /// Signals are hints that save waiting: one may be lost, so receivers also poll.
    fn signals(&self) -> broadcast::Receiver<Signal>;

    /// Asks nodes and producers to publish events for `period`. Gives the end of the log.
    async fn listen(&self, period: Duration) -> Result<EventCursor>;

    async fn publish(&self, events: &[Event]) -> Result<()>;

    /// Some of the batches after `cursor`, oldest first. Cursors are consecutive, so a gap shows
    /// what the log has dropped.
    async fn events(&self, after: EventCursor) -> Result<Vec<(EventCursor, Vec<Event>)>>;
}

/// Numbers a batch of events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventCursor(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signal {
    /// A claim on this queue may now find work, or one of its running jobs was cancelled.
    Work(Queue),
    /// The board, a lease or a stance changed.
    Cluster,
    /// The leader's heartbeat.
    Leader(MemberId),
    /// A watched job ended.
    Ended,
    Events,
    /// The outbox has letters.
    Post,
    /// Signals may have been lost.
    Missed,
}

impl Signal {
    /// Reads a signal as stores carry it: a letter, and what it is about.
    pub(super) fn parse(text: &str) -> Option<Self> {
        Some(match text.split_at_checked(1)? {
            ("w", queue) => Self::Work(queue.parse().ok()?),
            ("c", _) => Self::Cluster,
            ("l", member) => Self::Leader(member.to_owned().into()),
            ("d", _) => Self::Ended,
            ("e", _) => Self::Events,
            ("o", _) => Self::Post,
            _ => return None,
        })
    }

    /// The next signal, where falling behind is one too.
    pub async fn next(signals: &mut broadcast::Receiver<Self>) -> Self {
        match signals.recv().await {
            Ok(signal) => signal,
            Err(broadcast::error::RecvError::Lagged(_)) => Self::Missed,
            Err(broadcast::error::RecvError::Closed) => std::future::pending().await,
        }
    }

    /// Waits until `wanted` may have been signalled, for `at_most`.
    pub async fn wait(signals: &mut broadcast::Receiver<Self>, wanted: Self, at_most: Duration) {
        let signalled = async { while ![&wanted, &Self::Missed].contains(&&Self::next(signals).await) {} };
        let _ = tokio::time::timeout(at_most, signalled).await;
    }
}
