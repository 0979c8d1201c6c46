//! A producer that has access to the store.

use std::sync::Arc;

use super::destination::Destination;
use super::{Publisher, Receipt};
use crate::Result;
use crate::job::{Job, JobId, NewJob};
use crate::shards::Shards;

/// Sends jobs to the store, and reads them from there. Clones share its connections.
#[derive(Clone)]
pub struct Producer {
    pub shards: Arc<Shards>,
    pub publisher: Publisher,
}

impl Producer {
    pub fn new(shards: Arc<Shards>) -> Self {
        Self { publisher: Publisher(Arc::new(Destination::Store(shards.clone()))), shards }
    }

    /// With a spool for the times when the store cannot be reached.
    #[cfg(feature = "sqlite")]
    pub async fn with_spool(shards: Arc<Shards>, spool: super::Spool) -> Result<Self> {
        Ok(Self { publisher: Publisher(spool.in_front_of(Destination::Store(shards.clone())).await?), shards })
    }

    pub async fn enqueue_all(&self, jobs: impl IntoIterator<Item = NewJob>) -> Result<Vec<Receipt>> {
        self.publisher.enqueue_all(jobs).await
    }

    /// The job as it is now, if the spool or the store has it.
    pub async fn job(&self, id: &JobId) -> Result<Option<Job>> {
        if let Some(job) = self.publisher.0.spooled(id).await? {
            return Ok(Some(job));
        }
        let Some((store, queue)) = self.shards.locate(id).await? else { return Ok(None) };
        Ok(store.load(&queue, std::slice::from_ref(id)).await?.pop().flatten().map(|stored| stored.job))
    }
}
