//! Jobs that are staged while the application's own work may still fail.

use thallo_core::job::NewJob;
use thallo_core::producer::Publisher;

use super::trace::in_current_trace;
use super::{Receipt, Result};

/// Jobs that are sent on [`commit`](Self::commit), and discarded if it is dropped first.
#[must_use = "its jobs are discarded unless it is committed"]
pub struct StagedJobs {
    publisher: Publisher,
    jobs: Vec<NewJob>,
}

impl StagedJobs {
    pub(super) fn new(publisher: Publisher) -> Self {
        Self { publisher, jobs: Vec::new() }
    }

    /// Stages a job, in memory.
    pub fn add(&mut self, job: NewJob) {
        self.jobs.push(in_current_trace(job));
    }

    /// Sends the staged jobs as `enqueue_all` does, which leaves the batch empty.
    /// After an error it keeps them, and committing again adds only those that are missing.
    pub async fn commit(&mut self) -> Result<Vec<Receipt>> {
        let receipts = self.publisher.enqueue_all(self.jobs.clone()).await?;
        self.jobs.clear();
        Ok(receipts)
    }
}
