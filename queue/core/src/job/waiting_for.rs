//! Why a job is not running.

use serde::Serialize;

use super::JobId;
use crate::time::Timestamp;

/// What keeps a job from starting.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct WaitingFor {
    pub reason: WaitReason,
    /// The same as a sentence, with what would let the job start.
    pub message: String,
    /// The job that has to end first.
    pub job: Option<JobId>,
    /// When the wait ends, if that is known.
    pub until: Option<Timestamp>,
}

/// The kinds of things that a job waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum WaitReason {
    /// Its delay, its snooze or its backoff.
    Time,
    /// Further enqueues of its key.
    Debounce,
    /// The end of the job that has its key.
    UniqueKey,
    /// The ends of its parent's follow-ups.
    FollowUps,
    /// A signal, or the end of its timeout.
    Signal,
    /// The ends of the children that it has called.
    Children,
    /// The head of its group.
    Group,
    QueuePaused,
    TenantPaused,
    /// A handler has throttled its tenant.
    Throttle,
    TenantConcurrency,
    TenantRate,
    PartitionRate,
    /// An exclusive job is about to run, or this job is one.
    Barrier,
    /// No live node serves its queue, or none has its task.
    NoNode,
    /// Only a free worker.
    Worker,
}
