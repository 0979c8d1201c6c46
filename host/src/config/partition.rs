//! The `[partition.NAME]` table.

use std::num::{NonZeroU32, NonZeroUsize};

use serde::Deserialize;
use thallo_core::config::StoreConfig;
use thallo_core::job::{PartitionName, Queue, Rate};
use thallo_core::source::SourceConfig;
use thallo_core::store::{Retention, TenantLimits};
use thallo_core::time::{LONGEST, Period};

use super::units::seconds;

pub const MAX_CONCURRENCY: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PartitionConfig {
    pub queues: Option<Vec<Queue>>,
    pub concurrency: NonZeroUsize,
    pub run_on: RunOn,
    pub timeout: Period,
    pub max_attempts: NonZeroU32,
    pub backoff: Backoff,
    pub keep_finished: KeepFinished,
    pub keep_dead: Option<KeepDead>,
    pub on_dead: OnDead,
    pub exclusive_wait: Period,
    pub rate: Option<Rate>,
    pub per_tenant: TenantLimits,
    /// Whether a reload has removed the partition from the configuration. It then serves no queue.
    #[serde(skip)]
    pub retired: bool,
    pub store: Option<StoreConfig>,
    pub source: Option<SourceConfig>,
}

impl Default for PartitionConfig {
    fn default() -> Self {
        Self {
            queues: None,
            concurrency: const { NonZeroUsize::new(64).unwrap() },
            run_on: RunOn::All,
            timeout: seconds(300),
            max_attempts: const { NonZeroU32::new(25).unwrap() },
            backoff: Backoff::default(),
            keep_finished: KeepFinished::default(),
            keep_dead: None,
            on_dead: OnDead::Continue,
            exclusive_wait: seconds(300),
            rate: None,
            per_tenant: TenantLimits::default(),
            retired: false,
            store: None,
            source: None,
        }
    }
}

impl PartitionConfig {
    /// The partition's configured queues. By default it has one queue, named as the partition is.
    pub fn queues_or(&self, name: &PartitionName) -> Vec<Queue> {
        self.queues.clone().unwrap_or_else(|| vec![name.into()])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunOn {
    All,
    Leader,
}

/// What a job's death does to its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnDead {
    Continue,
    Halt,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Backoff {
    pub initial: Period,
    pub max: Period,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { initial: seconds(1), max: seconds(3600) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KeepFinished {
    count: u64,
    age: Period,
}

impl Default for KeepFinished {
    fn default() -> Self {
        Self { count: 100_000, age: seconds(86_400) }
    }
}

impl From<KeepFinished> for Retention {
    fn from(keep: KeepFinished) -> Self {
        Self { count: keep.count, age: keep.age.0 }
    }
}

/// A limit that is left out does not apply.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeepDead {
    count: Option<u64>,
    age: Option<Period>,
}

impl From<KeepDead> for Retention {
    fn from(KeepDead { count, age }: KeepDead) -> Self {
        Self { count: count.unwrap_or(u32::MAX.into()), age: age.map_or(LONGEST, |age| age.0) }
    }
}
