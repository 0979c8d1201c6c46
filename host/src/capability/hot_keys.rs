//! Has a pool's jobs take turns at a key that they have been conflicting over.
//!
//! Left alone, all but one of the jobs that read a counter at once would run in vain, again and again.
//! A turn only saves that work: the store's check of versions is what keeps state right.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use thallo_core::job::{JobId, PluginName, StateKey};
use thallo_core::store::{Effects, Settlement};
use tokio::sync::OwnedMutexGuard;

use crate::clock::uptime;

/// Turns end once a key has gone this long with no conflict and no write.
const CALM: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct HotKeyLocks(Mutex<Keys>);

#[derive(Default)]
struct Keys {
    contended: HashMap<(PluginName, StateKey), Arc<Contended>>,
    tidied_at: Duration,
}

#[derive(Default)]
struct Contended {
    line: Arc<tokio::sync::Mutex<()>>,
    until: Mutex<Duration>,
}

impl Contended {
    fn prolong(&self, by: Duration) {
        let mut until = self.until.lock();
        *until = (uptime() + by).max(*until);
    }

    fn is_calm(&self) -> bool {
        *self.until.lock() <= uptime()
    }
}

/// Keeps the other jobs of a pool from reading a hot key, until it is dropped.
pub type HotKeyLock = OwnedMutexGuard<()>;

/// Ends when dropped.
pub(super) struct HotKeyGuard {
    key: StateKey,
    contended: Arc<Contended>,
    since: Duration,
    guard: HotKeyLock,
}

impl HotKeyGuard {
    /// What keeps the turn until the store has answered, and the next job can read what this one wrote.
    pub fn until_settled<V>(self, writes: &HashMap<StateKey, V>) -> HotKeyLock {
        if writes.contains_key(&self.key) {
            // Long enough for the next job, if that is as slow.
            self.contended.prolong(CALM + uptime().saturating_sub(self.since) * 2);
        }
        self.guard
    }
}

impl HotKeyLocks {
    /// Takes the store's word on which of the settlements `sent` conflicted.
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
        if keys.tidied_at + CALM < uptime() {
            keys.contended.retain(|_, contended| !contended.is_calm());
            keys.tidied_at = uptime();
            // No more often than this, since a hot key makes thousands.
            tracing::info!(id = &**id, plugin = &*effects.plugin, "a job runs again: state that it read has changed");
        }
        for key in reads().filter(|key| !rewrote || written.contains(key)) {
            keys.contended.entry((effects.plugin.clone(), key.clone())).or_default().prolong(CALM);
        }
    }

    /// Waits for a turn at the key if it is contended, for `patience` at most.
    pub(super) async fn take(&self, plugin: &PluginName, key: &StateKey, patience: Duration) -> Option<HotKeyGuard> {
        let found = self.0.lock().contended.get(&(plugin.clone(), key.clone())).cloned();
        let contended = found.filter(|contended| !contended.is_calm())?;
        let guard = tokio::time::timeout(patience, contended.line.clone().lock_owned()).await.ok()?;
        Some(HotKeyGuard { key: key.clone(), contended, since: uptime(), guard })
    }
}
