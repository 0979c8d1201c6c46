//! Work that only one node of a cluster does at a time.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::job::{PartitionName, ScheduleName};

/// The leader holds each duty that its configuration has. Any other goes to one of the nodes that have it.
///
/// It is stored as `partition NAME` or `schedule NAME`, since the keys of a JSON object must be strings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Duty {
    /// Running and feeding a partition with `run_on = "leader"`.
    Partition(PartitionName),
    /// Making the jobs of a schedule's ticks.
    Schedule(ScheduleName),
}

impl fmt::Display for Duty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Partition(name) => write!(f, "partition {name}"),
            Self::Schedule(name) => write!(f, "schedule {name}"),
        }
    }
}

impl From<Duty> for String {
    fn from(duty: Duty) -> Self {
        duty.to_string()
    }
}

impl TryFrom<String> for Duty {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let duty = match text.split_once(' ') {
            Some(("partition", name)) => name.parse().map(Self::Partition),
            Some(("schedule", name)) => name.parse().map(Self::Schedule),
            _ => return Err(format!("the duty {text:?} names no partition and no schedule")),
        };
        duty.map_err(|invalid| invalid.to_string())
    }
}
