//! Commits what jobs did beside their results: their writes to state, and their follow-ups.

use std::collections::BTreeMap;

use super::queue::QueueTransaction;
use super::{StateRowKey, Transaction};
use crate::Result;
use crate::job::{PluginName, StateKey};
use crate::store::request::{Effects, FollowUps, OutboxMessage, ShardAddress, Version, Versioned};

/// The writes to state of one request's successes. Each sees those before it.
pub(super) struct StateChanges {
    /// The current version of each key that any of them read.
    versions: BTreeMap<StateRowKey, Version>,
    writes: BTreeMap<StateRowKey, Option<Versioned>>,
}

impl StateChanges {
    pub fn prepare<'e>(tx: &mut Transaction, all: impl Iterator<Item = &'e Effects>) -> Result<Self> {
        let reads = all.flat_map(|effects| effects.reads.iter().map(|(key, _)| state_row_key(&effects.plugin, key)));
        let mut keys: Vec<_> = reads.collect();
        keys.sort_unstable();
        keys.dedup();
        let versions = if keys.is_empty() { Vec::new() } else { tx.tables.state_versions(&keys)? };
        Ok(Self { versions: keys.into_iter().zip(versions).collect(), writes: BTreeMap::new() })
    }

    /// Takes one job's writes, unless a key that it read has changed since. Says whether it took them.
    pub fn commit(&mut self, Effects { plugin, reads, writes, version, .. }: &Effects) -> bool {
        if reads.iter().any(|(key, read)| self.versions.get(&state_row_key(plugin, key)) != Some(read)) {
            return false;
        }
        for (key, value) in writes {
            let (key, row) =
                (state_row_key(plugin, key), value.clone().map(|value| Versioned { version: *version, value }));
            self.versions.insert(key.clone(), row.as_ref().map(|row| row.version).unwrap_or_default());
            self.writes.insert(key, row);
        }
        true
    }

    pub fn save(self, tx: &mut Transaction) -> Result<()> {
        tx.write_all(self.writes.into_iter().collect())
    }
}

pub(super) fn state_row_key(plugin: &PluginName, key: &StateKey) -> StateRowKey {
    (plugin.clone(), key.as_bytes().to_vec())
}

impl QueueTransaction<'_, '_> {
    /// Call it after the parents have ended, so that a follow-up may have its parent's unique key.
    pub(super) fn store_follow_ups(&mut self, all: &[&FollowUps]) -> Result<()> {
        self.preload_incoming(all.iter().flat_map(|follow_ups| &follow_ups.same_queue).flat_map(|list| &list.jobs))?;
        for FollowUps { same_queue, other_queues, wait } in all {
            // These are posted first, so that a `then` job reaches its queue before the message that releases it.
            for (queue, list) in other_queues {
                self.tx.post(ShardAddress(Some(queue.clone())), OutboxMessage::Jobs(list.clone()));
            }
            wait.iter().for_each(|wait| self.tx.start_wait(wait));
            same_queue.iter().try_for_each(|list| self.insert_follow_ups(list))?;
        }
        Ok(())
    }
}
