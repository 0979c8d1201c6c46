//! Waits for a job to end.

use std::time::Duration;

use tokio::time::Instant;

use super::Producer;
use crate::Result;
use crate::job::{Job, JobId, NewJob};
use crate::retry::retry;
use crate::store::Notification;

/// How long a watch keeps a job from retention if its waiter is gone.
const WATCH: Duration = Duration::from_secs(60);
/// How often to look when no notification comes.
const POLL: Duration = Duration::from_secs(1);

impl Producer {
    /// Waits until the job has ended. Gives `None` if it does not exist, or is deleted meanwhile.
    ///
    /// Drop the future, as `tokio::time::timeout` does, to stop waiting.
    pub async fn wait(&self, id: &JobId) -> Result<Option<Job>> {
        while let Some(job) = self.publisher.0.spooled(id).await? {
            if job.state.has_ended() {
                return Ok(Some(job));
            }
            tokio::time::sleep(POLL / 10).await;
        }
        let Some((store, queue)) = retry(|| self.shards.locate(id)).await? else { return Ok(None) };
        let mut notifications = store.notifications();
        let mut renew = Instant::now();
        loop {
            if renew <= Instant::now() {
                retry(|| store.watch(id, WATCH)).await?;
                renew = Instant::now() + WATCH / 4;
            }
            match retry(|| store.load(&queue, std::slice::from_ref(id))).await?.pop().flatten() {
                Some(loaded) if !loaded.job.state.has_ended() => {
                    Notification::wait(&mut notifications, Notification::JobEnded, POLL).await
                }
                ended => return Ok(ended.map(|loaded| loaded.job)),
            }
        }
    }

    /// Keeps a job that is about to be enqueued from retention, so that a [`wait`](Self::wait)
    /// which starts within a minute gets its result however few finished jobs its queue keeps.
    pub async fn reserve_result(&self, job: &NewJob) -> Result<()> {
        let store = retry(|| self.shards.of(&job.spec.queue)).await?;
        retry(|| store.watch(&job.id, WATCH)).await
    }
}
