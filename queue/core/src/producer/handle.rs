//! A producer that has access to the store.

use std::sync::Arc;

use super::Publisher;
use super::destination::Destination;
use super::waiters::Waiters;
use crate::Result;
use crate::job::{Job, JobId};
use crate::shards::Shards;

/// Sends jobs to the store, and reads them from there. Clones share its connections.
#[derive(Clone)]
pub struct Producer {
    pub shards: Arc<Shards>,
    pub publisher: Publisher,
    pub(super) waiters: Arc<Waiters>,
}

impl Producer {
    pub fn new(shards: Arc<Shards>) -> Self {
        Self { publisher: Publisher(Arc::new(Destination::Store(shards.clone()))), shards, waiters: Arc::default() }
    }

    /// With a spool for the times when the store cannot be reached.
    #[cfg(feature = "sqlite")]
    pub async fn with_spool(shards: Arc<Shards>, spool: super::Spool) -> Result<Self> {
        let publisher = Publisher(spool.in_front_of(Destination::Store(shards.clone())).await?);
        Ok(Self { publisher, shards, waiters: Arc::default() })
    }

    /// The job as it is now, if the spool or the store has it.
    pub async fn job(&self, id: &JobId) -> Result<Option<Job>> {
        if let Some(job) = self.publisher.0.spooled(id).await? {
            return Ok(Some(job));
        }
        Ok(self.shards.find(id).await?.map(|(_, stored)| stored.job))
    }
}
