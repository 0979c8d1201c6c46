//! Turns an attempt's pending effects into what the store commits with its success.

use std::sync::Arc;

use bytes::Bytes;
use thallo_core::job::{FollowUpSummary, StepName};
use thallo_core::store::{Effects, FollowUps, Seniority, Settlement, Transition};

use super::effects::Pending;
use super::hot_keys::HotKeyLock;
use super::recording::Recording;
use super::{Call, Error, JobLease};

/// How many of its follow-ups' ids a job's record keeps.
const LISTED_FOLLOW_UPS: usize = 100;

impl Call {
    /// Set if the job reserves the keys of state that it reads.
    pub(super) fn seniority(&self) -> Option<Seniority> {
        self.effects.reserves_state.then(|| Seniority::of(&self.id, self.spec.enqueued_at))
    }

    /// Tells the store that the job is about to start.
    pub async fn record_start(&self) -> Result<(), Error> {
        self.ask_store(|store, member| {
            let (member, queue, id) = (member.clone(), self.spec.queue.clone(), self.id.clone());
            async move { store.record_start(&member, &queue, &id).await }
        })
        .await
    }

    /// Stores the recording of a failed attempt, in place of any earlier one. The job's outcome does not depend on that.
    pub async fn save_recording(self: &Arc<Self>, recording: Box<Recording>) {
        let Ok(encoded) = tokio::task::spawn_blocking(move || Bytes::from(recording.encode())).await else { return };
        let saved = self.ask_store(|store, member| {
            let (member, call, encoded) = (member.clone(), self.clone(), encoded.clone());
            async move { store.save_step(&member, &call.spec.queue, &call.id, &StepName::recording(), encoded).await }
        });
        if let Err(error) = saved.await {
            tracing::warn!(id = &*self.id, "a failed attempt's recording is not kept: {}", error.into_text());
        }
    }

    /// Drops the effects and the progress of a run, so that the job can run again under the same claim.
    pub fn start_over(&self) {
        drop(self.effects.take());
        *self.progress.lock() = None;
    }

    /// Adds the attempt's effects to its settlement if that is a success, or its children if that is a wait. It drops
    /// all else.
    ///
    /// Gives the job's lock on a hot key, if it has one. Keep that until the store has answered.
    pub fn attach_effects(&self, settlement: &mut Settlement) -> Option<HotKeyLock> {
        let Pending { plugin, reads, reread, writes, hot_key, jobs, then, waits, .. } = *self.effects.take()?;
        let parent = |lease: &JobLease| (&self.id, &self.spec.queue, lease.shard.address(&self.spec.queue));
        let parent = self.effects.lease.as_ref().map(parent);
        if let (Transition::Wait(_), Some((key, children)), Some(parent)) =
            (&settlement.transition, waits.children, parent.clone())
        {
            let mut effects = Effects::new(plugin);
            effects.follow_ups = FollowUps::of_call(parent, key, children, settlement.at);
            settlement.effects = Some(Arc::new(effects));
            return None;
        }
        // A job that has only used steps has nothing to commit.
        let is_empty =
            reads.is_empty() && writes.is_empty() && jobs.is_empty() && then.is_none() && waits.sent.is_empty();
        if is_empty || settlement.transition != Transition::Succeed {
            return None;
        }
        if let Some((_, history)) =
            settlement.record.as_mut().filter(|_| !jobs.is_empty() || then.is_some()).map(Arc::make_mut)
        {
            let first = jobs.iter().take(LISTED_FOLLOW_UPS).map(|job| job.id().clone()).collect();
            let then = then.as_ref().map(|job| job.id().clone());
            history.follow_ups = Some(Box::new(FollowUpSummary { count: jobs.len() as u64, first, then }));
        }
        let mut effects = Effects::new(plugin);
        effects.seniority = self.seniority();
        if let Some(parent) = parent {
            effects.follow_ups = FollowUps::new(parent, jobs, then, settlement.at);
            effects.follow_ups.signals = waits.sent;
        }
        let hot_key = hot_key.map(|guard| guard.until_settled(&writes));
        (effects.reads, effects.writes) = (reads.into_iter().chain(reread).collect(), writes.into_iter().collect());
        settlement.effects = Some(Arc::new(effects));
        hot_key
    }
}
