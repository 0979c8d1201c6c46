//! What an export holds, in a form that belongs to no kind of store.
//!
//! These types are written as bincode, so the order of their fields and variants is part of the format.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::cluster::{BlobId, ClusterState};
use crate::job::{AttemptCounts, Group, GroupTags, JobId, PluginName, Queue, ScheduleName, State, Task};
use crate::store::codec::{decode_spec, encode_document};
use crate::store::request::{
    FlowControl, PriorityClass, ShardAddress, StoredSchedule, TenantControls, TenantKey, Version,
};
use crate::time::Timestamp;

/// Items of one kind, about as many as fit in a request. A batch refers only to what earlier ones hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Batch {
    /// The cluster's state as a stored document, without what belongs to its members.
    Cluster(Bytes),
    /// The shard's name, and the number of the last message that it has posted.
    Origin {
        name: String,
        last_message: i64,
    },
    Messages(Vec<Message>),
    Deliveries(Vec<Delivery>),
    Waits(Vec<Wait>),
    State(Vec<StateValue>),
    Chunks(Vec<Chunk>),
    UniqueKeys(Vec<OutlastingKey>),
    RetiredIds(Vec<RetiredId>),
    Tombstones(Vec<Tombstone>),
    /// Each job goes behind the earlier ones that wait in the same place.
    Jobs(Queue, Vec<Job>),
    GroupMembers(Queue, Vec<GroupMember>),
    Groups(Queue, Vec<GroupLists>),
    /// Jobs that were running when an operator cancelled them. They arrive as ready, and are then cancelled by the
    /// usual rules, which also advance their groups and count their ends.
    Cancellations(Queue, Vec<JobId>),
    /// The steps of one job are in the order in which they were first saved. Its children's ends come last, by name.
    Steps(Vec<Step>),
    Tenants(Queue, Vec<Tenant>),
    Schedules(Vec<Schedule>),
}

