//! The few connections of one process, and the order in which requests get them.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{OwnedMutexGuard, Semaphore, SemaphorePermit};

use super::link::Link;
use crate::config::Database;
use crate::store::machine::Lock;
use crate::{Error, Result};

/// For all requests but those of leases, which have one more.
const CONNECTIONS: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(15);

pub(super) struct Pool {
    pub database: Arc<Database>,
    /// The most recently used comes last.
    idle: Mutex<Vec<Arc<Link>>>,
    permits: Semaphore,
    /// Requests for the same lock wait here, and not on the server, where each would take up a connection.
    turns: Mutex<HashMap<Lock, Weak<tokio::sync::Mutex<()>>>>,
}

/// The right to use one connection.
pub(super) struct Turn<'p> {
    pool: &'p Pool,
    _permit: Option<SemaphorePermit<'p>>,
    _lock: Option<OwnedMutexGuard<()>>,
}

/// A connection that is closed when this is dropped, since it may be in a transaction.
pub(super) struct Borrowed<'p> {
    pool: &'p Pool,
    link: Arc<Link>,
    /// Whether it has been idle, and so may have broken unnoticed.
    pub is_reused: bool,
    is_released: bool,
}

impl Pool {
    pub fn new(database: Arc<Database>) -> Self {
        Self { database, idle: Mutex::default(), permits: Semaphore::new(CONNECTIONS), turns: Mutex::default() }
    }

    pub async fn turn(&self, lock: Option<&Lock>) -> Result<Turn<'_>> {
        let wait = async {
            let _lock = match lock {
                Some(lock) => Some(self.line_for(lock).lock_owned().await),
                None => None,
            };
            let _permit = if lock == Some(&Lock::Cluster) { None } else { self.permits.acquire().await.ok() };
            Turn { pool: self, _permit, _lock }
        };
        let too_busy = |_| Error::Unavailable(format!("{} is too busy to answer", self.database));
        tokio::time::timeout(LONGEST_WAIT, wait).await.map_err(too_busy)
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

impl<'p> Turn<'p> {
    pub async fn connection(&self) -> Result<Borrowed<'p>> {
        let idle = locked(&self.pool.idle).pop();
        let is_reused = idle.is_some();
        let link = match idle {
            Some(link) => link,
            None => Arc::new(Link::connect(&self.pool.database).await?),
        };
        Ok(Borrowed { pool: self.pool, link, is_reused, is_released: false })
    }
}

impl Borrowed<'_> {
    /// Returns a connection that is in no transaction. If it is broken, the idle ones most likely are too.
    pub fn release(mut self) {
        self.is_released = true;
        let mut idle = locked(&self.pool.idle);
        if self.link.connection.is_closed() { idle.clear() } else { idle.push(self.link.clone()) }
    }
}

impl Deref for Borrowed<'_> {
    type Target = Arc<Link>;

    fn deref(&self) -> &Arc<Link> {
        &self.link
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        if !self.is_released {
            self.link.connection.close();
        }
    }
}

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
