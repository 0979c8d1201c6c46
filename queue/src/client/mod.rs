//! What a producer calls: enqueue jobs, look at them, and wait for them to end.

mod enqueue;
pub(crate) mod shards;
mod wait;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

pub use self::enqueue::Receipt;
use self::shards::Shards;
use crate::job::{Job, JobId, Queue};
pub use crate::store::{Error, Result, StoreConfig};
use crate::store::{IfMissing, Store};

/// How long a request is sent again while its store cannot be reached: long enough for a failover.
const PATIENCE: Duration = Duration::from_secs(30);

/// A connection to a Thallo store. Clones share it.
#[derive(Clone)]
pub struct Client {
    pub(crate) shards: Arc<Shards>,
}

impl Client {
    /// Connects to a store, given as a URL or as a [`StoreConfig`]. Creates an embedded one.
    pub async fn connect(store: impl Into<StoreConfig>) -> Result<Self> {
        Self::open(store.into(), Vec::new(), IfMissing::Create).await
    }

    /// `known` holds the other shards whose credentials the caller has.
    #[doc(hidden)]
    pub async fn open(main: StoreConfig, known: Vec<StoreConfig>, if_missing: IfMissing) -> Result<Self> {
        Ok(Self { shards: Arc::new(Shards::open(main, known, if_missing).await?) })
    }

    /// The main shard.
    #[doc(hidden)]
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.shards.main
    }

    /// The shard where new jobs of `queue` go, or else the main one.
    #[doc(hidden)]
    pub async fn shard(&self, queue: Option<&Queue>) -> Result<Arc<dyn Store>> {
        match queue {
            Some(queue) => self.shards.of(queue).await,
            None => Ok(self.shards.main.clone()),
        }
    }

    /// The job as it stands now, if the store has it.
    pub async fn job(&self, id: &JobId) -> Result<Option<Job>> {
        let Some((store, queue)) = self.shards.locate(id).await? else { return Ok(None) };
        let loaded = store.load(&queue, std::slice::from_ref(id)).await?;
        Ok(loaded.into_iter().flatten().next().map(|loaded| loaded.job))
    }
}

/// Sends a request that is safe to repeat until it gets through, or [`PATIENCE`] runs out.
pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(mut request: impl FnMut() -> F) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(20);
    loop {
        match request().await {
            Err(Error::Unavailable(_)) if Instant::now() < deadline => tokio::time::sleep(pause).await,
            settled => return settled,
        }
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}
