//! An attempt's effects, held back until it succeeds.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use parking_lot::Mutex;
use thallo_core::job::{Ends, FollowUpSummary, NewJob, PluginName, StateKey};
use thallo_core::store::{Effects, FollowUps, Settlement, Transition, Version};

use super::hot_keys::{HotKeyGuard, HotKeyLock};
use super::lease::JobLease;
use super::{Call, Error};

const MAX_BYTES: usize = 32 << 20;
/// What a key or a job counts for beside its own text, so that small ones are bounded too.
pub(super) const OVERHEAD: usize = 32;
const LISTED_FOLLOW_UPS: usize = 100;

#[derive(Default)]
pub struct PendingEffects {
    /// None for a job that no store holds: it finds nothing stored, and stores nothing.
    pub(super) lease: Option<JobLease>,
    pub(super) awaited: Option<Box<Ends>>,
    pub(super) reached_outside: AtomicBool,
    /// The job was delivered to an application that lacks its task.
    pub(super) task_is_unknown: AtomicBool,
    /// Most jobs have none, and pay for no more than this pointer.
    pending: Mutex<Option<Box<Pending>>>,
}

pub(super) struct Pending {
    plugin: PluginName,
    /// The first version seen of each key.
    pub reads: HashMap<StateKey, Version>,
    /// Another version of one of those keys. The store cannot find both, so the job runs again.
    pub reread: Option<(StateKey, Version)>,
    pub writes: HashMap<StateKey, Option<Bytes>>,
    pub turn: Option<HotKeyGuard>,
    pub jobs: Vec<NewJob>,
    pub then: Option<NewJob>,
    pub steps: usize,
    bytes: usize,
}

impl Pending {
    /// Counts `added` bytes toward the limit, in place of `freed`.
    pub fn spend(&mut self, added: usize, freed: usize) -> Result<(), Error> {
        let bytes = self.bytes + added - freed;
        if bytes > MAX_BYTES {
            return Err(Error::TooLarge("the job's state, follow-ups and steps are past the limit of 32 MiB".into()));
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl PendingEffects {
    pub fn new(lease: JobLease, awaited: Option<Box<Ends>>) -> Self {
        Self { lease: Some(lease), awaited, ..Self::default() }
    }

    pub(super) fn edit<T>(&self, plugin: &PluginName, edit: impl FnOnce(&mut Pending) -> T) -> T {
        edit(self.pending.lock().get_or_insert_with(|| {
            let (reads, reread, writes, turn, jobs, then) = Default::default();
            Box::new(Pending { plugin: plugin.clone(), reads, reread, writes, turn, jobs, then, steps: 0, bytes: 0 })
        }))
    }
}

impl Call {
    /// Drops what a run has left, so that another can take its place.
    pub fn start_over(&self) {
        (*self.effects.pending.lock(), *self.progress.lock()) = (None, None);
    }

    /// Adds the attempt's effects to its settlement if that is a success, and drops them if not.
    ///
    /// Gives the job's lock on a hot key, if it has one. Keep that until the store has answered.
    pub fn attach_effects(&self, settlement: &mut Settlement) -> Option<HotKeyLock> {
        let pending = self.effects.pending.lock().take().filter(|_| settlement.transition == Transition::Succeed)?;
        let Pending { plugin, reads, reread, writes, turn, jobs, then, .. } = *pending;
        if let Some((_, history)) = settlement.record.as_mut().filter(|_| !jobs.is_empty() || then.is_some()) {
            let first = jobs.iter().take(LISTED_FOLLOW_UPS).map(|job| job.id().clone()).collect();
            let then = then.as_ref().map(|job| job.id().clone());
            history.follow_ups = Some(Box::new(FollowUpSummary { count: jobs.len() as u64, first, then }));
        }
        let mut effects = Effects::new(plugin);
        if let Some(lease) = &self.effects.lease {
            let parent = (&self.id, &self.spec.queue, lease.shard.address(&self.spec.queue));
            effects.follow_ups = FollowUps::new(parent, jobs, then, settlement.at);
        }
        let hot_key = turn.map(|turn| turn.until_settled(&writes));
        (effects.reads, effects.writes) = (reads.into_iter().chain(reread).collect(), writes.into_iter().collect());
        settlement.effects = Some(Arc::new(effects));
        hot_key
    }
}
