//! The rows that a store keeps beside its jobs. `tables.rs` gives the key of each.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::job_row::{JobKey, JobRow, QueueKey, Substate};
use super::tenant_rows::Turns;
use crate::cluster::{ClusterState, MemberId, MemberStatus, Term};
use crate::job::{Counts, GroupTags, JobId, PluginName, Queue, Task};
use crate::store::request::{Seniority, Version};
use crate::time::Timestamp;

/// A queue that has jobs. An empty queue has no row, so rows that may outlast its jobs refer to it by name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueueRow {
    pub key: QueueKey,
    /// The last number given out as the `order` of a sort key.
    pub last_order: i64,
    /// Rises whenever a job is parked.
    pub parked_version: i64,
    pub counts: SubstateCounts,
    pub turns: Turns,
}

/// How many jobs of a queue are in each substate, by its number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SubstateCounts(pub [u64; Substate::ALL.len()]);

impl SubstateCounts {
    pub fn by_state(&self) -> Counts {
        let mut counts = Counts::default();
        Substate::ALL.into_iter().for_each(|substate| counts[substate.state()] += self.0[substate as usize]);
        counts
    }
}

/// A job's neighbours in its group. Each list of a group is doubly linked, and its head has no `previous`.
#[derive(Clone, Copy, Debug)]
pub struct GroupLink {
    pub previous: Option<JobKey>,
    pub next: Option<JobKey>,
}

/// The lists of a group, oldest first, each as its last job and its tags. An empty group has no row.
#[derive(Clone, Debug, Default)]
pub struct GroupTails(pub Vec<(JobKey, GroupTags)>);

/// Numbers a task that jobs have been parked for, so that they can be sorted by it.
#[derive(Clone, Copy, Debug)]
pub struct TaskRow {
    pub key: i64,
}

/// A unique key is taken while its job has not ended, and in any case until `expires`.
#[derive(Clone, Debug)]
pub struct UniqueKeyRow {
    pub id: JobId,
    pub task: Task,
    /// False once the job has ended.
    pub is_live: bool,
    pub expires: Timestamp,
    /// The debounced job that takes the key when this one ends.
    pub successor: Option<JobId>,
}

/// A waiting job that has an expiry.
#[derive(Clone, Debug)]
pub struct ExpiryRow {
    pub queue: Queue,
}

/// The chosen id of a job that retention has deleted. Until `expires` it counts as taken.
#[derive(Clone, Debug)]
pub struct RetiredId {
    pub task: Task,
    pub expires: Timestamp,
}

/// While `job` is running under the claim that it got at `claimed_at`, other jobs' writes to a key of state wait for it.
#[derive(Clone, Debug)]
pub struct Reservation {
    pub job: JobId,
    pub claimed_at: Timestamp,
    pub seniority: Seniority,
}

impl Reservation {
    /// Whether it still counts. `job` is the row of its job.
    pub fn is_held_by(&self, job: &JobRow) -> bool {
        job.position.holder().is_some() && job.position.at == Some(self.claimed_at)
    }
}

/// The reply to an enqueue, kept for as long as the request may be sent again.
#[derive(Clone, Debug)]
pub struct ReplyRow {
    pub reply: Bytes,
}

/// Makes an id count as a duplicate, whatever has become of its job.
#[derive(Clone, Copy, Debug)]
pub struct Tombstone {
    pub expires: Timestamp,
}

/// Somebody waits for a job to end. Until the watch expires, retention keeps that job.
#[derive(Clone, Copy, Debug)]
pub struct Watch {
    pub expires: Timestamp,
}

#[derive(Clone, Debug)]
pub struct StepRow {
    /// Orders a job's steps by when each was first saved.
    pub number: i64,
    pub value: Bytes,
}

/// A plugin, and the bytes of a key of its state.
pub type StateRowKey = (PluginName, Vec<u8>);

/// Counts the ends of the follow-ups that a `then` job waits for, or of the children that a parent waits for.
#[derive(Clone, Debug)]
pub struct WaitRow {
    pub then_queue: Queue,
    pub then_id: JobId,
    pub remaining: u32,
    pub succeeded: u32,
    pub dead: u32,
    pub cancelled: u32,
    pub duplicates: u32,
}

/// A schedule that was made at run time.
#[derive(Clone, Debug)]
pub struct ScheduleRow {
    pub version: Version,
    pub due: Option<Timestamp>,
    pub document: Bytes,
}

/// An entry of the index of those schedules.
#[derive(Clone, Copy, Debug)]
pub struct DueSchedule {
    /// The bytes of its document.
    pub size: usize,
}

#[derive(Clone, Debug)]
pub struct OutboxRow {
    pub message: Bytes,
}

/// The last outbox message that this shard has applied from one origin for one address.
#[derive(Clone, Copy, Debug)]
pub struct DeliveryRow {
    pub number: i64,
}

/// The state of a partition's `rate`.
#[derive(Clone, Copy, Debug)]
pub struct RateRow {
    /// The time, in microseconds, until which the jobs claimed so far have used up the rate.
    pub spent_until: i64,
    /// The cost of the last of those jobs.
    pub last_cost: u32,
}

/// One pool of one member, on one queue.
#[derive(Clone, Copy, Debug)]
pub struct HolderRow {
    /// The rank of each job that it holds.
    pub key: i64,
    /// The sequence number of its last request.
    pub sequence: i64,
}

#[derive(Clone, Debug)]
pub struct MemberRow {
    /// None once the lease is revoked.
    pub expires: Option<Timestamp>,
    pub status: MemberStatus,
}

#[derive(Clone, Debug)]
pub struct ChunkRow {
    pub written_at: Timestamp,
    pub bytes: Bytes,
}

/// One batch of events.
#[derive(Clone, Debug)]
pub struct EventsRow {
    pub events: Bytes,
}

#[derive(Clone, Debug, Default)]
pub struct ClusterRow {
    pub revision: i64,
    /// None until the first swap.
    pub state: Option<ClusterState>,
}

/// The latest leader that this shard has heard of.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LeaderFence {
    pub term: Term,
    pub member: Option<MemberId>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ListenerRow {
    /// Nodes and producers publish events until this time. `import.rs` marks an unfinished import here.
    pub until: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct OutboxCounter {
    /// A random name for this shard, by which others know its messages.
    pub origin: String,
    pub last_number: i64,
}
