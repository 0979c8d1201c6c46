//! State and steps.

use bytes::{Buf, Bytes};

use super::shard::SHARD_ONLY;
use super::wire::damaged;
use super::{Redis, scripts};
use crate::Result;
use crate::cluster::MemberId;
use crate::job::{JobId, PluginName, Queue, StateKey, StepName};
use crate::store::{Seniority, Version, Versioned};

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
        for name in names.unwrap_or_default().split('\n').skip(1).filter(|name| *name != &*StepName::recording()) {
            let name = name.parse()?;
            steps.extend(self.read_step(id, &name).await?.map(|value| (name, value)));
        }
        Ok(steps)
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
