//! Runs the jobs in a test node's queue, with their retries, waits and follow-ups.

use std::rc::Rc;
use std::time::{Duration, SystemTime};

use super::batch::DEFAULT_BATCH_SIZE;
use super::node::{Settlement, TaskHandler};
use super::queue::{Index, Submission};
use super::rules::{self, JobFields, plugin_of};
use super::{JobRecord, TestJob, TestNode};
use crate::{Encode, Handler, dispatch};

const DEFAULT_MAX_RUNS: usize = 10_000;

/// How far the clock may jump while no job is ready.
#[derive(Clone, Copy)]
enum Until {
    End,
    Time(SystemTime),
    SignalWait,
}

impl TestNode {
    /// Adds or replaces the handler of one task, named `plugin.task`. Panics if that is not such a name.
    #[track_caller]
    pub fn task<Signature>(
        self,
        name: &str,
        handler: impl Handler<Signature, Output: Encode> + Clone + 'static,
    ) -> Self {
        self.with_handler(name, TaskHandler::Single(Rc::new(move |payload| dispatch::serve(handler.clone(), payload))))
    }

    #[track_caller]
    pub(super) fn with_handler(mut self, name: &str, handler: TaskHandler) -> Self {
        let name = rules::full_task(name).expect("the task's name is valid");
        self.states.add_plugin(plugin_of(&name));
        self.queue.unpark(&name);
        self.handlers.insert(name, handler);
        self
    }

    /// Sets after how many runs [`run_to_end`](Self::run_to_end) and the other methods that run the queue give up.
    /// The default is 10,000.
    pub fn max_runs(mut self, runs: usize) -> Self {
        self.max_runs = Some(runs);
        self
    }

    /// Puts `job` in the queue, and runs nothing. If a job with its id is there already, this gives that job.
    #[track_caller]
    pub fn add(&mut self, job: TestJob) -> &JobRecord {
        let index = self.submit(job);
        &self.queue.entries[index].record
    }

    /// Adds `job`, and runs it and every other job until none is left. The clock jumps over each delay.
    ///
    /// It also jumps to the timeout of each wait for a signal. A job that waits with no timeout is left waiting.
    ///
    /// # Panics
    ///
    /// If the jobs do not end, or one names a task that its plugin lacks.
    #[track_caller]
    pub fn run_to_end(&mut self, job: TestJob) -> &JobRecord {
        let index = self.submit(job);
        self.run_all();
        &self.queue.entries[index].record
    }

    /// As [`run_to_end`](Self::run_to_end), but adds no job.
    #[track_caller]
    pub fn run_all(&mut self) {
        self.run_queue(Until::End);
    }

    /// As [`run_all`](Self::run_all), but the clock stands still while any job waits for a signal, so that the test can
    /// [send](Self::signal) it in time.
    #[track_caller]
    pub fn run_until_waiting(&mut self) {
        self.run_queue(Until::SignalWait);
    }

    /// Moves the clock on, and runs each job that comes due on the way. It panics as `run_to_end` does.
    #[track_caller]
    pub fn run_for(&mut self, duration: Duration) {
        let until = self.now() + duration;
        self.run_queue(Until::Time(until));
        self.advance_to(until);
    }

    /// The jobs in the queue, in the order that they were stored.
    pub fn jobs(&self) -> impl Iterator<Item = &JobRecord> {
        self.queue.entries.iter().map(|entry| &entry.record)
    }

    #[track_caller]
    fn submit(&mut self, mut job: TestJob) -> Index {
        job.job.task = rules::full_task(&job.job.task).expect("the job's task is valid");
        rules::check_size("the payload", &job.payload).expect("the job's payload is within the limit");
        if !job.has_own_id {
            job.job.id = format!("test-job-{}", self.queue.entries.len() + 1);
        }
        let (Ok(index) | Err(index)) = self.queue.add(Submission { job, fields: JobFields::default() }, self.now());
        index
    }

    #[track_caller]
    fn run_queue(&mut self, until: Until) {
        let max_runs = self.max_runs.unwrap_or(DEFAULT_MAX_RUNS);
        let mut runs = 0;
        while let Some(index) = self.next_job(until) {
            assert!(
                runs < max_runs,
                "the jobs have not ended after {max_runs} runs, and the next is {}. If they go on for ever, use \
                 `run_for`; if not, raise `max_runs`",
                self.queue.entries[index].record.task
            );
            runs += 1;
            self.run_entry(index);
        }
    }

    /// If no job is ready, the clock moves to when one is, but not past `until`.
    fn next_job(&mut self, until: Until) -> Option<Index> {
        loop {
            if let Some(index) = self.queue.claim(self.now()) {
                return Some(index);
            }
            let due = self.queue.next_due().filter(|due| match until {
                Until::End => true,
                Until::Time(time) => *due <= time,
                Until::SignalWait => !self.queue.any_waits_for_signal(),
            })?;
            self.advance_to(due);
        }
    }

    #[track_caller]
    fn run_entry(&mut self, index: Index) {
        let mut job = self.queue.entries[index].job.clone();
        let Some(handler) = self.handlers.get(&job.job.task).cloned() else {
            let (task, plugin) = (&job.job.task, plugin_of(&job.job.task));
            assert!(!self.states.has_plugin(plugin), "the plugin has no task {task}: add it with `TestNode::task`");
            return self.queue.park(index, format!("there is no plugin {plugin}.wasm"));
        };
        let handler = match handler {
            TaskHandler::Single(handler) => handler,
            TaskHandler::Batch(handler) => {
                let size = self.batch_sizes.get(&job.job.task).copied().unwrap_or(DEFAULT_BATCH_SIZE);
                let batch = self.queue.fill_batch(index, size);
                return self.run_entries(&batch, &*handler);
            }
        };
        let (report, settlement) = self.attempt(&mut job, |payload| rules::check_result(handler(payload)?));
        self.queue.entries[index].job = job;
        let now = self.now();
        match settlement {
            Settlement::Wait(wait) => self.queue.begin_wait(index, report, wait, now),
            Settlement::Finish { follow_ups, then, signals } => {
                self.queue.settle(index, report, now);
                self.queue.add_follow_ups(follow_ups, then.map(|then| *then), now);
                signals.into_iter().for_each(|signal| self.queue.deliver(signal, now));
            }
        }
    }

    fn advance_to(&mut self, time: SystemTime) {
        self.advance(time.duration_since(self.now()).unwrap_or_default());
    }
}
