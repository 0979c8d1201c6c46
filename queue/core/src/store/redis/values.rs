//! State, steps and signals.

use bytes::{Buf, Bytes};

use super::shard::SHARD_ONLY;
use super::wire::damaged;
use super::{Redis, scripts};
use crate::Result;
use crate::cluster::MemberId;
use crate::job::{JobId, PluginName, Queue, StateKey, StepName, workflow_steps};
use crate::store::{MAX_STEPS_READ_AT_ONCE, Seniority, Signal, SignalOutcome, Version, Versioned};

impl Redis {
    pub async fn read_state(&self, plugin: &PluginName, key: &StateKey) -> Result<Option<Versioned>> {
        let stored: Option<Vec<u8>> = self.read("GET", self.keys.named("state", &field(plugin, key))).await?;
        stored.map(versioned).transpose()
    }

    pub async fn reserve_state(
        &self,
        plugin: &PluginName,
        key: &StateKey,
        id: &JobId,
        seniority: Seniority,
    ) -> Result<Option<Versioned>> {
        let arguments = (field(plugin, key), &**id, seniority.0);
        let stored: Option<Vec<u8>> =
            self.run(&scripts::RESERVE_STATE, SHARD_ONLY, |command| command.arg(arguments)).await?;
        stored.map(versioned).transpose()
    }

    pub async fn write_state(&self, plugin: &PluginName, key: &StateKey, value: Option<Bytes>) -> Result<bool> {
        let value = stored(Version::generate(), value.as_deref());
        self.run(&scripts::WRITE_STATE, SHARD_ONLY, |command| command.arg(field(plugin, key)).arg(value)).await
    }

    pub async fn list_state(
        &self,
        plugin: &PluginName,
        prefix: &str,
        after: Option<StateKey>,
    ) -> Result<Vec<(StateKey, Bytes)>> {
        let start = field(plugin, prefix);
        let min = after.map_or_else(|| format!("[{start}"), |after| format!("({}", field(plugin, &after)));
        // UTF-8 never holds the byte 0xff, so this is past every key with the prefix.
        let max = [b"(", start.as_bytes(), &[0xff]].concat();
        let entries: Vec<(String, Vec<u8>)> =
            self.run(&scripts::LIST_STATE, SHARD_ONLY, |command| command.arg(min).arg(max)).await?;
        let read = |(field, value): (String, _)| {
            Ok((field.split_once('\n').unwrap_or_default().1.parse()?, versioned(value)?.value))
        };
        entries.into_iter().map(read).collect()
    }

    pub async fn read_step(&self, id: &JobId, name: &StepName) -> Result<Option<Bytes>> {
        let value: Option<Vec<u8>> = self.read("HGET", (self.keys.named("steps", id), &**name)).await?;
        Ok(value.map(Bytes::from))
    }

    pub async fn save_step(
        &self,
        member: &MemberId,
        queue: &Queue,
        id: &JobId,
        name: &StepName,
        value: Bytes,
    ) -> Result<()> {
        let arguments = (member.as_str(), &**id, &**name, &value[..]);
        self.run(&scripts::SAVE_STEP, queue, |command| command.arg(arguments)).await
    }

    pub async fn saved_steps(&self, id: &JobId) -> Result<Vec<(StepName, Bytes)>> {
        let names: Option<String> = self.read("HGET", (self.keys.of_shard("step_names"), &**id)).await?;
        let mut steps = Vec::new();
        // One at a time, since each may be large.
        for name in names.unwrap_or_default().split('\n').skip(1).filter(|name| *name >= workflow_steps::PREFIX) {
            let name = StepName::unchecked(name);
            steps.extend(self.read_step(id, &name).await?.map(|value| (name, value)));
        }
        Ok(steps)
    }

    pub async fn all_steps(&self, id: &JobId) -> Result<Option<Vec<(StepName, Bytes)>>> {
        let packed: Option<(String, Vec<u8>, Vec<u8>)> =
            self.run(&scripts::ALL_STEPS, SHARD_ONLY, |command| command.arg(&**id).arg(MAX_STEPS_READ_AT_ONCE)).await?;
        let Some((names, sizes, values)) = packed else { return Ok(None) };
        let mut values = Bytes::from(values);
        let steps = names.split('\n').zip(sizes.as_chunks().0).map(|(name, size)| {
            let size = (u32::from_be_bytes(*size) as usize).min(values.len());
            (StepName::unchecked(name), values.split_to(size))
        });
        Ok(Some(steps.collect()))
    }

    pub async fn read_ends(&self, id: &JobId, wait: &JobId, first: u32) -> Result<Vec<Bytes>> {
        let ends: Vec<Vec<u8>> =
            self.run(&scripts::READ_ENDS, SHARD_ONLY, |command| command.arg((&**id, &**wait, first))).await?;
        Ok(ends.into_iter().map(Bytes::from).collect())
    }

    pub async fn signal(&self, queue: &Queue, signal: &Signal) -> Result<SignalOutcome> {
        let outcome: String =
            self.run(&scripts::SIGNAL, queue, |command| command.arg(signal_arguments(signal))).await?;
        Ok(signal_outcome(&outcome))
    }
}

/// As lua/lib/signals.lua takes them.
pub(super) fn signal_arguments(Signal { id, task, name, key, value }: &Signal) -> (&str, &str, &str, &str, &[u8]) {
    (id, task, name, key, value)
}

pub(super) fn signal_outcome(word: &str) -> SignalOutcome {
    match word {
        "stored" => SignalOutcome::Stored,
        "duplicate" => SignalOutcome::Duplicate,
        "ended" => SignalOutcome::Ended,
        "full" => SignalOutcome::Full,
        _ => SignalOutcome::Unknown,
    }
}

pub(super) fn field(owner: &str, name: &str) -> String {
    [owner, name].join("\n")
}

/// A value behind its version, or nothing for an absent one.
pub(super) fn stored(version: Version, value: Option<&[u8]>) -> Vec<u8> {
    value.map_or_else(Vec::new, |value| [&version.0.to_be_bytes(), value].concat())
}

pub(super) fn versioned(stored: Vec<u8>) -> Result<Versioned> {
    let mut value = Bytes::from(stored);
    let version = Version(value.try_get_i64().map_err(|_| damaged("a value of its plugin's state has no version"))?);
    Ok(Versioned { version, value })
}
