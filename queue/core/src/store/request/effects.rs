//! What commits with a job's success: its writes to state, its follow-ups and its signals.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{IncomingJob, JobList, Seniority, ShardAddress, Signal, Version, WaitLink, split_into_requests};
use crate::job::{JobId, NEVER, NewJob, PluginName, Queue, StateKey, WaitKind};
use crate::time::Timestamp;

/// What a key or a job adds to a request beside its own text, in bytes.
const OVERHEAD: usize = 128;

#[derive(Debug)]
pub struct Effects {
    pub plugin: PluginName,
    /// The versions that the job read. If any key has another by now, nothing commits and the job is released.
    pub reads: Vec<(StateKey, Version)>,
    /// `None` deletes the key.
    pub writes: Vec<(StateKey, Option<Bytes>)>,
    pub follow_ups: FollowUps,
    /// Set if the job has reserved the keys that it read. The reservations of jobs with less seniority do not defer it.
    pub seniority: Option<Seniority>,
    /// The version that each written key gets.
    pub(crate) version: Version,
}

impl Effects {
    pub fn new(plugin: PluginName) -> Self {
        let (reads, writes, follow_ups) = Default::default();
        Self { plugin, reads, writes, follow_ups, seniority: None, version: Version::generate() }
    }

    pub(super) fn weight(&self) -> usize {
        let values = self.writes.iter().filter_map(|(_, value)| value.as_ref()).map(Bytes::len);
        let FollowUps { same_queue, other_queues, signals, .. } = &self.follow_ups;
        let jobs = same_queue.iter().chain(other_queues.iter().map(|(_, list)| list)).flat_map(|list| &list.jobs);
        let values = values.chain(signals.iter().map(|(_, signal)| signal.value.len()));
        let keys = self.reads.len() + self.writes.len() + signals.len();
        values.chain(jobs.map(|job| job.spec.weight() + OVERHEAD)).sum::<usize>() + keys * OVERHEAD
    }
}

/// The jobs that a parent enqueues with its success, or the children that it starts as it begins to wait.
#[derive(Debug, Default)]
pub struct FollowUps {
    /// These are stored in the same transaction as the success.
    pub(crate) same_queue: Vec<JobList>,
    /// These go through the outbox, since one transaction touches one queue.
    pub(crate) other_queues: Vec<(Queue, JobList)>,
    /// Set if the parent has a `then` job, or waits itself.
    pub(crate) wait: Option<Wait>,
    /// Each with the queue of its job. They go through the outbox, behind the follow-ups.
    pub signals: Vec<(Queue, Signal)>,
}

/// Counts follow-ups as they end. When all `count` have, the store releases the `then` job.
///
/// For a call, the parent stands in the place of the `then` job, and the last end wakes it.
#[derive(Debug)]
pub struct Wait {
    pub key: JobId,
    pub count: usize,
    pub then_queue: Queue,
    pub then_id: JobId,
}

impl FollowUps {
    /// The parent has the id `parent`, and is running in `queue` on the shard `home`.
    pub fn new(
        (parent, queue, home): (&JobId, &Queue, ShardAddress),
        jobs: Vec<NewJob>,
        then: Option<NewJob>,
        now: Timestamp,
    ) -> Self {
        let mut follow_ups = Self::default();
        let link = then.map(|then| {
            let then = IncomingJob { due: Some(NEVER), ..follow_up_of(parent, then, now) };
            let key = then.spec.options.gets_results.map_or_else(JobId::generate, |()| WaitKind::Results.key(&then.id));
            let (then_queue, then_id) = (then.spec.queue.clone(), then.id.clone());
            follow_ups.add(queue, then_queue.clone(), JobList { link: None, jobs: vec![then] });
            follow_ups.wait = Some(Wait { key: key.clone(), count: jobs.len(), then_queue, then_id });
            WaitLink { wait: key, home }
        });
        follow_ups.with_jobs((parent, queue), jobs, link, now)
    }

    /// The children of a call, whose ends the wait `key` collects for their parent.
    pub fn of_call(
        (parent, queue, home): (&JobId, &Queue, ShardAddress),
        key: JobId,
        children: Vec<NewJob>,
        now: Timestamp,
    ) -> Self {
        let wait = Wait { key: key.clone(), count: children.len(), then_queue: queue.clone(), then_id: parent.clone() };
        let link = WaitLink { wait: key, home };
        Self { wait: Some(wait), ..Self::default() }.with_jobs((parent, queue), children, Some(link), now)
    }

    fn with_jobs(
        mut self,
        (parent, queue): (&JobId, &Queue),
        jobs: Vec<NewJob>,
        link: Option<WaitLink>,
        now: Timestamp,
    ) -> Self {
        let mut by_queue: BTreeMap<Queue, Vec<IncomingJob>> = BTreeMap::new();
        for job in jobs {
            by_queue.entry(job.spec.queue.clone()).or_default().push(follow_up_of(parent, job, now));
        }
        for (target, jobs) in by_queue {
            for jobs in split_into_requests(jobs, |job| job.spec.weight()) {
                self.add(queue, target.clone(), JobList { link: link.clone(), jobs });
            }
        }
        self
    }

    fn add(&mut self, parent_queue: &Queue, target: Queue, list: JobList) {
        if target == *parent_queue { self.same_queue.push(list) } else { self.other_queues.push((target, list)) }
    }
}

fn follow_up_of(parent: &JobId, mut job: NewJob, now: Timestamp) -> IncomingJob {
    job.spec.options.parent = Some(parent.clone());
    IncomingJob::new(job, now)
}
