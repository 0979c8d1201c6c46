//! The jobs that a pool has claimed and not started. Those of batch handlers are gathered into batches here.
//!
//! A batch is *open* while further jobs may join it, and takes no worker until it closes.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use indexmap::IndexMap;
use thallo_core::job::{JobId, Task, Tenant};
use thallo_core::time::Timestamp;

use super::dispatch::{Assignment, LONGEST_PREFETCH};
use super::halves::{Half, Halves};
use crate::config::BatchConfig;

/// A batch closes once its jobs are this large, since its guest needs memory for all of them.
const MAX_BATCH_BYTES: usize = 8 << 20;
/// While its queue has more jobs, a batch stays open at least this long, so that further claims can fill it.
const TIME_TO_FILL: Duration = Duration::from_millis(50);
const NEVER: Duration = Duration::MAX;

/// What one worker runs in one call.
#[expect(clippy::large_enum_variant, reason = "nearly all work is a single job")]
pub(super) enum Work {
    Job(Assignment),
    /// At least two jobs.
    Batch(Vec<Assignment>),
}

impl Work {
    fn of(mut jobs: Vec<Assignment>) -> Option<Self> {
        if jobs.len() > 1 { Some(Self::Batch(jobs)) } else { jobs.pop().map(Self::Job) }
    }

    /// Takes out the chosen jobs. Gives what is left, if anything.
    pub fn extract(self, chosen: impl Fn(&Assignment) -> bool, mut take: impl FnMut(Assignment)) -> Option<Self> {
        match self {
            Self::Job(job) if chosen(&job) => {
                take(job);
                None
            }
            Self::Job(_) => Some(self),
            Self::Batch(mut jobs) => {
                jobs.extract_if(.., |job| chosen(job)).for_each(take);
                Self::of(jobs)
            }
        }
    }

    fn jobs(&self) -> &[Assignment] {
        match self {
            Self::Job(job) => std::slice::from_ref(job),
            Self::Batch(jobs) => jobs,
        }
    }
}

/// What all jobs of a batch have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct BatchKey {
    consumer: usize,
    task: Task,
    tenant: Option<Tenant>,
    half: Option<Half>,
}

struct OpenBatch {
    jobs: Vec<Assignment>,
    bytes: usize,
    opened_at: Duration,
    closes_at: Duration,
    /// The latest that it may close, so that no job expires while it is gathered.
    deadline: Duration,
}

/// What is known of the claim that some jobs came from.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub now: Duration,
    pub store_time: Timestamp,
    pub queue_has_more: bool,
    pub concurrency: usize,
}

#[derive(Default)]
pub(super) struct WaitingJobs {
    /// In the order in which it is to start.
    line: VecDeque<Work>,
    /// The oldest is first.
    open: IndexMap<BatchKey, OpenBatch>,
    halves: Halves,
    bytes: usize,
}

