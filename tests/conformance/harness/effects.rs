//! Successes that write state and enqueue follow-ups.

use std::sync::Arc;

use thallo_core::job::NewJob;
use thallo_core::store::{Effects, FollowUps, Settlement, ShardAddress, Transition};

use super::{Shard, name, settlement};

pub const PLUGIN: &str = "math";

impl Shard {
    pub async fn state(&self, key: &str) -> Option<String> {
        let stored = self.read_state(&name(PLUGIN), &name(key)).await.unwrap();
        stored.map(|stored| String::from_utf8(stored.value.into()).unwrap())
    }

    /// The success of a job that reads the keys `reads` now, and sets or deletes `writes`.
    pub async fn writing(&self, id: &str, reads: &str, writes: &[(&str, Option<&str>)]) -> Settlement {
        let mut effects = Effects::new(name(PLUGIN));
        for key in reads.split_whitespace().map(name) {
            let stored = self.read_state(&effects.plugin, &key).await.unwrap();
            effects.reads.push((key, stored.map(|stored| stored.version).unwrap_or_default()));
        }
        effects.writes = writes.iter().map(|(key, value)| (name(key), value.map(|it| it.to_owned().into()))).collect();
        Settlement { effects: Some(Arc::new(effects)), ..settlement(&name(id), Transition::Succeed) }
    }

    /// Gives a success these follow-ups, on a shard that is the main one.
    pub fn followed(&self, mut success: Settlement, jobs: Vec<NewJob>, then: Option<NewJob>) -> Settlement {
        let effects = success.effects.get_or_insert_with(|| Arc::new(Effects::new(name(PLUGIN))));
        let parent = (&success.id, &self.queue, ShardAddress(None));
        Arc::get_mut(effects).unwrap().follow_ups = FollowUps::new(parent, jobs, then, self.now());
        success
    }
}

/// Empties the outbox of `from` into `to`.
pub async fn relay(from: &Shard, to: &Shard) {
    while let Some(address) = from.outbox_addresses().await.unwrap().into_iter().next() {
        let batch = from.read_outbox(&address).await.unwrap();
        to.deliver(&batch).await.unwrap();
        from.discard(&batch).await.unwrap();
    }
}
