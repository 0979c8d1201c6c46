//! What commits with a job's success: its writes to state, and the jobs that follow it.

use std::any::Any;
use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Address, BATCH, BATCH_BYTES, NEVER, Version};
use crate::job::{JobId, NewJob, PluginName, Queue, Spec, StateKey};
use crate::time::Timestamp;

/// What a key or a job adds to a request beside its own text.
const OVERHEAD: usize = 128;

#[derive(Debug)]
pub struct Effects {
    pub plugin: PluginName,
    /// If any has another version by now, nothing commits and the job is released.
    pub reads: Vec<(StateKey, Version)>,
    /// `None` deletes.
    pub writes: Vec<(StateKey, Option<Bytes>)>,
    pub follow_ups: FollowUps,
    /// Whatever the sender wants dropped once the store has answered.
    pub keepsake: Option<Box<dyn Any + Send + Sync>>,
    /// Of all its writes.
    pub(super) version: Version,
}

impl Effects {
    pub fn new(plugin: PluginName) -> Self {
        let (reads, writes, follow_ups) = Default::default();
        Self { plugin, reads, writes, follow_ups, keepsake: None, version: Version::generate() }
    }

    pub(super) fn weight(&self) -> usize {
        let values = self.writes.iter().filter_map(|(_, value)| value.as_ref()).map(Bytes::len);
        let FollowUps { here, posted, .. } = &self.follow_ups;
        let jobs = here.iter().chain(posted.iter().map(|(_, batch)| batch)).flat_map(|batch| &batch.jobs);
        let keys = self.reads.len() + self.writes.len();
        values.chain(jobs.map(|job| job.spec.weight() + OVERHEAD)).sum::<usize>() + keys * OVERHEAD
    }
}

/// A store posts `posted`, starts the wait, and then stores `here`.
#[derive(Debug, Default)]
pub struct FollowUps {
    /// For the parent's own queue.
    pub(super) here: Vec<Batch>,
    /// For other queues, by way of the outbox.
    pub(super) posted: Vec<(Queue, Batch)>,
    pub(super) wait: Option<Wait>,
}

impl FollowUps {
    /// `parent` is held in `queue`, on the shard at `home`.
    pub fn new(
        (parent, queue, home): (&JobId, &Queue, Address),
        jobs: Vec<NewJob>,
        then: Option<NewJob>,
        now: Timestamp,
    ) -> Self {
        let adopt = |mut job: NewJob| {
            job.spec.options.parent = Some(parent.clone());
            Arrival::new(job, now)
        };
        let mut follow_ups = Self::default();
        let then = then.map(|job| Arrival { due: Some(NEVER), ..adopt(job) });
        let link = then.map(|then| {
            let (key, then_queue) = (JobId::generate(), then.spec.queue.clone());
            follow_ups.wait =
                Some(Wait { key: key.clone(), count: jobs.len(), queue: then_queue.clone(), id: then.id.clone() });
            follow_ups.add(queue, then_queue, Batch { link: None, jobs: vec![then] });
            Link { wait: key, home }
        });
        let mut queues: BTreeMap<Queue, Vec<Arrival>> = BTreeMap::new();
        jobs.into_iter().for_each(|job| queues.entry(job.spec.queue.clone()).or_default().push(adopt(job)));
        for (target, jobs) in queues {
            let mut jobs = jobs.into_iter().peekable();
            while jobs.peek().is_some() {
                let (mut batch, mut bytes) = (Batch { link: link.clone(), jobs: Vec::new() }, 0);
                while let Some(job) = jobs.next_if(|_| batch.jobs.len() < BATCH && bytes < BATCH_BYTES) {
                    bytes += job.spec.weight();
                    batch.jobs.push(job);
                }
                follow_ups.add(queue, target.clone(), batch);
            }
        }
        follow_ups
    }

    fn add(&mut self, own: &Queue, target: Queue, batch: Batch) {
        if target == *own { self.here.push(batch) } else { self.posted.push((target, batch)) }
    }
}

/// Counts follow-ups as they end, and then posts the release of the job `id`.
#[derive(Debug)]
pub(super) struct Wait {
    pub key: JobId,
    pub count: usize,
    pub queue: Queue,
    pub id: JobId,
}

/// Where a follow-up's end is counted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Link {
    pub wait: JobId,
    pub home: Address,
}

/// At most [`BATCH`] jobs of one queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Batch {
    pub link: Option<Link>,
    pub jobs: Vec<Arrival>,
}

/// A job as a store takes it in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub id: JobId,
    pub due: Option<Timestamp>,
    pub spec: Spec,
}

impl Arrival {
    pub(super) fn new(mut job: NewJob, now: Timestamp) -> Self {
        job.spec.options.due = job.due(now);
        Self { due: job.spec.options.due, id: job.id, spec: Spec { enqueued_at: now, ..job.spec } }
    }
}
