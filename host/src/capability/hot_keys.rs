//! Locks a hot key of a plugin's state: one that a pool's jobs have been conflicting over.
//!
//! If many jobs read and write one counter at once, all but one conflict and run again, over and over. With the lock
//! they go one after another. It only saves that work. What keeps state right is the store's check of versions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use thallo_core::job::{JobId, PluginName, StateKey};
use thallo_core::store::{Effects, Settlement};
use tokio::sync::OwnedMutexGuard;

use crate::clock::uptime;

/// A key stops being hot once it has gone this long with no conflict and no write.
const COOLDOWN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct HotKeyLocks(Mutex<Keys>);

#[derive(Default)]
struct Keys {
    hot: HashMap<(PluginName, StateKey), Arc<HotKey>>,
    pruned_at: Duration,
}

#[derive(Default)]
struct HotKey {
    lock: Arc<tokio::sync::Mutex<()>>,
    until: Mutex<Duration>,
}

impl HotKey {
    fn prolong(&self, by: Duration) {
        let mut until = self.until.lock();
        *until = (uptime() + by).max(*until);
    }

    fn has_cooled(&self) -> bool {
        *self.until.lock() <= uptime()
    }
}

/// Keeps the other jobs of a pool from reading a hot key, until it is dropped.
pub type HotKeyLock = OwnedMutexGuard<()>;

/// A running job's lock on a hot key.
pub(super) struct HotKeyGuard {
    key: StateKey,
    hot_key: Arc<HotKey>,
    since: Duration,
    guard: HotKeyLock,
}

impl HotKeyGuard {
    /// Gives the lock, to be kept until the store has answered. Only then can the next job read what this one wrote.
    pub fn until_settled<V>(self, writes: &HashMap<StateKey, V>) -> HotKeyLock {
        if writes.contains_key(&self.key) {
            // The key stays hot until the next job has written it too, if that job is about as slow as this one.
            self.hot_key.prolong(COOLDOWN + uptime().saturating_sub(self.since) * 2);
        }
        self.guard
    }
}

impl HotKeyLocks {
    /// Marks as hot the keys of those of the settlements `sent` that conflicted.
    pub fn note_conflicts(&self, sent: &[Settlement], conflicted: &[JobId]) {
        // Both are in the same order.
        let mut sent = sent.iter();
        for id in conflicted {
            let effects = sent.find(|settlement| settlement.id == *id).and_then(|found| found.effects.as_deref());
            effects.into_iter().for_each(|effects| self.conflicted(id, effects));
        }
    }

    /// The store does not say which key had changed. Most likely it is one that the job wrote too.
    fn conflicted(&self, id: &JobId, effects: &Effects) {
        let written: HashSet<_> = effects.writes.iter().map(|(key, _)| key).collect();
        let reads = || effects.reads.iter().map(|(key, _)| key);
        let rewrote = reads().any(|key| written.contains(key));
        let keys = &mut *self.0.lock();
        if keys.pruned_at + COOLDOWN < uptime() {
            keys.hot.retain(|_, hot_key| !hot_key.has_cooled());
            keys.pruned_at = uptime();
            // This is logged once a second at most, since a hot key causes thousands of conflicts.
            tracing::info!(id = &**id, plugin = &*effects.plugin, "a job runs again: state that it read has changed");
        }
        for key in reads().filter(|key| !rewrote || written.contains(key)) {
            keys.hot.entry((effects.plugin.clone(), key.clone())).or_default().prolong(COOLDOWN);
        }
    }

    /// If the key is hot, waits for its lock, but no longer than `timeout`. The job then goes on without the lock.
    pub(super) async fn lock(&self, plugin: &PluginName, key: &StateKey, timeout: Duration) -> Option<HotKeyGuard> {
        let found = self.0.lock().hot.get(&(plugin.clone(), key.clone())).cloned();
        let hot_key = found.filter(|hot_key| !hot_key.has_cooled())?;
        let guard = tokio::time::timeout(timeout, hot_key.lock.clone().lock_owned()).await.ok()?;
        Some(HotKeyGuard { key: key.clone(), hot_key, since: uptime(), guard })
    }
}
