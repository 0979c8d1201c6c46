//! Runs batch handlers on a test node.

use std::mem::take;
use std::rc::Rc;

use super::node::{Outcomes, TaskHandler};
use super::queue::{Index, Submission};
use super::rules::{check_result, full_task};
use super::{Report, TestJob, TestNode};
use crate::sys::{RUN, Run};
use crate::{BatchHandler, Encode, Error, batch, logger};

pub(super) const DEFAULT_BATCH_SIZE: usize = 100;

/// What a batch has done for one of its jobs, with that job's follow-ups as the queue takes them.
type Share<R> = (Report<R>, Vec<Submission>);

impl TestNode {
    /// As [`task`](Self::task), for a batch handler. Each call gets the task's ready jobs of one tenant.
    #[track_caller]
    pub fn batch_task<Signature>(
        self,
        name: &str,
        handler: impl BatchHandler<Signature, Output: Encode> + Clone + 'static,
    ) -> Self {
        self.with_handler(name, TaskHandler::Batch(Rc::new(move || batch::encoded_outcomes(handler.clone()))))
    }

    /// Sets the most jobs in one batch of a task. The default is 100.
    #[track_caller]
    pub fn batch_size(mut self, name: &str, size: usize) -> Self {
        assert!(size > 0, "a batch has at least one job");
        self.batch_sizes.insert(full_task(name).expect("the task's name is valid"), size);
        self
    }

    /// Runs `jobs` once, as one batch, and gives a report for each. All reports have the whole batch's log and calls.
    ///
    /// If the handler fails as a whole, each report has that error. Only the node's queue splits such a batch.
    pub fn run_batch<Signature, H: BatchHandler<Signature>>(
        &mut self,
        jobs: impl IntoIterator<Item = TestJob>,
        handler: H,
    ) -> Vec<Report<H::Output>> {
        let number = |(number, mut job): (usize, TestJob)| {
            if !job.has_own_id {
                job.job.id = format!("test-{number}");
            }
            job
        };
        let (shares, _) = self.attempt_batch((1..).zip(jobs).map(number).collect(), || batch::call_batch(handler));
        shares.into_iter().map(|(report, _)| report).collect()
    }

    /// Runs claimed jobs as a batch and settles them. A batch that fails as a whole is split, as on a node.
    pub(super) fn run_entries(&mut self, indexes: &[Index], handler: &dyn Fn() -> Outcomes<Vec<u8>>) {
        let jobs = indexes.iter().map(|index| self.queue.entries[*index].job.clone()).collect();
        let checked = || Ok(handler()?.into_iter().map(|outcome| check_result(outcome?)).collect());
        let (shares, failure) = self.attempt_batch(jobs, checked);
        if indexes.len() > 1 && matches!(failure, Some(Error::Fatal(_) | Error::Retry { after: None, .. })) {
            let (first, second) = indexes.split_at(indexes.len() / 2);
            return [first, second].into_iter().for_each(|half| self.run_entries(half, handler));
        }
        for (index, (report, follow_ups)) in indexes.iter().zip(shares) {
            self.queue.entries[*index].job.job.attempt += u32::from(matches!(report.result, Err(Error::Retry { .. })));
            self.queue.settle(*index, report, self.now());
            self.queue.add_follow_ups(follow_ups, None, self.now());
        }
    }

    /// Also gives the error of a handler that has failed as a whole.
    fn attempt_batch<R>(
        &mut self,
        jobs: Vec<TestJob>,
        handler: impl FnOnce() -> Outcomes<R>,
    ) -> (Vec<Share<R>>, Option<Error>) {
        let Some(first) = jobs.first().cloned() else { return (Vec::new(), None) };
        logger::install();
        let (started_at, count) = (self.now(), jobs.len());
        RUN.set(Some(Run::new(take(self), first, jobs)));
        let outcomes = handler();
        let mut run = RUN.take().expect("a handler does not run a test job of its own");
        *self = run.node;
        let failure = outcomes.as_ref().err().cloned();
        let outcomes = outcomes.unwrap_or_else(|error| (0..count).map(|_| Err(error.clone())).collect());
        let share = |(index, result): (usize, crate::Result<R>)| {
            let made = run.effects.follow_ups.remove(&index).filter(|_| result.is_ok());
            let (follow_ups, submissions) = made.into_iter().flatten().unzip();
            (Report { follow_ups, ..Report::new(result, started_at, run.did.clone()) }, submissions)
        };
        (outcomes.into_iter().enumerate().map(share).collect(), failure)
    }
}
