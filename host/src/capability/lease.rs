//! The shard that holds a running job, as its guest's imports reach it.

use std::sync::Arc;
use std::time::Duration;

use thallo_core::cluster::MemberId;
use thallo_core::job::Queue;
use thallo_core::store::{ShardAddress, Store};
use tokio::runtime::Handle;

use super::hot_keys::HotKeyLocks;
use super::{Call, Error};

const PAUSE: Duration = Duration::from_millis(100);

/// One shard, for one pool.
pub struct ShardHandle {
    pub store: Arc<Store>,
    pub hot_keys: HotKeyLocks,
    is_main: bool,
    /// The node's own threads. On a busy pool's, a request could sit on a connection that others wait for.
    runtime: Handle,
}

impl ShardHandle {
    pub fn new(store: Arc<Store>, is_main: bool) -> Arc<Self> {
        Arc::new(Self { store, hot_keys: HotKeyLocks::default(), is_main, runtime: Handle::current() })
    }

    /// How other shards name this one, which holds `queue`.
    pub(super) fn address(&self, queue: &Queue) -> ShardAddress {
        ShardAddress((!self.is_main).then(|| queue.clone()))
    }
}

pub struct JobLease {
    pub shard: Arc<ShardHandle>,
    /// The lease under which the job is held.
    pub member: MemberId,
}

impl Call {
    /// Asks the job's store, again and again while it is away: an outage suspends a job, and does not fail it.
    pub(super) async fn ask<T, F>(&self, request: impl Fn(Arc<Store>, &MemberId) -> F) -> Result<T, Error>
    where
        T: Default + Send + 'static,
        F: Future<Output = thallo_core::Result<T>> + Send + 'static,
    {
        let Some(JobLease { shard, member }) = &self.effects.lease else { return Ok(T::default()) };
        loop {
            let answer = shard.runtime.spawn(request(shard.store.clone(), member)).await;
            match answer.map_err(|error| Error::Failed(error.to_string()))? {
                Err(thallo_core::Error::Unavailable(_)) => tokio::time::sleep(PAUSE).await,
                answer => return answer.map_err(|error| Error::Failed(error.to_string())),
            }
            self.gate.passed().await;
        }
    }
}
