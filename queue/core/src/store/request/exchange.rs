//! The exchange: one request in which a pool settles the jobs that it has finished, and claims more.

use std::sync::Arc;
use std::time::Duration;

use super::{Effects, StepWait, TaskSet, TenantLimits};
use crate::Result;
use crate::cluster::{Leader, MemberId};
use crate::job::{AttemptCounts, AttemptHistory, JobId, Options, PartitionName, PluginName, Queue, Spec, Task, Tenant};
use crate::time::Timestamp;

/// How far claims may get ahead of a `rate`, so that a pool which asks a little late loses no throughput.
pub const RATE_SLACK: Duration = Duration::from_millis(20);

/// Who holds a claimed job: one pool of one node, under one lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub member: MemberId,
    pub partition: PartitionName,
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub holder: Holder,
    pub queue: Queue,
    /// Counts the holder's requests for this queue, from 1. The store refuses one that a later one has overtaken.
    pub sequence: u64,
    /// As many as fit in a request.
    pub settlements: Vec<Settlement>,
    pub claim: Claim,
    /// If set, nothing is claimed once a later leader has written to this shard.
    pub leader: Option<Leader>,
    /// If set, all pools of the holder's partition together claim one unit of cost in each such period.
    pub rate_period: Option<Duration>,
    /// The limits of each tenant that has none of its own. The queue keeps them for other requests.
    pub per_tenant: TenantLimits,
    /// A tenant's turn has this many jobs for each unit of its weight. It is 1 unless the pool is filling batches, or
    /// its jobs are very quick.
    pub turn_size: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Claim {
    Nothing,
    /// Ready jobs by their tenants' turns and then by priority, and parked jobs of `tasks`. It passes over exclusive jobs.
    UpTo {
        count: usize,
        tasks: Arc<TaskSet>,
    },
    /// This job, if it is ready and in an exclusive class, and its tenant is not paused.
    Exclusive(JobId),
}

#[derive(Debug, Default)]
pub struct ExchangeReply {
    /// Jobs whose settlements changed nothing, because the holder did not have them.
    pub refused: Vec<JobId>,
    /// Jobs that were released and did not succeed, because state that they read has changed.
    pub conflicted: Vec<JobId>,
    /// Jobs that are still held, because they write state that a running job has reserved. Their settlements must be
    /// sent again later.
    pub deferred: Vec<JobId>,
    pub claimed: Vec<ClaimedJob>,
    /// The claim left no parked job of its tasks.
    pub took_all_parked: bool,
    /// Changes whenever a job is parked. It is 0 while none is parked.
    pub parked_version: i64,
    /// How many of the queue's jobs have succeeded or are cancelled.
    pub finished: u64,
    /// How many are dead, and halt no group.
    pub dead: u64,
    /// If the partition's `rate` cut the claim short, how long until it allows more.
    pub throttled: Option<Duration>,
    /// The claim took every job that it could. The store sends a notification when there are more.
    pub exhausted: bool,
    /// How long until a scheduled, retrying or waiting job is due, or a tenant that is held may go on.
    pub next_due: Option<Duration>,
    /// The first of the ready jobs that need a barrier, and whose tenants are not paused.
    pub first_exclusive: Option<JobId>,
    /// Running jobs of this queue, on any node, that an operator has cancelled.
    pub cancel_requested: Vec<JobId>,
}

#[derive(Debug)]
pub struct ClaimedJob {
    pub id: JobId,
    pub counts: AttemptCounts,
    /// A store that keeps neighbouring jobs together writes less if they are settled in the order of this number.
    pub settle_order: i64,
    /// The job may not start from this time on.
    pub expires: Option<Timestamp>,
    /// An error here concerns this job alone, so that one damaged record does not fail the whole claim.
    pub record: Result<(Spec, AttemptHistory)>,
}

/// Decides the order in which ready jobs are claimed, and by which kind of claim.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PriorityClass {
    pub priority: i32,
    /// The job needs a barrier: it has the option `exclusive`, or is suspected of killing nodes.
    pub exclusive: bool,
}

impl PriorityClass {
    /// The class of a new job.
    pub fn of(options: &Options) -> Self {
        Self { priority: options.priority, exclusive: options.exclusive.is_some() }
    }
}

/// What a node has decided about a job that it holds.
#[derive(Clone, Debug)]
pub struct Settlement {
    pub id: JobId,
    pub transition: Transition,
    /// The class in which the job waits next, if it has not ended.
    pub class: PriorityClass,
    /// When the node decided, on the store's clock. If the job ends, this is stored as the time of its end.
    pub at: Timestamp,
    /// The job's new counts and history. None leaves them as they are. It is shared, since a settlement is moved and
    /// copied on its way to the store.
    pub record: Option<Arc<(AttemptCounts, AttemptHistory)>>,
    /// They are committed only with [`Transition::Succeed`], or with [`Transition::Wait`] as the job's children.
    pub effects: Option<Arc<Effects>>,
    /// The job's tenant, which saves a store from looking it up. None is always allowed.
    pub tenant: Option<Tenant>,
}

impl Settlement {
    /// In the default class, with the job's record unchanged.
    pub fn new(id: JobId, transition: Transition, at: Timestamp) -> Self {
        Self { id, transition, class: PriorityClass::default(), at, record: None, effects: None, tenant: None }
    }

    /// Its effects, if its transition is one that commits them.
    pub(crate) fn effects_to_commit(&self) -> Option<&Effects> {
        self.effects.as_deref().filter(|_| matches!(self.transition, Transition::Succeed | Transition::Wait(_)))
    }

    /// About how many bytes it adds to a request.
    pub fn weight(&self) -> usize {
        let history = self.record.as_deref().map_or(0, |(_, history)| history.weight());
        let record = if let Transition::Wait(wait) = &self.transition { wait.record.as_ref() } else { None };
        history + record.map_or(0, |(_, value)| value.len()) + self.effects.as_deref().map_or(0, Effects::weight)
    }
}

/// Where a claimed job goes next. It stays the head of its group until it ends.
#[derive(Clone, Debug, PartialEq)]
pub enum Transition {
    Succeed,
    /// With `halt`, the dead job stays the head of its group, which then waits until the job is retried or deleted.
    Die {
        halt: bool,
    },
    Retry(Duration),
    /// The job's expiry does not count until it next fails.
    Snooze(Duration),
    /// Like a snooze, until a signal or a child's end arrives.
    Wait(Arc<StepWait>),
    /// Delays a job that could not start. Its expiry stays as it is.
    Postpone(Duration),
    /// Delays the job, and holds its tenant for as long. With no tenant, it holds this plugin's jobs that have none.
    Throttle(Duration, PluginName),
    /// The job ends as cancelled, since its expiry came before it could start.
    Expire,
    /// The job waits for a claim that names this task.
    Park(Task),
    /// The job goes back to the front of its class. Jobs that are released together keep their order.
    Release,
}

impl Transition {
    /// The name of the event that announces it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Succeed => "succeeded",
            Self::Die { .. } => "dead",
            Self::Retry(_) => "retrying",
            Self::Snooze(_) | Self::Postpone(_) | Self::Throttle(..) => "snoozed",
            Self::Wait(_) => "waiting",
            Self::Expire => "cancelled",
            Self::Park(_) => "parked",
            Self::Release => "released",
        }
    }
}