impl Batch {
    pub(crate) fn of_cluster(state: ClusterState) -> Self {
        Self::Cluster(encode_document(&state.without_members()).into())
    }

    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Self::Cluster(_) | Self::Origin { .. } => false,
            Self::Messages(items) => items.is_empty(),
            Self::Deliveries(items) => items.is_empty(),
            Self::Waits(items) => items.is_empty(),
            Self::State(items) => items.is_empty(),
            Self::Chunks(items) => items.is_empty(),
            Self::UniqueKeys(items) => items.is_empty(),
            Self::RetiredIds(items) => items.is_empty(),
            Self::Tombstones(items) => items.is_empty(),
            Self::Jobs(_, items) => items.is_empty(),
            Self::GroupMembers(_, items) => items.is_empty(),
            Self::Groups(_, items) => items.is_empty(),
            Self::Cancellations(_, items) => items.is_empty(),
            Self::Steps(items) => items.is_empty(),
            Self::Tenants(_, items) => items.is_empty(),
            Self::Schedules(items) => items.is_empty(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub task: Task,
    pub has_chosen_id: bool,
    pub place: Place,
    #[serde(with = "StoredCounts")]
    pub counts: AttemptCounts,
    /// The group that a delayed job joins when it is due. A job that has joined its group is a [`GroupMember`].
    pub pending_group: Option<(Group, GroupTags)>,
    pub unique_key: Option<UniqueKey>,
    /// The slot of the key that a debounced job takes when its holder ends.
    pub awaited_key: Option<String>,
    pub flow: FlowControl,
    /// The wait that counts its end, and the shard that has that wait.
    pub wait: Option<(JobId, ShardAddress)>,
    /// The stored bytes, which need not be readable.
    pub spec: Bytes,
    /// Like `spec`. None until the job is first settled.
    pub history: Option<Bytes>,
}

/// Where a job waits, or how and when it ended. No job arrives as running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    Scheduled(#[serde(with = "StoredClass")] PriorityClass, Timestamp),
    Retrying(#[serde(with = "StoredClass")] PriorityClass, Timestamp),
    /// Behind the head of its group.
    Blocked(#[serde(with = "StoredClass")] PriorityClass),
    Ready(#[serde(with = "StoredClass")] PriorityClass),
    Parked(#[serde(with = "StoredClass")] PriorityClass, Task),
    Succeeded(Timestamp),
    Dead(Timestamp),
    Cancelled(Timestamp),
    /// Dead, and still the head of its group.
    Halted(Timestamp),
    /// For a signal or for children, until that time at the latest.
    Waiting(#[serde(with = "StoredClass")] PriorityClass, Timestamp),
}

impl Place {
    /// Where a running job goes. Redis keeps no class for one, so that comes from its spec. If the job is suspected of
    /// killing nodes, the node that claims it next makes it exclusive again.
    pub(crate) fn of_running(spec: &[u8]) -> Self {
        Self::Ready(decode_spec(spec).map(|spec| PriorityClass::of(&spec.options)).unwrap_or_default())
    }

    /// An ended job needs no class, since an operator's retry brings one.
    pub(crate) fn class(&self) -> PriorityClass {
        match self {
            Self::Scheduled(class, _) | Self::Retrying(class, _) | Self::Parked(class, _) => *class,
            Self::Blocked(class) | Self::Ready(class) | Self::Waiting(class, _) => *class,
            Self::Succeeded(_) | Self::Dead(_) | Self::Cancelled(_) | Self::Halted(_) => PriorityClass::default(),
        }
    }

    pub fn state(&self) -> State {
        match self {
            Self::Scheduled(..) => State::Scheduled,
            Self::Retrying(..) => State::Retrying,
            Self::Blocked(_) | Self::Ready(_) => State::Ready,
            Self::Parked(..) => State::Parked,
            Self::Waiting(..) => State::Waiting,
            Self::Succeeded(_) => State::Succeeded,
            Self::Dead(_) | Self::Halted(_) => State::Dead,
            Self::Cancelled(_) => State::Cancelled,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "PriorityClass")]
struct StoredClass {
    priority: i32,
    exclusive: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "AttemptCounts")]
struct StoredCounts {
    attempts: u32,
    crashes: u8,
    conflicts: u8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UniqueKey {
    /// A plugin's name or nothing, a line break, and the key.
    pub slot: String,
    pub task: Task,
    /// Until then it stays taken, even if its job has ended.
    pub expires: Timestamp,
}

/// A unique key that is still taken, although the job `id` has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutlastingKey {
    pub queue: Queue,
    pub id: JobId,
    pub key: UniqueKey,
}

/// What is kept of a tenant beside its jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tenant {
    pub key: TenantKey,
    pub controls: TenantControls,
}

impl Tenant {
    pub(crate) fn unless_lapsed(key: TenantKey, controls: TenantControls, now: Timestamp) -> Option<Self> {
        Some(Self { key, controls: controls.as_of(now) }).filter(|it| it.controls != TenantControls::default())
    }
}

/// A job's place in one of its group's lists. Members may come in any order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupMember {
    pub id: JobId,
    pub group: Group,
    /// None for the head.
    pub previous: Option<JobId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupLists {
    pub group: Group,
    /// The last job and the tags of each list, oldest first.
    pub tails: Vec<(JobId, GroupTags)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub job: JobId,
    /// It is not a `StepName`, since the name of a recording would not parse as one.
    pub name: String,
    pub value: Bytes,
}

/// A message in the outbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub to: ShardAddress,
    pub number: i64,
    /// An `OutboxMessage` as a stored record, which need not be readable.
    pub record: Bytes,
}

/// The last message that the shard has applied from one origin for one address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub origin: String,
    pub to: ShardAddress,
    pub number: i64,
}

/// Counts the ends of the follow-ups that a `then` job waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub key: JobId,
    pub then_queue: Queue,
    pub then_id: JobId,
    pub remaining: u32,
    pub succeeded: u32,
    pub dead: u32,
    pub cancelled: u32,
    pub duplicates: u32,
}

/// One key of a plugin's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateValue {
    pub plugin: PluginName,
    pub key: Bytes,
    pub version: Version,
    pub value: Bytes,
}

/// A part of a pushed file. The chunks of one file come together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    pub blob: BlobId,
    pub number: u32,
    /// When any chunk of the file was last written.
    pub written_at: Timestamp,
    pub bytes: Bytes,
}

/// The chosen id of a job that retention has deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RetiredId {
    pub id: JobId,
    pub task: Task,
    pub expires: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tombstone {
    pub queue: Queue,
    pub name: JobId,
    pub expires: Timestamp,
}

/// A schedule that was made at run time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub name: ScheduleName,
    pub version: Version,
    pub due: Option<Timestamp>,
    /// The stored bytes, which need not be readable.
    pub document: Bytes,
}

impl From<StoredSchedule> for Schedule {
    fn from(StoredSchedule { name, version, due, document }: StoredSchedule) -> Self {
        Self { name, version, due, document }
    }
}

impl From<Schedule> for StoredSchedule {
    fn from(Schedule { name, version, due, document }: Schedule) -> Self {
        Self { name, version, due, document }
    }
}
