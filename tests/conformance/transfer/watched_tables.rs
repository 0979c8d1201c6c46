//! A store in memory whose tables a test can look at, and that can go down after any transaction.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use thallo_core::store::machine::{Access, Adapter, Work};
use thallo_core::store::{LeaseEnd, MemoryTables, MigrationStep, Notification, Store};
use thallo_core::time::Timestamp;
use thallo_core::{Error, Result};
use tokio::sync::broadcast;

use crate::harness::Shard;

pub struct WatchedTables {
    pub tables: Mutex<MemoryTables>,
    /// Once this is zero, every transaction fails.
    pub transactions_left: AtomicUsize,
}

pub fn watched_shard() -> (Shard, Arc<WatchedTables>) {
    let watched = Arc::new(WatchedTables { tables: Mutex::default(), transactions_left: usize::MAX.into() });
    (Shard::of(Store::on_adapter(watched.clone())), watched)
}

#[async_trait::async_trait]
impl Adapter for WatchedTables {
    async fn transaction(&self, _: Access, work: Work) -> Result<()> {
        if self.transactions_left.load(Ordering::Relaxed) == 0 {
            return Err(Error::Unavailable("the store is down".into()));
        }
        self.transactions_left.fetch_sub(1, Ordering::Relaxed);
        self.tables.lock().unwrap().apply(self.now(), work).map(drop)
    }

    async fn is_nearly_full(&self) -> Result<bool> {
        Ok(false)
    }

    async fn migrate_step(&self, _: Vec<LeaseEnd>) -> Result<MigrationStep> {
        Ok(MigrationStep::NothingToDo)
    }

    fn notifications(&self) -> broadcast::Receiver<Notification> {
        broadcast::channel(1).1
    }

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}
