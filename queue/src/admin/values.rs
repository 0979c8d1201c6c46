//! Plugins' state and jobs' steps.

use std::sync::Arc;

use bytes::Bytes;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Admin;
use crate::job::{Job, JobId, PluginName, Queue, StateKey, StepName, shown};
use crate::store::{Result, Store};

/// One plugin's state on one shard.
pub struct PluginState {
    store: Arc<dyn Store>,
    plugin: PluginName,
}

/// Serializes as `key`, and one of `value`, `value_text` and `value_base64`.
pub struct StateEntry {
    pub key: StateKey,
    pub value: Bytes,
}

/// Serializes as `name`, and one of `result`, `result_text` and `result_base64`.
pub struct SavedStep {
    pub name: StepName,
    pub result: Bytes,
}

/// A job with all that is stored beside it.
#[derive(serde::Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct WholeJob {
    #[serde(flatten)]
    pub job: Job,
    pub steps: Vec<SavedStep>,
}

impl Admin {
    /// The state that the jobs of `queue` see, or else that of the main shard.
    pub async fn state(&self, plugin: PluginName, queue: Option<&Queue>) -> Result<PluginState> {
        Ok(PluginState { store: self.client.shard(queue).await?, plugin })
    }

    pub async fn whole(&self, job: Job) -> Result<WholeJob> {
        Ok(WholeJob { steps: self.steps(&job.id).await?, job })
    }

    async fn steps(&self, id: &JobId) -> Result<Vec<SavedStep>> {
        let Some((store, _)) = self.client.shards.locate(id).await? else { return Ok(Vec::new()) };
        let mut steps = Vec::new();
        for name in store.step_names(id).await? {
            steps.extend(store.read_step(id, &name).await?.map(|result| SavedStep { name, result }));
        }
        Ok(steps)
    }
}

impl PluginState {
    pub async fn get(&self, key: StateKey) -> Result<Option<StateEntry>> {
        Ok(self.store.read_state(&self.plugin, &key).await?.map(|stored| StateEntry { key, value: stored.value }))
    }

    /// `None` deletes. Says whether the key was there. Running jobs that have read it run again.
    pub async fn write(&self, key: &StateKey, value: Option<Bytes>) -> Result<bool> {
        self.store.write_state(&self.plugin, key, value).await
    }

    /// The next page, in the order of the keys. Empty at the end.
    pub async fn list(&self, prefix: &str, after: Option<&StateKey>) -> Result<Vec<StateEntry>> {
        let entries = self.store.list_state(&self.plugin, prefix, after).await?;
        Ok(entries.into_iter().map(|(key, value)| StateEntry { key, value }).collect())
    }
}

impl Serialize for StateEntry {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        named_bytes(serializer, ("key", &self.key), ("value", &self.value))
    }
}

impl Serialize for SavedStep {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        named_bytes(serializer, ("name", &self.name), ("result", &self.result))
    }
}

fn named_bytes<S: Serializer>(
    serializer: S,
    name: (&str, &str),
    bytes: (&str, &[u8]),
) -> std::result::Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(None)?;
    map.serialize_entry(name.0, name.1)?;
    shown::bytes(&mut map, bytes.0, bytes.1)?;
    map.end()
}
