//! What a test does to the jobs in a node's queue, as a producer or an operator would.

use super::queue::{Index, SignalRefused};
use super::rules::checked_signal;
use super::{JobRecord, TestNode};
use crate::Encode;

impl TestNode {
    /// The job with this id. Like the other methods that take an id, it panics if the queue has no such job.
    #[track_caller]
    pub fn job(&self, id: &str) -> &JobRecord {
        &self.queue.entries[self.index_of(id)].record
    }

    /// Sends a signal to a job, before or during its wait, and runs nothing.
    ///
    /// # Panics
    ///
    /// If a node would refuse it: the job has ended or is full, or the name or the value is invalid.
    #[track_caller]
    pub fn signal(&mut self, id: &str, name: &str, value: impl Encode) {
        match self.queue.signal(self.index_of(id), name, checked_signal(name, value), self.now()) {
            Ok(()) => {}
            Err(SignalRefused::Full) => panic!("the job {id} has taken all the signals that it may"),
            Err(SignalRefused::Ended) => panic!(
                "the job {id} is {:?}, so it takes no signal. To stop before its wait times out, use `run_until_waiting`",
                self.job(id).state
            ),
        }
    }

    /// Cancels a job, and leaves its children alone. Panics if it has ended.
    #[track_caller]
    pub fn cancel(&mut self, id: &str) {
        let was_unfinished = self.queue.cancel(self.index_of(id), self.now());
        assert!(was_unfinished, "the job {id} is {:?}, so it cannot be cancelled", self.job(id).state);
    }

    /// Cancels a job unless it has ended, and then its descendants. Gives how many of those it has cancelled.
    #[track_caller]
    pub fn cancel_with_children(&mut self, id: &str) -> usize {
        let (index, now) = (self.index_of(id), self.now());
        self.queue.cancel(index, now);
        self.queue.descendants(index).into_iter().filter(|descendant| self.queue.cancel(*descendant, now)).count()
    }

    /// Makes a dead or cancelled job ready with all its attempts, or ends a retrying job's delay. It runs nothing.
    ///
    /// A parent that is retried reads again those of its failed children that have been retried before it runs.
    ///
    /// # Panics
    ///
    /// If the job is in any other state, or another job holds its `unique` key.
    #[track_caller]
    pub fn retry(&mut self, id: &str) {
        if let Err(why) = self.queue.retry(self.index_of(id), self.now()) {
            panic!("the job {id} cannot be retried: {why}");
        }
    }

    #[track_caller]
    fn index_of(&self, id: &str) -> Index {
        let Some(index) = self.queue.find(id) else { panic!("the queue has no job {id}") };
        index
    }
}
