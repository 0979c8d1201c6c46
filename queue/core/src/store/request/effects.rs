//! What commits with a job's success: its writes to state, and its follow-ups.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{IncomingJob, JobList, Seniority, ShardAddress, Version, WaitLink, split_into_requests};
use crate::job::{JobId, NEVER, NewJob, PluginName, Queue, StateKey};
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
        let FollowUps { same_queue, other_queues, .. } = &self.follow_ups;
        let jobs = same_queue.iter().chain(other_queues.iter().map(|(_, list)| list)).flat_map(|list| &list.jobs);
        let keys = self.reads.len() + self.writes.len();
        values.chain(jobs.map(|job| job.spec.weight() + OVERHEAD)).sum::<usize>() + keys * OVERHEAD
    }
}

/// The jobs that a parent enqueues with its success.
#[derive(Debug, Default)]
pub struct FollowUps {
    /// These are stored in the same transaction as the success.
    pub(crate) same_queue: Vec<JobList>,
    /// These go through the outbox, since one transaction touches one queue.
    pub(crate) other_queues: Vec<(Queue, JobList)>,
    /// Set if the parent has a `then` job.
    pub(crate) wait: Option<Wait>,
}

/// Counts follow-ups as they end. When all `count` have, the store releases the `then` job.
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
        let child = |mut job: NewJob| {
            job.spec.options.parent = Some(parent.clone());
            IncomingJob::new(job, now)
        };
        let mut follow_ups = Self::default();
        let then = then.map(|job| IncomingJob { due: Some(NEVER), ..child(job) });
        let link = then.map(|then| {
            let (key, then_queue, then_id) = (JobId::generate(), then.spec.queue.clone(), then.id.clone());
            follow_ups.add(queue, then_queue.clone(), JobList { link: None, jobs: vec![then] });
            follow_ups.wait = Some(Wait { key: key.clone(), count: jobs.len(), then_queue, then_id });
            WaitLink { wait: key, home }
        });
        let mut by_queue: BTreeMap<Queue, Vec<IncomingJob>> = BTreeMap::new();
        jobs.into_iter().for_each(|job| by_queue.entry(job.spec.queue.clone()).or_default().push(child(job)));
        for (target, jobs) in by_queue {
            for jobs in split_into_requests(jobs, |job| job.spec.weight()) {
                follow_ups.add(queue, target.clone(), JobList { link: link.clone(), jobs });
            }
        }
        follow_ups
    }

    fn add(&mut self, parent_queue: &Queue, target: Queue, list: JobList) {
        if target == *parent_queue { self.same_queue.push(list) } else { self.other_queues.push((target, list)) }
    }
}
