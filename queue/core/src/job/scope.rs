//! The scope of an exclusive job.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Invalid;
use crate::hint::excerpt;

/// Where no other job may run while an exclusive job runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase", try_from = "String", into = "&'static str")]
pub enum Scope {
    /// Every partition on every node.
    Cluster,
    /// The job's partition on every node.
    Partition,
}

impl FromStr for Scope {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.to_ascii_lowercase().as_str() {
            "cluster" => Ok(Self::Cluster),
            "partition" => Ok(Self::Partition),
            _ => Err(Invalid(format!("exclusive is \"cluster\" or \"partition\", not {:?}", excerpt(text)))),
        }
    }
}

impl TryFrom<String> for Scope {
    type Error = Invalid;
    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl From<Scope> for &'static str {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::Cluster => "cluster",
            Scope::Partition => "partition",
        }
    }
}
