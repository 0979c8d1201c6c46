//! What an operator does to jobs: cancel and retry.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::{Index, Queue, line_key};
use crate::testing::JobState;

impl Queue {
    /// Gives false if the job has ended already.
    pub fn cancel(&mut self, index: Index, now: SystemTime) -> bool {
        self.promote_due(now);
        let is_unfinished = !self.entries[index].record.state.has_ended();
        if is_unfinished {
            self.end(index, JobState::Cancelled, now);
        }
        is_unfinished
    }

    /// The jobs that this one has made, and those that they have made, and so on.
    pub fn descendants(&self, index: Index) -> Vec<Index> {
        let mut family = BTreeSet::from([&self.entries[index].record.id]);
        let mut descendants = Vec::new();
        // A job is always stored after its parent, so one pass finds every generation.
        for (index, entry) in self.entries.iter().enumerate().skip(index + 1) {
            if entry.record.parent.as_ref().is_some_and(|parent| family.contains(parent)) {
                family.insert(&entry.record.id);
                descendants.push(index);
            }
        }
        descendants
    }

    /// Makes a dead, cancelled or retrying job ready. The error says why it cannot.
    pub fn retry(&mut self, index: Index, now: SystemTime) -> Result<(), String> {
        self.promote_due(now);
        match self.entries[index].record.state {
            JobState::Retrying => self.stop_timer(index),
            JobState::Dead | JobState::Cancelled => self.revive(index)?,
            state => return Err(format!("it is {state:?}")),
        }
        if let Some(at) = self.entries[index].expires.take() {
            self.expiries.remove(&(at, index));
        }
        self.make_ready(index);
        Ok(())
    }

    fn revive(&mut self, index: Index) -> Result<(), String> {
        if let Some(key) = self.entries[index].unique_key.clone() {
            let holder = self.unique_holders.get(&key).map(|holder| &self.entries[*holder].record);
            if let Some(holder) = holder.filter(|holder| !holder.state.has_ended()) {
                return Err(format!("the job {} holds its unique key", holder.id));
            }
            self.unique_holders.insert(key, index);
        }
        let entry = &mut self.entries[index];
        // A job that ended while it was ready is still in line, and must not be there twice.
        self.ready.take(&line_key(entry), 1, |other| *other == index);
        (entry.record.state, entry.record.attempt, entry.job.job.attempt) = (JobState::Ready, 0, 1);
        (entry.is_in_group, entry.successor, entry.was_retried) = (false, None, true);
        Ok(())
    }
}
