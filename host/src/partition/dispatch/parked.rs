//! Decides whether a claim has to name the node's tasks.
//!
//! A claim takes the parked jobs of the tasks that it names, and costs the store something for each. So it names them
//! only if a job has been parked, or the tasks have changed, since the last claim that took all such jobs.

use std::sync::Arc;

use thallo_core::store::{Claim, ExchangeReply, TaskSet};

#[derive(Default)]
pub(super) struct ParkedJobs {
    /// The queue's `parked_version` in the last reply. None before the first.
    version: Option<i64>,
    /// At this version, no parked job had one of these tasks.
    checked: Option<(i64, Arc<TaskSet>)>,
}

impl ParkedJobs {
    /// Whether the queue may have parked jobs of `tasks`.
    pub fn may_include(&self, tasks: &Arc<TaskSet>) -> bool {
        let is_checked = |(at, known): &(i64, Arc<TaskSet>)| Some(*at) == self.version && Arc::ptr_eq(known, tasks);
        self.version != Some(0) && !self.checked.as_ref().is_some_and(is_checked)
    }

    /// `tasks` are the node's tasks now.
    pub fn exchanged(&mut self, claim: &Claim, reply: &ExchangeReply, tasks: &Arc<TaskSet>) {
        self.version = Some(reply.parked_version);
        if reply.took_all_parked && matches!(claim, Claim::UpTo { tasks: named, .. } if Arc::ptr_eq(named, tasks)) {
            self.checked = Some((reply.parked_version, tasks.clone()));
        }
    }
}
