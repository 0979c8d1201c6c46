//! Waits for a job to end.

use std::sync::Arc;
use std::time::Duration;

use super::Producer;
use super::waiters::WATCH_PERIOD;
use crate::Result;
use crate::job::{Job, JobId, NewJob, Queue};
use crate::retry::retry;
use crate::store::Store;

const SPOOL_POLL_PERIOD: Duration = Duration::from_millis(100);

impl Producer {
    /// Waits until the job has ended. Gives `None` if it does not exist, or is deleted meanwhile.
    ///
    /// Drop the future, as `tokio::time::timeout` does, to stop waiting.
    pub async fn wait(&self, id: &JobId) -> Result<Option<Job>> {
        while let Some(job) = self.publisher.0.spooled(id).await? {
            if job.state.has_ended() {
                return Ok(Some(job));
            }
            tokio::time::sleep(SPOOL_POLL_PERIOD).await;
        }
        while let Some((store, queue)) = self.wait_until_ended(id).await? {
            let stored = retry(|| store.load_one(&queue, id)).await?;
            // An operator may have retried the job since its end.
            if stored.as_ref().is_none_or(|stored| stored.job.state.has_ended()) {
                return Ok(stored.map(|stored| stored.job));
            }
        }
        Ok(None)
    }

    /// Waits until the store's job has ended or is deleted, and reads no record. Gives where the job is, if it existed.
    pub async fn wait_until_ended(&self, id: &JobId) -> Result<Option<(Arc<Store>, Queue)>> {
        let location = retry(|| self.shards.locate(id)).await?;
        if let Some((store, _)) = &location {
            self.waiters.wait(store, id).await?;
        }
        Ok(location)
    }

    /// Keeps a job that is about to be enqueued from retention, so that a [`wait`](Self::wait)
    /// which starts within a minute gets its result however few finished jobs its queue keeps.
    pub async fn reserve_result(&self, job: &NewJob) -> Result<()> {
        let store = retry(|| self.shards.of(&job.spec.queue)).await?;
        retry(|| store.watch(std::slice::from_ref(&job.id), WATCH_PERIOD)).await
    }
}
