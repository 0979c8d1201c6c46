//! The shard that holds a running job, as its guest's imports reach it.

use std::sync::Arc;

use thallo_core::cluster::MemberId;
use thallo_core::job::Queue;
use thallo_core::shards::Shards;
use thallo_core::store::{ShardAddress, Store};
use tokio::runtime::Handle;
use tokio::sync::OnceCell;

use super::hot_keys::HotKeyLocks;

/// One pool's access to one shard.
pub struct ShardHandle {
    pub store: Arc<Store>,
    /// The whole cluster, in which a signal's job is looked for.
    pub(super) shards: Arc<Shards>,
    pub hot_keys: HotKeyLocks,
    /// The shard's own random name, once it has been asked for.
    pub(super) origin: OnceCell<String>,
    is_main: bool,
    /// The node's own threads, on which the requests run. On the threads of a busy pool, a request could be left
    /// unpolled while it holds a connection that others wait for.
    pub(super) runtime: Handle,
}

impl ShardHandle {
    pub fn new(store: Arc<Store>, shards: Arc<Shards>) -> Arc<Self> {
        let is_main = Arc::ptr_eq(&store, &shards.main);
        Arc::new(Self {
            store,
            shards,
            origin: OnceCell::new(),
            hot_keys: HotKeyLocks::default(),
            is_main,
            runtime: Handle::current(),
        })
    }

    /// The address by which other shards know this one, given a queue that it holds.
    pub(super) fn address(&self, queue: &Queue) -> ShardAddress {
        ShardAddress((!self.is_main).then(|| queue.clone()))
    }
}

/// Where a running job is held, and under which lease.
pub struct JobLease {
    pub shard: Arc<ShardHandle>,
    pub member: MemberId,
}
