//! How a store tells those who wait that something has changed.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::broadcast;

use crate::cluster::MemberId;
use crate::job::{JobId, Queue};

/// How many batches of events a store keeps for a listener that has fallen behind.
pub const KEPT_EVENT_BATCHES: usize = 1000;

/// Numbers a batch of events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventCursor(pub u64);

/// A hint that saves waiting. One may be lost, so receivers also poll.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notification {
    /// A claim on this queue may now find work, or one of its running jobs was cancelled.
    Work(Queue),
    /// The cluster's state, a lease or a member's status has changed.
    Cluster,
    /// The leader has sent a heartbeat.
    Leader(MemberId),
    /// These watched jobs have ended, or were deleted.
    JobsEnded(Arc<[JobId]>),
    /// Events have been published.
    Events,
    /// The outbox has new messages.
    Outbox,
    /// A job expires within [`EXPIRY_HORIZON`](super::EXPIRY_HORIZON).
    Expiry,
    /// A schedule that was made at run time has changed.
    Schedules,
    /// The intake has rows. Only a process that watches the intake gets it.
    Intake,
    /// Notifications may have been lost.
    Missed,
}

impl Notification {
    /// The form in which stores carry it between processes: one letter, and then what it is about.
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(crate) fn encode(&self) -> Option<String> {
        Some(match self {
            Self::Work(queue) => format!("w{queue}"),
            Self::Cluster => "c".into(),
            Self::Leader(member) => format!("l{member}"),
            Self::JobsEnded(ids) => format!("d{}", ids.join("\n")),
            Self::Events => "e".into(),
            Self::Outbox => "o".into(),
            Self::Expiry => "x".into(),
            Self::Schedules => "s".into(),
            Self::Intake | Self::Missed => return None,
        })
    }

    /// Reads what [`encode`](Self::encode) and Redis's scripts write.
    #[cfg(any(feature = "postgres", feature = "redis", feature = "sqlite"))]
    pub(crate) fn decode(text: &str) -> Option<Self> {
        Some(match text.split_at_checked(1)? {
            ("w", queue) => Self::Work(queue.parse().ok()?),
            ("c", _) => Self::Cluster,
            ("l", member) => Self::Leader(member.to_owned().into()),
            ("d", ids) => Self::JobsEnded(ids.lines().filter_map(|id| id.parse().ok()).collect()),
            ("e", _) => Self::Events,
            ("o", _) => Self::Outbox,
            ("x", _) => Self::Expiry,
            ("s", _) => Self::Schedules,
            _ => return None,
        })
    }

    /// Waits for the next notification. A receiver that has fallen behind gets [`Missed`](Self::Missed).
    pub async fn next(notifications: &mut broadcast::Receiver<Self>) -> Self {
        match notifications.recv().await {
            Ok(notification) => notification,
            Err(broadcast::error::RecvError::Lagged(_)) => Self::Missed,
            Err(broadcast::error::RecvError::Closed) => std::future::pending().await,
        }
    }

    /// Waits until `wanted` has come or may have been missed, but no longer than `at_most`.
    pub async fn wait(notifications: &mut broadcast::Receiver<Self>, wanted: Self, at_most: Duration) {
        let notified = async { while ![&wanted, &Self::Missed].contains(&&Self::next(notifications).await) {} };
        tokio::select! {
            () = notified => {}
            () = tokio::time::sleep(at_most) => {}
        }
    }
}
