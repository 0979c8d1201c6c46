//! Takes the jobs that applications have written to the store's intake table.

use super::Transaction;
use super::queue::QueueTransaction;
use crate::Result;
use crate::job::{NewJob, Queue, Task};
use crate::store::request::{IncomingJob, JobList, OutboxMessage, ShardAddress};

impl Transaction<'_> {
    /// Stores the jobs in order, and gives those that were new. One whose id belongs to another task is kept as a dead
    /// job, since its sender cannot be told.
    pub fn take_in(&mut self, queue: &Queue, jobs: Vec<NewJob>) -> Result<Vec<NewJob>> {
        self.listener_unless_importing()?;
        self.change_queue(queue, |queue| {
            // A scheduled job that is already due must join its group before these do.
            queue.promote_due()?;
            let (mut stored, conflicts) = queue.insert_new(jobs)?;
            stored.extend(queue.insert_new(conflicts)?.0);
            Ok(stored)
        })
    }

    /// Posts jobs to the outbox, for a queue that lives on another shard.
    pub fn forward(&mut self, queue: &Queue, jobs: Vec<NewJob>) -> Result<()> {
        self.listener_unless_importing()?;
        let jobs = jobs.into_iter().map(|job| IncomingJob::new(job, self.now)).collect();
        self.post(ShardAddress(Some(queue.clone())), OutboxMessage::Jobs(JobList { link: None, jobs }));
        Ok(())
    }
}

impl QueueTransaction<'_, '_> {
    /// Gives the jobs that it has stored, and a dead job for each whose id another task has.
    fn insert_new(&mut self, jobs: Vec<NewJob>) -> Result<(Vec<NewJob>, Vec<NewJob>)> {
        let incoming: Vec<_> = jobs.iter().map(|job| IncomingJob::new(job.clone(), self.tx.now)).collect();
        self.preload_incoming(incoming.iter())?;
        let (mut stored, mut conflicts) = (Vec::new(), Vec::new());
        for (job, incoming) in jobs.into_iter().zip(&incoming) {
            match self.insert(incoming, None)? {
                None => stored.push(job),
                Some(other) if other.id == job.id && ![&job.spec.task, &Task::unreadable()].contains(&&other.task) => {
                    conflicts.push(job.into_conflict(&other.task));
                }
                Some(_) => {}
            }
        }
        Ok((stored, conflicts))
    }
}
