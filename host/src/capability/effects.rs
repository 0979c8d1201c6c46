//! An attempt's effects, held back until it succeeds.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use parking_lot::Mutex;
use thallo_core::job::{Ends, NewJob, PluginName, StateKey};
use thallo_core::store::{StepWait, Store, Version};

use super::Error;
use super::hot_keys::HotKeyGuard;
use super::lease::JobLease;
use super::saved_steps::SavedSteps;
use super::step_rules::StepRules;
use super::wait_rules::Waits;

const MAX_BYTES: usize = 32 << 20;
const RESERVE_AFTER_CONFLICTS: u8 = 2;
/// What a key or a job counts for beside its own text, so that small ones are bounded too.
pub(super) const OVERHEAD: usize = 32;

#[derive(Default)]
pub struct PendingEffects {
    /// None for a job that no store holds, as under `thallo exec`. Such a job finds nothing stored, and stores nothing.
    pub(super) lease: Option<JobLease>,
    /// In a replay with no recording, where the job finds its state and its steps.
    pub(super) read_only_store: Option<Arc<Store>>,
    /// For a `then` job, how the jobs that it waited for ended.
    pub(super) awaited: Option<Box<Ends>>,
    /// The job has conflicted so often that it reserves the keys of state that it reads.
    pub(super) reserves_state: bool,
    /// The guest has sent something to a server, which a second run could not take back.
    pub(super) reached_outside: AtomicBool,
    /// The job was delivered to an application that lacks its task.
    pub(super) task_is_unknown: AtomicBool,
    /// The guest was told that one of its SQL transactions failed, and the cause was the node's suspension.
    pub(super) lost_transaction: AtomicBool,
    /// Boxed, since most jobs have no effects and should not pay for the room.
    pending: Mutex<Option<Box<Pending>>>,
}

pub(super) struct Pending {
    pub plugin: PluginName,
    /// The first version seen of each key.
    pub reads: HashMap<StateKey, Version>,
    /// Set if a later read of one of those keys found another version. The store cannot have both versions, so it
    /// reports a conflict and the job runs again.
    pub reread: Option<(StateKey, Version)>,
    pub writes: HashMap<StateKey, Option<Bytes>>,
    pub hot_key: Option<HotKeyGuard>,
    pub jobs: Vec<NewJob>,
    pub then: Option<NewJob>,
    pub steps: StepRules,
    pub saved: SavedSteps,
    pub waits: Waits,
    /// How much counts toward the limit so far.
    pub bytes: usize,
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
    /// `conflicts` is how many of the job's runs have been refused because state had changed.
    pub fn new(lease: JobLease, awaited: Option<Box<Ends>>, conflicts: u8) -> Self {
        Self { lease: Some(lease), awaited, reserves_state: conflicts >= RESERVE_AFTER_CONFLICTS, ..Self::default() }
    }

    /// For a replay, which may read `store` and changes nothing.
    pub fn read_only(store: Option<Arc<Store>>, awaited: Option<Box<Ends>>) -> Self {
        Self { read_only_store: store, awaited, ..Self::default() }
    }

    /// How many bytes the attempt has in memory so far.
    pub(super) fn bytes(&self) -> usize {
        self.pending.lock().as_ref().map_or(0, |pending| pending.bytes + pending.saved.bytes())
    }

    /// Set once the handler has reached a wait that is not over. The attempt ends as that wait, whatever it does next.
    pub fn wait(&self) -> Option<Arc<StepWait>> {
        self.pending.lock().as_ref()?.waits.begun.clone()
    }

    /// Takes all that the attempt has done so far.
    pub(super) fn take(&self) -> Option<Box<Pending>> {
        self.pending.lock().take()
    }

    pub(super) fn edit<T>(&self, plugin: &PluginName, edit: impl FnOnce(&mut Pending) -> T) -> T {
        edit(self.pending.lock().get_or_insert_with(|| {
            let (reads, reread, writes, hot_key, jobs, then) = Default::default();
            Box::new(Pending {
                plugin: plugin.clone(),
                reads,
                reread,
                writes,
                hot_key,
                jobs,
                then,
                steps: StepRules::default(),
                saved: SavedSteps::default(),
                waits: Waits::default(),
                bytes: 0,
            })
        }))
    }
}
