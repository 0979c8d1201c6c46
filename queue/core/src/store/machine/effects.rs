//! Commits what jobs did beside their results: their writes to state, and their follow-ups.

use std::collections::BTreeMap;

use super::cache::Cache;
use super::queue::QueueTransaction;
use super::{Reservation, StateRowKey, Transaction};
use crate::Result;
use crate::job::{JobId, PluginName, StateKey};
use crate::store::request::{Effects, FollowUps, OutboxMessage, ShardAddress, Version, Versioned};

/// The writes to state of one request's successes. Each sees those before it.
pub(super) struct StateChanges {
    /// The current version of each key that any of them read.
    versions: BTreeMap<StateRowKey, Version>,
    /// Those of the keys that any of them writes.
    reservations: Cache<Reservation>,
    writes: BTreeMap<StateRowKey, Option<Versioned>>,
}

pub(super) enum Commit {
    Done,
    /// A key that the job read has changed since.
    Conflict,
    /// A running job of more seniority has reserved a key that this job writes.
    Deferred,
}

impl StateChanges {
    pub fn prepare<'e>(queue: &mut QueueTransaction, all: impl Iterator<Item = &'e Effects> + Clone) -> Result<Self> {
        let reads = all.clone().flat_map(|it| it.reads.iter().map(|(key, _)| state_row_key(&it.plugin, key)));
        let mut keys: Vec<_> = reads.collect();
        keys.sort_unstable();
        keys.dedup();
        let versions = if keys.is_empty() { Vec::new() } else { queue.tx.tables.state_versions(&keys)? };
        let mut reservations = Cache::default();
        let writes = all.flat_map(|it| it.writes.iter().map(|(key, _)| state_row_key(&it.plugin, key)));
        reservations.preload(queue.tx.tables, writes)?;
        Ok(Self { versions: keys.into_iter().zip(versions).collect(), reservations, writes: BTreeMap::new() })
    }

    /// Takes the writes of the job `id`, if it may commit now.
    pub fn commit(&mut self, queue: &mut QueueTransaction, id: &JobId, effects: &Effects) -> Result<Commit> {
        let Effects { plugin, reads, writes, version, seniority, .. } = effects;
        if reads.iter().any(|(key, read)| self.versions.get(&state_row_key(plugin, key)) != Some(read)) {
            return Ok(Commit::Conflict);
        }
        for (key, _) in writes {
            if let Some(reservation) = self.reservations.get(queue.tx.tables, &state_row_key(plugin, key))?
                && reservation.job != *id
                && seniority.is_none_or(|own| reservation.seniority < own)
                && let Some(holder) = queue.jobs.find(queue.tx.tables, &reservation.job)?
                && reservation.is_held_by(&holder)
            {
                return Ok(Commit::Deferred);
            }
        }
        for (key, value) in writes {
            let (key, row) =
                (state_row_key(plugin, key), value.clone().map(|value| Versioned { version: *version, value }));
            self.versions.insert(key.clone(), row.as_ref().map(|row| row.version).unwrap_or_default());
            self.writes.insert(key, row);
        }
        Ok(Commit::Done)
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
        for FollowUps { same_queue, other_queues, wait, signals } in all {
            // These are posted first, so that a `then` job reaches its queue before the message that releases it.
            for (queue, list) in other_queues {
                self.tx.post(ShardAddress(Some(queue.clone())), OutboxMessage::Jobs(list.clone()));
            }
            for (queue, signal) in signals {
                self.tx.post(ShardAddress(Some(queue.clone())), OutboxMessage::Signal(signal.clone()));
            }
            wait.iter().for_each(|wait| self.tx.start_wait(wait));
            same_queue.iter().try_for_each(|list| self.insert_follow_ups(list))?;
        }
        self.deliver_local_ends()?;
        self.save_updates()
    }
}
