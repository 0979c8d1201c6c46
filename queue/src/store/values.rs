//! What handlers keep in a store: their plugins' state, and their jobs' steps.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Result;
use crate::cluster::MemberId;
use crate::job::{JobId, PluginName, Queue, StateKey, StepName};

#[async_trait::async_trait]
pub trait Values {
    async fn read_state(&self, plugin: &PluginName, key: &StateKey) -> Result<Option<Versioned>>;

    /// An operator's write. `None` deletes. Says whether the key was there.
    async fn write_state(&self, plugin: &PluginName, key: &StateKey, value: Option<Bytes>) -> Result<bool>;

    /// Some of the keys that start with `prefix` and come after `after`, in the order of their bytes.
    async fn list_state(
        &self,
        plugin: &PluginName,
        prefix: &str,
        after: Option<&StateKey>,
    ) -> Result<Vec<(StateKey, Bytes)>>;

    async fn read_step(&self, id: &JobId, name: &StepName) -> Result<Option<Bytes>>;

    /// Keeps a step for as long as its job. Fails with `Revoked` unless `member` holds the job
    /// under a lease that stands.
    async fn save_step(
        &self,
        member: &MemberId,
        queue: &Queue,
        id: &JobId,
        name: &StepName,
        value: Bytes,
    ) -> Result<()>;

    /// In the order in which they were first saved.
    async fn step_names(&self, id: &JobId) -> Result<Vec<StepName>>;
}

/// Tells one write of a key from every other. The default is that of an absent key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version(pub(super) i64);

impl Version {
    /// Random, since a counter could repeat after a failover that lost writes.
    pub(super) fn generate() -> Self {
        Self(fastrand::i64(1..))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Versioned {
    pub version: Version,
    pub value: Bytes,
}