impl WaitingJobs {
    /// How many workers it could keep busy now.
    pub fn len(&self) -> usize {
        self.line.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds the jobs of one claim. `batch_of` gives the settings for each job that may join a batch.
    ///
    /// Gives about how many such jobs the next claim should take for each free worker.
    pub fn add(
        &mut self,
        jobs: Vec<Assignment>,
        arrival: Arrival,
        batch_of: impl Fn(&Assignment) -> Option<BatchConfig>,
    ) -> usize {
        let (count, mut singles, mut full_batches, mut tenants) = (jobs.len(), 0, 0.0, HashSet::new());
        for job in jobs {
            self.bytes += weight(&job);
            if let Some(config) = batch_of(&job) {
                tenants.extend(job.job.spec.options.tenant.clone());
                full_batches += 1.0 / self.gather(job, config, arrival) as f64;
            } else {
                singles += 1;
                self.line.push_back(Work::Job(job));
            }
        }
        self.close_due(arrival.now, arrival.concurrency);
        // Each tenant needs a batch of its own. Hoping for twice as many jobs in each lets the estimate grow.
        let workers = f64::from(singles) + f64::max(full_batches, tenants.len() as f64 / 2.0);
        ((count as f64 / workers + 0.01) as usize).max(1)
    }

    /// Adds a job to its open batch. Gives the size at which that batch is full.
    fn gather(&mut self, job: Assignment, config: BatchConfig, arrival: Arrival) -> usize {
        let Arrival { now, store_time, queue_has_more, concurrency } = arrival;
        let (spec, half) = (&job.job.spec, self.halves.of(&job.job.id));
        let (task, tenant) = (spec.task.clone(), spec.options.tenant.clone());
        let key = BatchKey { consumer: job.ticket.consumer, task, tenant, half };
        let size = half.map_or(config.size.get(), |half| half.size);
        // Open batches take no worker, so only this bounds how many jobs the pool claims for them.
        if self.open.len() >= concurrency && !self.open.contains_key(&key) {
            self.close(0, now, concurrency);
        }
        let entry = self.open.entry(key);
        let index = entry.index();
        let batch = entry.or_insert_with(|| OpenBatch {
            jobs: Vec::new(),
            bytes: 0,
            opened_at: now,
            closes_at: now,
            deadline: NEVER,
        });
        if let Some(expires) = job.job.expires {
            // Half of the time that is left, since the batch may have to wait for a worker too.
            batch.deadline = batch.deadline.min(now + (expires - store_time) / 2);
        }
        let wait = if queue_has_more { config.wait.0.max(TIME_TO_FILL) } else { config.wait.0 };
        batch.closes_at = batch.deadline.min(batch.opened_at + wait);
        batch.bytes += weight(&job);
        batch.jobs.push(Assignment { release_at: NEVER, ..job });
        if batch.jobs.len() >= size || batch.bytes >= MAX_BATCH_BYTES {
            self.close(index, now, concurrency);
        }
        size
    }

    /// Closes the batches whose time has come. Gives when the next one's will.
    pub fn close_due(&mut self, now: Duration, concurrency: usize) -> Option<Duration> {
        let due: Vec<_> = self.open.extract_if(.., |_, batch| batch.closes_at <= now).collect();
        due.into_iter().for_each(|(_, batch)| self.line_up(batch.jobs, now, concurrency));
        self.open.values().map(|batch| batch.closes_at).min()
    }

    fn close(&mut self, index: usize, now: Duration, concurrency: usize) {
        if let Some((_, batch)) = self.open.shift_remove_index(index) {
            self.line_up(batch.jobs, now, concurrency);
        }
    }

    /// A batch that is next in line for some worker is kept. If it were released, its jobs would have to gather again.
    fn line_up(&mut self, mut jobs: Vec<Assignment>, now: Duration, concurrency: usize) {
        let release_at = if self.line.len() < concurrency { NEVER } else { now + LONGEST_PREFETCH };
        jobs.iter_mut().for_each(|job| job.release_at = release_at);
        self.line.extend(Work::of(jobs));
    }

    /// Notes that these jobs have failed as one batch, and are to run as two once they are claimed again.
    pub fn split(&mut self, jobs: &[JobId], now: Duration) {
        self.halves.split(jobs, now);
    }

    pub fn pop(&mut self) -> Option<Work> {
        let work = self.line.pop_front()?;
        for job in work.jobs() {
            self.bytes -= weight(job);
            self.halves.forget(&job.job.id);
        }
        Some(work)
    }

    /// Takes out the chosen jobs, in their order.
    pub fn recall(&mut self, chosen: &dyn Fn(&Assignment) -> bool) -> Vec<Assignment> {
        let mut recalled = Vec::new();
        let kept = self.line.drain(..).filter_map(|work| work.extract(chosen, |job| recalled.push(job)));
        self.line = kept.collect();
        self.open.retain(|_, batch| {
            recalled.extend(batch.jobs.extract_if(.., |job| chosen(job)));
            !batch.jobs.is_empty()
        });
        self.bytes -= recalled.iter().map(weight).sum::<usize>();
        recalled
    }

    /// The earliest `release_at` in line. None if no job waits, not even in an open batch.
    pub fn next_release(&self) -> Option<Duration> {
        let mut times = self.line.iter().filter_map(|work| Some(work.jobs().first()?.release_at));
        let any_waits = !self.line.is_empty() || !self.open.is_empty();
        times.find(|time| *time < NEVER).or(any_waits.then_some(NEVER))
    }
}

fn weight(assignment: &Assignment) -> usize {
    assignment.job.spec.weight() + assignment.job.history.weight()
}
