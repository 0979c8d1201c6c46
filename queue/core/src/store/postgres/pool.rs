//! The few connections of one process, and the order in which requests get them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use super::blocking_link::BlockingLink;
use crate::config::Database;
use crate::store::machine::Lock;
use crate::{Error, Result};

/// For all requests but those of leases, which have one more.
const CONNECTIONS: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(15);

pub(super) struct Pool {
    pub database: Arc<Database>,
    /// The most recently used comes last.
    idle: Mutex<Vec<Arc<BlockingLink>>>,
    permits: Arc<Semaphore>,
    /// Requests for the same lock wait here, and not on the server, where each would take up a connection.
    turns: Mutex<HashMap<Lock, Weak<tokio::sync::Mutex<()>>>>,
}

/// The right to use one connection.
pub(super) struct Turn {
    _permit: Option<OwnedSemaphorePermit>,
    _lock: Option<OwnedMutexGuard<()>>,
}

impl Pool {
    pub fn new(database: Arc<Database>) -> Self {
        Self { database, idle: Mutex::default(), permits: Semaphore::new(CONNECTIONS).into(), turns: Mutex::default() }
    }

    pub async fn turn(&self, lock: Option<&Lock>) -> Result<Turn> {
        let wait = async {
            let _lock = match lock {
                Some(lock) => Some(self.line_for(lock).lock_owned().await),
                None => None,
            };
            let _permit =
                if lock == Some(&Lock::Cluster) { None } else { self.permits.clone().acquire_owned().await.ok() };
            Turn { _permit, _lock }
        };
        let too_busy = |_| Error::Unavailable(format!("{} is too busy to answer", self.database));
        tokio::time::timeout(LONGEST_WAIT, wait).await.map_err(too_busy)
    }

    pub fn idle_link(&self, _: &Turn) -> Option<Arc<BlockingLink>> {
        locked(&self.idle).pop()
    }

    /// Takes back a connection that is in no transaction. If it is broken, the idle ones most likely are too.
    pub fn release(&self, link: Arc<BlockingLink>) {
        let mut idle = locked(&self.idle);
        if link.connection.is_closed() { idle.clear() } else { idle.push(link) }
    }

    fn line_for(&self, lock: &Lock) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = locked(&self.turns);
        turns.get(lock).and_then(Weak::upgrade).unwrap_or_else(|| {
            let line = Arc::default();
            // Clearing out only when the map is full keeps the cost of each call the same on average.
            if turns.len() == turns.capacity() {
                turns.retain(|_, line| line.strong_count() > 0);
            }
            turns.insert(lock.clone(), Arc::downgrade(&line));
            line
        })
    }
}

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
