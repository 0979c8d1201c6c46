//! The client of a source.

use thallo_core::job::NewJob;
use thallo_core::producer;

use super::trace::in_current_trace;
use super::{Receipt, Result, SourceConfig, StagedJobs};

/// Sends jobs to a source, such as RabbitMQ, and needs no access to the store. Clones share its connections.
#[derive(Clone)]
pub struct Publisher(pub(super) producer::Publisher);

impl Publisher {
    /// For a source given as a URL or as a [`SourceConfig`]. It connects when it first sends.
    pub fn new(source: impl Into<SourceConfig>) -> Result<Self> {
        producer::Publisher::new(source).map(Self)
    }

    /// Like [`new`](Self::new), with a spool for the times when the source cannot be reached.
    #[cfg(feature = "sqlite")]
    pub async fn with_spool(source: impl Into<SourceConfig>, spool: super::Spool) -> Result<Self> {
        producer::Publisher::with_spool(source, spool.0).await.map(Self)
    }

    /// Sends one job. While there is no answer and no spool, it tries for 30 seconds.
    pub async fn enqueue(&self, job: NewJob) -> Result<Receipt> {
        self.0.enqueue(in_current_trace(job)).await
    }

    /// Sends jobs, each queue's in the order given, and gives their receipts in that order.
    ///
    /// After an error some may have been kept. Sending clones of the same jobs again adds only the rest.
    pub async fn enqueue_all(&self, jobs: impl IntoIterator<Item = NewJob>) -> Result<Vec<Receipt>> {
        self.0.enqueue_all(jobs.into_iter().map(in_current_trace).collect::<Vec<_>>()).await
    }

    /// Starts a batch, whose jobs are sent only when it is committed.
    pub fn batch(&self) -> StagedJobs {
        StagedJobs::new(self.0.clone())
    }

    /// Forwards all that the spool holds now, and gives the number of jobs. Call it before the program ends.
    ///
    /// It fails if the jobs cannot be sent yet. They then stay in the spool.
    pub async fn flush(&self) -> Result<u64> {
        self.0.flush().await
    }
}
