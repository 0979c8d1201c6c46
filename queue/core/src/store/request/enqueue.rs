//! The request that stores new jobs.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::cluster::MemberId;
use crate::job::{JobId, NewJob, Queue, Spec, Task};
use crate::time::Timestamp;

/// How long a store remembers its reply to an [`Enqueue`], whatever the retention. It refuses an older request.
pub const REQUEST_MEMORY: Duration = Duration::from_secs(120);
/// How long a store keeps a tombstone that nobody tells it to forget.
pub const TOMBSTONE_MEMORY: Duration = Duration::from_secs(7 * 86_400);

static DEBOUNCED: AtomicU64 = AtomicU64::new(0);

/// How many of the jobs with `debounce` that this process has enqueued were merged into earlier ones.
pub fn debounced_enqueues() -> u64 {
    DEBOUNCED.load(Ordering::Relaxed)
}

/// As many jobs of one queue as fit in a request.
#[derive(Clone, Debug)]
pub struct Enqueue {
    pub(crate) id: JobId,
    pub(crate) queue: Queue,
    pub(crate) sent_at: Timestamp,
    pub(crate) jobs: Vec<IncomingJob>,
    pub tombstones: Option<DedupTombstones>,
    /// One line of text that the store keeps with its reply. It is set only if another process may send this request
    /// again, which it does under the same `id` and with a later `sent_at`.
    pub(crate) memo: String,
}

/// For a sender that may send the same jobs again much later, in another request, as a source's feeder may.
///
/// The store keeps a tombstone for each job's id. An id with a tombstone counts as a duplicate, even after retention
/// has deleted its job.
#[derive(Clone, Debug, Default)]
pub struct DedupTombstones {
    /// If set, the request fails with `Revoked` unless this member's lease is live.
    pub fence: Option<MemberId>,
    /// Tombstones to delete first, because their jobs will not be sent again.
    pub forget: Vec<JobId>,
    /// A name for the tombstone of each job. If this is empty, each is named by its job's id.
    pub names: Vec<JobId>,
}

impl Enqueue {
    pub(crate) fn count_debounced(&self, reply: &EnqueueReply) {
        let merged = reply.duplicates.iter().filter(|(position, holder)| {
            self.jobs.get(*position).is_some_and(|job| job.spec.options.debounce.is_some() && job.id != *holder)
        });
        DEBOUNCED.fetch_add(merged.count() as u64, Ordering::Relaxed);
    }

    /// `now` is on the store's clock.
    pub fn new(queue: Queue, jobs: Vec<NewJob>, now: Timestamp) -> Self {
        let jobs = jobs.into_iter().map(|job| IncomingJob::new(job, now)).collect();
        Self { id: JobId::generate(), queue, sent_at: now, jobs, tombstones: None, memo: String::new() }
    }

    /// The names of the tombstones that its jobs get.
    pub(crate) fn tombstone_names(&self) -> Vec<&JobId> {
        let Some(DedupTombstones { names, .. }) = &self.tombstones else { return Vec::new() };
        self.jobs.iter().enumerate().map(|(position, job)| names.get(position).unwrap_or(&job.id)).collect()
    }

    /// When the store forgets this request.
    pub(crate) fn expires(&self) -> Timestamp {
        self.sent_at + REQUEST_MEMORY
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EnqueueReply {
    /// The position in the request of each job that was not stored, with the job that has its id or its unique key.
    pub duplicates: Vec<(usize, JobId)>,
    /// The positions of those duplicates that met a job of another task, each with that task.
    pub other_tasks: Vec<(usize, Task)>,
    /// The memo of the sending that stored the jobs.
    pub memo: String,
    /// Whether anybody is following events.
    pub listening: bool,
}

/// A new job, dated by the store's clock. The outbox stores it as bincode, so the order of fields is part of the
/// format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IncomingJob {
    pub id: JobId,
    pub due: Option<Timestamp>,
    pub spec: Spec,
}

impl IncomingJob {
    pub(crate) fn new(mut job: NewJob, now: Timestamp) -> Self {
        job.spec.options.due = job.due(now);
        Self { due: job.spec.options.due, id: job.id, spec: Spec { enqueued_at: now, ..job.spec } }
    }
}
