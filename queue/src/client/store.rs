//! The client of a store.

use thallo_core::admin::Admin;
use thallo_core::job::{Job, JobId, NewJob};
use thallo_core::producer::Producer;
use thallo_core::shards::Shards;
use thallo_core::store::IfMissing;

use super::{Events, Publisher, Receipt, Result, StagedJobs, StoreConfig};

/// A connection to a Thallo store. Clones share it.
#[derive(Clone)]
pub struct Client {
    producer: Producer,
    publisher: Publisher,
}

impl Client {
    /// Connects to a store, given as a URL or as a [`StoreConfig`]. An embedded store is created if it does not exist.
    pub async fn connect(store: impl Into<StoreConfig>) -> Result<Self> {
        Ok(Self::new(Producer::new(Shards::open(store.into(), Vec::new(), IfMissing::Create).await?)))
    }

    /// Makes a client with a spool for the times when the store cannot be reached. It succeeds during such a time too.
    #[cfg(feature = "sqlite")]
    pub async fn with_spool(store: impl Into<StoreConfig>, spool: super::Spool) -> Result<Self> {
        let shards = Shards::open_lazily(store.into(), Vec::new(), IfMissing::Create).await?;
        Producer::with_spool(shards, spool.0).await.map(Self::new)
    }

    fn new(producer: Producer) -> Self {
        Self { publisher: Publisher(producer.publisher.clone()), producer }
    }

    /// Stores one job. While there is no answer and no spool, it tries for 30 seconds.
    pub async fn enqueue(&self, job: NewJob) -> Result<Receipt> {
        self.publisher.enqueue(job).await
    }

    /// Stores jobs, as [`Publisher::enqueue_all`] sends them.
    pub async fn enqueue_all(&self, jobs: impl IntoIterator<Item = NewJob>) -> Result<Vec<Receipt>> {
        self.publisher.enqueue_all(jobs).await
    }

    /// Starts a batch, whose jobs are stored only when it is committed.
    pub fn batch(&self) -> StagedJobs {
        self.publisher.batch()
    }

    /// Empties the spool, as [`Publisher::flush`] does.
    pub async fn flush(&self) -> Result<u64> {
        self.publisher.flush().await
    }

    /// The part that sends jobs, for code that works with a store or a source alike.
    pub fn publisher(&self) -> &Publisher {
        &self.publisher
    }

    /// The job as it is now, if the spool or the store has it.
    pub async fn job(&self, id: &JobId) -> Result<Option<Job>> {
        self.producer.job(id).await
    }

    /// Waits until the job has ended. Gives `None` if it does not exist, or is deleted meanwhile.
    ///
    /// To stop waiting, drop the future, as `tokio::time::timeout` does.
    pub async fn wait(&self, id: &JobId) -> Result<Option<Job>> {
        self.producer.wait(id).await
    }

    /// Keeps a job that is about to be enqueued from retention. A [`wait`](Self::wait) that starts within a minute then
    /// gets its result, however few finished jobs its queue keeps.
    pub async fn reserve_result(&self, job: &NewJob) -> Result<()> {
        self.producer.reserve_result(job).await
    }

    /// Sends a signal to a job that has not ended. `value` must not serialize as `null`.
    ///
    /// A job takes one signal of each `name` and `key`, so with a key it is safe to call this again. Gives false if the
    /// job had the signal already. It fails with `Error::Conflict` if the job is unknown, has ended, or is full.
    pub async fn signal(
        &self,
        id: &JobId,
        name: &str,
        value: &impl serde::Serialize,
        key: Option<&str>,
    ) -> Result<bool> {
        Admin::from(self.producer.shards.clone()).signal_with_value(id, name, value, key).await
    }

    /// Starts to follow what happens to jobs, nodes and plugins.
    pub async fn events(&self) -> Result<Events> {
        Events::follow(self.producer.shards.main.clone()).await
    }
}
