//! The `[task."NAME"]` table.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};

use serde::Deserialize;
use thallo_core::job::Task;
use thallo_core::time::Period;

use super::partition::Backoff;

pub const MAX_BATCH_SIZE: usize = 10_000;
/// A batch's jobs are held by one node while it waits, and count as running.
pub const MAX_BATCH_WAIT: Period = Period(std::time::Duration::from_secs(60));

/// What is left out comes from the partition.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TaskConfig {
    pub timeout: Option<Period>,
    pub max_attempts: Option<NonZeroU32>,
    pub backoff: Option<TaskBackoff>,
    /// It has an effect only on a batch handler.
    pub batch: Option<BatchConfig>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskBackoff {
    initial: Option<Period>,
    max: Option<Period>,
}

impl TaskBackoff {
    pub fn or(self, defaults: Backoff) -> Backoff {
        Backoff { initial: self.initial.unwrap_or(defaults.initial), max: self.max.unwrap_or(defaults.max) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BatchConfig {
    /// The most jobs in one call.
    pub size: NonZeroUsize,
    /// How long the first job of a batch waits for others.
    pub wait: Period,
}

impl Default for BatchConfig {
    fn default() -> Self {
        Self { size: const { NonZeroUsize::new(100).unwrap() }, wait: Period::default() }
    }
}

/// The settings of tasks, by their names as the file has them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct TaskConfigs(pub BTreeMap<Task, TaskConfig>);

impl TaskConfigs {
    /// `task` is in full. As in a job, a table that is named after a plugin stands for its task `main`.
    pub fn get(&self, task: &Task) -> Option<&TaskConfig> {
        if self.0.is_empty() {
            return None;
        }
        self.0.get(task).or_else(|| self.0.get(task.plugin()).filter(|_| task.handler() == "main"))
    }
}
