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

static NAMESPACES: AtomicU64 = AtomicU64::new(0);

pub struct Cluster {
    pub shards: [Arc<Store>; 2],
    now: Arc<AtomicI64>,
    /// Sets the clock of a server.
    set_server_clock: Box<dyn Fn(i64)>,
    _folder: Option<TempDir>,
}

impl Cluster {
    pub fn in_memory() -> Self {
        let now = Arc::default();
        Self {
            shards: [(); 2].map(|()| Store::in_memory(clock(&now))),
            now,
            set_server_clock: Box::new(drop),
            _folder: None,
        }
    }

    pub async fn sqlite() -> Self {
        // Syncing is most of the time that a write takes, and a file system in memory skips it.
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let now = Arc::default();
        let config = |name| format!("sqlite:{}", folder.path().join(name).display()).as_str().into();
        let shards = [open(config("main.db"), &now).await, open(config("own.db"), &now).await];
        Self { shards, now, set_server_clock: Box::new(drop), _folder: Some(folder) }
    }

    /// Two new namespaces on the server behind `proxy`.
    pub async fn redis(server: &RedisServer, proxy: &Proxy) -> Self {
        let config = || {
            let mut config = StoreConfig::from(&*proxy.url);
            config.namespace = Some(NAMESPACES.fetch_add(1, Ordering::Relaxed).to_string());
            config
        };
        let now = Arc::default();
        let shards = [open(config(), &now).await, open(config(), &now).await];
        let redis = Mutex::new(server.connection());
        let set_server_clock = Box::new(move |now| {
            let time = [("seconds", now / 1000), ("micros", now % 1000 * 1000)];
            redis::cmd("HSET").arg(CLOCK_KEY).arg(&time).exec(&mut *redis.lock().unwrap()).unwrap();
        });
        Self { shards, now, set_server_clock, _folder: None }
    }

    /// Two new schemas in the database at `url`, which is `server` or a pooler. Their clock is read from a file.
    #[cfg(feature = "postgres")]
    pub async fn postgres(server: &crate::postgres::PostgresServer, url: &str) -> Self {
        let (now, clock_file) = (Arc::default(), server.socket_folder().join("clock"));
        let set_server_clock = Box::new(move |now: i64| std::fs::write(&clock_file, now.to_string()).unwrap());
        let open_new = async || {
            let mut config = StoreConfig::from(url);
            let schema = config.namespace.insert(format!("s{}", NAMESPACES.fetch_add(1, Ordering::Relaxed))).clone();
            let store = open(config, &now).await;
            store.snapshot().await.unwrap();
            let read = format!("SELECT pg_read_file('{}')::bigint", server.socket_folder().join("clock").display());
            server.query(&format!(
                "CREATE OR REPLACE FUNCTION {schema}.clock() RETURNS bigint LANGUAGE sql AS $${read}$$"
            ));
            store
        };
        Self { shards: [open_new().await, open_new().await], now, set_server_clock, _folder: None }
    }

    pub fn of(&self, queue: &str) -> &Store {
        &self.shards[shard_of(queue)]
    }

    pub fn set_clock(&self, Timestamp(now): Timestamp) {
        if self.now.swap(now, Ordering::Relaxed) != now {
            (self.set_server_clock)(now);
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
