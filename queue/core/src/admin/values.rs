//! Plugins' state and jobs' steps.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;

use super::Admin;
use crate::Result;
use crate::cluster::{Event, EventKind};
use crate::job::{Job, JobId, PluginName, Queue, ShownResult, ShownValue, StateKey, StepName};
use crate::store::Store;

/// One plugin's state on one shard.
pub struct PluginState {
    admin: Admin,
    store: Arc<Store>,
    plugin: PluginName,
}

/// A key of a plugin's state, with its value as JSON, else as text, else as base64.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct StateEntry {
    pub key: StateKey,
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(inline))]
    pub value: ShownValue,
}

/// A result that a handler saved for later attempts.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SavedStep {
    pub name: StepName,
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(inline))]
    pub result: ShownResult,
}

/// A job with all that is stored beside it.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct WholeJob {
    #[serde(flatten)]
    pub job: Job,
    pub steps: Vec<SavedStep>,
}

impl Admin {
    /// The state that the jobs of `queue` see, or else that of the main shard.
    pub async fn state(&self, plugin: PluginName, queue: Option<&Queue>) -> Result<PluginState> {
        Ok(PluginState { admin: self.clone(), store: self.shards.of_or_main(queue).await?, plugin })
    }

    pub async fn whole(&self, job: Job) -> Result<WholeJob> {
        Ok(WholeJob { steps: self.steps(&job.id).await?, job })
    }

    /// What the job's last failed attempt got from its node, if its plugin had `record`.
    pub async fn recording(&self, id: &JobId) -> Result<Option<Bytes>> {
        let Some((store, _)) = self.shards.locate(id).await? else { return Ok(None) };
        store.read_step(id, &StepName::recording()).await
    }

    async fn steps(&self, id: &JobId) -> Result<Vec<SavedStep>> {
        let Some((store, _)) = self.shards.locate(id).await? else { return Ok(Vec::new()) };
        let steps = store.saved_steps(id).await?.into_iter();
        Ok(steps.map(|(name, result)| SavedStep { name, result: ShownResult(result) }).collect())
    }
}

impl PluginState {
    pub async fn get(&self, key: StateKey) -> Result<Option<StateEntry>> {
        Ok(self
            .store
            .read_state(&self.plugin, &key)
            .await?
            .map(|stored| StateEntry { key, value: ShownValue(stored.value) }))
    }

    /// Sets a key, or deletes it if `value` is None. Says whether the key existed. Running jobs that have read it run
    /// again.
    pub async fn write(&self, key: &StateKey, value: Option<Bytes>) -> Result<bool> {
        let what = if value.is_some() { "state_set" } else { "state_deleted" };
        let event = Event::new(self.store.now(), EventKind::Control, what);
        let is_deletion = value.is_none();
        let existed = self.store.write_state(&self.plugin, key, value).await?;
        if (existed || !is_deletion) && self.admin.has_listeners().await {
            let (plugin, detail) = (Some(self.plugin.clone()), Some(key.to_string()));
            self.admin.publish(&[Event { plugin, detail, ..event }]).await;
        }
        Ok(existed)
    }

    /// The next page, in the order of the keys. Empty at the end.
    pub async fn list(&self, prefix: &str, after: Option<&StateKey>) -> Result<Vec<StateEntry>> {
        let entries = self.store.list_state(&self.plugin, prefix, after.cloned()).await?;
        Ok(entries.into_iter().map(|(key, value)| StateEntry { key, value: ShownValue(value) }).collect())
    }
}
