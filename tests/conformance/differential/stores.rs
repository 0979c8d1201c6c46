//! Two shards of one kind of store, on a clock that the test moves.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;
use thallo_core::config::StoreConfig;
use thallo_core::job::Queue;
use thallo_core::store::{IfMissing, ShardAddress, Store};
use thallo_core::time::{Clock, Timestamp};

use super::proxy::{CLOCK_KEY, Proxy};
use crate::redis_server::RedisServer;

/// The last one is on the second shard.
pub const QUEUES: [&str; 3] = ["a", "b", "far"];

pub fn shard_of(queue: &str) -> usize {
    usize::from(queue == "far")
}

/// The address by which other shards know the shard of `queue`.
pub fn address_of(queue: &Queue) -> ShardAddress {
    ShardAddress((shard_of(queue) > 0).then(|| queue.clone()))
}

pub struct Cluster {
    pub shards: [Arc<Store>; 2],
    now: Arc<AtomicI64>,
    /// For setting Redis's clock.
    redis: Option<Mutex<redis::Connection>>,
    _folder: Option<TempDir>,
}

impl Cluster {
    pub fn in_memory() -> Self {
        let now = Arc::default();
        Self { shards: [(); 2].map(|()| Store::in_memory(clock(&now))), now, redis: None, _folder: None }
    }

    pub async fn sqlite() -> Self {
        // Syncing is most of the time that a write takes, and a file system in memory skips it.
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let now = Arc::default();
        let config = |name| format!("sqlite:{}", folder.path().join(name).display()).as_str().into();
        let shards = [open(config("main.db"), &now).await, open(config("own.db"), &now).await];
        Self { shards, now, redis: None, _folder: Some(folder) }
    }

    /// Two new namespaces on the server behind `proxy`.
    pub async fn redis(server: &RedisServer, proxy: &Proxy) -> Self {
        static NAMESPACES: AtomicU64 = AtomicU64::new(0);
        let config = || {
            let mut config = StoreConfig::from(&*proxy.url);
            config.namespace = Some(NAMESPACES.fetch_add(1, Ordering::Relaxed).to_string());
            config
        };
        let now = Arc::default();
        let shards = [open(config(), &now).await, open(config(), &now).await];
        Self { shards, now, redis: Some(server.connection().into()), _folder: None }
    }

    pub fn of(&self, queue: &str) -> &Store {
        &self.shards[shard_of(queue)]
    }

    pub fn set_clock(&self, Timestamp(now): Timestamp) {
        let has_moved = self.now.swap(now, Ordering::Relaxed) != now;
        if let Some(redis) = self.redis.as_ref().filter(|_| has_moved) {
            let time = [("seconds", now / 1000), ("micros", now % 1000 * 1000)];
            redis::cmd("HSET").arg(CLOCK_KEY).arg(&time).exec(&mut *redis.lock().unwrap()).unwrap();
        }
    }
}

async fn open(config: StoreConfig, now: &Arc<AtomicI64>) -> Arc<Store> {
    Store::open_lazily(&config, IfMissing::Create, clock(now)).await.unwrap()
}

fn clock(now: &Arc<AtomicI64>) -> Clock {
    let now = now.clone();
    Arc::new(move || Timestamp(now.load(Ordering::Relaxed)))
}
