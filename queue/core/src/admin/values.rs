//! Plugins' state and jobs' steps.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;

use super::Admin;
use crate::Result;
use crate::cluster::{Event, EventKind};
use crate::job::{
    CallRecord, Job, JobId, PluginName, Queue, ReceivedSignal, ShownResult, ShownValue, SignalName, StateKey, StepName,
    Task, workflow_steps,
};
use crate::store::Store;
use crate::time::Timestamp;

/// How many of its children's ids a call is shown with.
const LISTED_CHILDREN: usize = 100;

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

/// A signal that a job has got, whether or not a wait has taken it.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ShownSignal {
    pub name: SignalName,
    pub at: Timestamp,
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(inline))]
    pub value: ShownValue,
}

/// A call whose children have been started.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ShownCall {
    pub name: StepName,
    /// How many children it has.
    pub count: usize,
    /// The ids of the first hundred.
    pub first: Vec<JobId>,
}

/// A job with all that is stored beside it.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct WholeJob {
    #[serde(flatten)]
    pub job: Job,
    pub steps: Vec<SavedStep>,
    /// In the order of their arrival.
    pub signals: Vec<ShownSignal>,
    pub calls: Vec<ShownCall>,
}

impl WholeJob {
    fn add_step(&mut self, name: StepName, value: Bytes) {
        if !name.starts_with(workflow_steps::PREFIX) {
            self.steps.push(SavedStep { name, result: ShownResult(value) });
        } else if let Some(name) = workflow_steps::signal_name(&name)
            && let Some(ReceivedSignal { at, value }) = ReceivedSignal::decode(value.clone())
        {
            self.signals.push(ShownSignal { name, at, value: ShownValue(value) });
        } else if let Some(name) = workflow_steps::call_name(&name)
            && let Ok(record) = CallRecord::decode(&value)
        {
            let first = record.ids().take(LISTED_CHILDREN).cloned().collect();
            self.calls.push(ShownCall { name, count: record.ids().count(), first });
        }
    }
}

impl Admin {
    /// The state that the jobs of `queue` see, or else that of the main shard.
    pub async fn state(&self, plugin: PluginName, queue: Option<&Queue>) -> Result<PluginState> {
        Ok(PluginState { admin: self.clone(), store: self.shards.of_or_main(queue).await?, plugin })
    }

    /// Adds a job's steps, and what it waits for. With `permitted_tasks`, that names no job of another task.
    pub async fn whole(&self, job: Job, permitted_tasks: Option<Vec<Task>>) -> Result<WholeJob> {
        let mut whole = WholeJob { job, steps: Vec::new(), signals: Vec::new(), calls: Vec::new() };
        let Some((store, _)) = self.shards.locate(&whole.job.id).await? else { return Ok(whole) };
        let steps = store.saved_steps(&whole.job.id).await?;
        whole.job.waiting_for = self.waiting_for(&store, (&whole.job, &steps), permitted_tasks).await?.map(Box::new);
        steps.into_iter().for_each(|(name, value)| whole.add_step(name, value));
        Ok(whole)
    }

    /// What the job's last failed attempt got from its node, if its plugin had `record`.
    pub async fn recording(&self, id: &JobId) -> Result<Option<Bytes>> {
        let Some((store, _)) = self.shards.locate(id).await? else { return Ok(None) };
        store.read_step(id, &StepName::recording()).await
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
