//! What producers and operators ask of a store.

use std::time::Duration;

use super::{Lane, Result};
use crate::cluster::MemberId;
use crate::job::{Counts, Group, Job, JobId, NewJob, Queue, Start, State};
use crate::time::Timestamp;

/// How long a store remembers an [`Enqueue`], whatever the retention. It refuses an older one.
pub const REQUEST_MEMORY: Duration = Duration::from_secs(120);

#[async_trait::async_trait]
pub trait Jobs {
    /// Stores the jobs in order. Sending the same request again adds nothing.
    async fn enqueue(&self, request: &Enqueue) -> Result<Enqueued>;

    /// The queue that holds a job.
    async fn locate(&self, id: &JobId) -> Result<Option<Queue>>;

    /// Reads the first of `ids`, and as many more as one reply holds: `None` for one that is gone.
    async fn load(&self, queue: &Queue, ids: &[JobId]) -> Result<Vec<Option<Loaded>>>;

    /// Lists ids, newest first where the state has an order. A job that stays in `state` throughout
    /// is listed at least once; others may be too, so callers check what they load.
    async fn scan(&self, queue: &Queue, state: State, from: Option<&Cursor>) -> Result<Page>;

    /// Applies each amendment whose job's state allows it. Gives the state in which each job was.
    async fn amend(&self, queue: &Queue, amendments: &[(JobId, Amendment)]) -> Result<Vec<Option<State>>>;

    /// Every queue that has ever held a job, by name.
    async fn counts(&self) -> Result<Vec<(Queue, Counts)>>;

    /// For `period`, keeps the job from retention and signals its end. It need not exist yet.
    async fn watch(&self, id: &JobId, period: Duration) -> Result<()>;
}

/// At most [`BATCH`](super::BATCH) jobs of one queue.
#[derive(Clone, Debug)]
pub struct Enqueue {
    pub(crate) id: JobId,
    pub(crate) queue: Queue,
    pub(crate) sent_at: Timestamp,
    pub(crate) jobs: Vec<NewJob>,
}

impl Enqueue {
    pub fn new(queue: Queue, mut jobs: Vec<NewJob>, now: Timestamp) -> Self {
        for job in &mut jobs {
            job.spec.enqueued_at = now;
        }
        Self { id: JobId::generate(), queue, sent_at: now, jobs }
    }

    /// When the store forgets this request.
    pub(super) fn expires(&self) -> Timestamp {
        self.sent_at + REQUEST_MEMORY
    }

    /// When `job` is due, if it has a delay.
    pub(super) fn due(&self, job: &NewJob) -> Option<Timestamp> {
        match job.start {
            Start::Now => None,
            Start::After(delay) => Some(self.sent_at + delay),
            Start::At(time) => Some(time),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Enqueued {
    /// The positions of the jobs whose id the store knew already.
    pub known: Vec<usize>,
    /// Somebody follows events.
    pub listening: bool,
}

#[derive(Clone, Debug)]
pub struct Loaded {
    pub job: Job,
    /// Who holds it, if it is running.
    pub holder: Option<MemberId>,
}

/// Where a scan goes on. Only the store that made it can read it.
#[derive(Clone, Debug, PartialEq)]
pub struct Cursor(pub(super) String);

#[derive(Debug)]
pub struct Page {
    pub ids: Vec<JobId>,
    pub next: Option<Cursor>,
}

/// What an operator does to a job.
#[derive(Clone, Debug, PartialEq)]
pub enum Amendment {
    /// Ends a job that has not ended. A running one is only marked: its node stops it, and
    /// whatever that node settles, short of an end, cancels it. So its group never overlaps.
    Cancel,
    /// Removes a job that is not running.
    Delete,
    /// A dead or cancelled job gets fresh counters and joins its group at the tail, or goes on at
    /// the head if it halted the group. A retrying job becomes due now.
    Retry { lane: Lane, group: Option<Group> },
}

impl Amendment {
    /// Whether it changes a job in `state`.
    pub fn applies_to(&self, state: State) -> bool {
        match self {
            Self::Cancel => !state.has_ended(),
            Self::Delete => state != State::Running,
            Self::Retry { .. } => matches!(state, State::Dead | State::Cancelled | State::Retrying),
        }
    }
}
