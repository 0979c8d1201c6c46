//! A job's group and unique key, as a store needs them to find the jobs that share them.

use crate::job::{Group, GroupTags, Spec, Task, UniqueKey};
use crate::time::Timestamp;

/// A job's group, with the tags that choose its list in that group.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupClaim {
    pub name: Group,
    pub tags: GroupTags,
}

impl GroupClaim {
    pub fn of(Spec { task, options, .. }: &Spec) -> Option<Self> {
        let name = options.group.clone()?;
        Some(Self { name, tags: options.sender.clone().unwrap_or_else(|| GroupTags::of_producer(task)) })
    }
}

/// A job's unique key.
///
/// A key has one slot that producers share, and one for each plugin. A follow-up takes the slot of its task's plugin,
/// so it neither keeps out nor gives way to the jobs of other plugins.
#[derive(Clone, Debug, PartialEq)]
pub struct UniqueClaim {
    pub key: UniqueKey,
    pub task: Task,
    pub is_follow_up: bool,
    /// Until then the key stays taken, even if the job has ended.
    pub until: Timestamp,
}

impl UniqueClaim {
    pub fn of(spec: &Spec) -> Option<Self> {
        let (key, is_follow_up) = (spec.options.unique.clone()?, spec.options.sender.is_some());
        Some(Self { key, task: spec.task.clone(), is_follow_up, until: spec.unique_until() })
    }

    pub(crate) fn shared_slot(&self) -> UniqueSlot {
        UniqueSlot(format!("\n{}", self.key))
    }

    pub(crate) fn plugin_slot(&self) -> UniqueSlot {
        UniqueSlot(format!("{}\n{}", self.task.plugin(), self.key))
    }

    /// The slot that the job takes.
    pub(crate) fn own_slot(&self) -> UniqueSlot {
        if self.is_follow_up { self.plugin_slot() } else { self.shared_slot() }
    }
}

/// A plugin's name or nothing, a line break, and a unique key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UniqueSlot(pub(crate) String);
