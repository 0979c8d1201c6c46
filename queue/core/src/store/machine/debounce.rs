//! Debouncing: an enqueue replaces the payload of the job that has its key, and puts that job off.
//!
//! If that job cannot take the update, for one because it has been claimed, the new job is stored as its *successor*.
//! The successor takes later updates, and gets the key when the job before it ends. So no update is lost.

use super::queue::{Original, QueueTransaction};
use super::{JobRow, Position, Substate};
use crate::Result;
use crate::job::{JobId, NEVER, Options, Spec};
use crate::store::codec::{decode_spec, encode_spec};
use crate::store::request::{FlowControl, MAX_REQUEST_BYTES, UniqueClaim, UniqueSlot};
use crate::time::Timestamp;

/// What becomes of a debounced job whose key is taken.
pub(super) enum Debounced {
    /// It is not stored. Mostly this other job has taken its payload.
    Duplicate(Original),
    /// It is to be stored, and waits for the key in this slot.
    Successor(UniqueSlot),
}

impl QueueTransaction<'_, '_> {
    /// Loads the jobs that hold or wait for these keys, which must be loaded.
    pub(super) fn preload_key_holders(&mut self, claims: impl Iterator<Item = UniqueClaim>) -> Result<()> {
        let mut ids = Vec::new();
        for claim in claims {
            ids.extend(self.live_key_holder(&claim)?.into_iter().flat_map(|(_, row)| [Some(row.id), row.successor]));
        }
        self.jobs.preload_ids(self.tx.tables, ids.iter().flatten())
    }

    /// Gives None if no job that has yet to end holds the key.
    pub(super) fn debounce(&mut self, id: &JobId, spec: &Spec, claim: &UniqueClaim) -> Result<Option<Debounced>> {
        let Some((slot, key)) = self.live_key_holder(claim)? else { return Ok(None) };
        let (flow, now) = (FlowControl::of(spec), self.tx.now);
        let takes_update = |job: &JobRow| {
            job.flow.debounce.is_some()
                && (&job.task, &job.flow.tenant) == (&spec.task, &flow.tenant)
                && job.flow.expires().is_none_or(|expires| expires > now)
        };
        let successor = key.successor.as_ref().map(|id| self.find(id)).transpose()?.flatten();
        let job = match (self.find(&key.id)?.filter(takes_update), successor) {
            (Some(job), _) | (None, Some(job)) => job,
            (None, None) => {
                self.set_successor(&slot, Some(id.clone()))?;
                return Ok(Some(Debounced::Successor(slot)));
            }
        };
        let original = Original { id: job.id.clone(), task: job.task.clone() };
        if let Some(debounce) = flow.debounce.filter(|_| takes_update(&job)) {
            self.debounces.updates.insert(job.key, spec.clone());
            self.put_off(job, debounce.due)?;
        }
        Ok(Some(Debounced::Duplicate(original)))
    }

    /// A job that has joined its group keeps its place there. So does a ready one that may be put off no longer.
    fn put_off(&mut self, mut job: JobRow, wanted: Timestamp) -> Result<()> {
        let due = job.flow.debounce.map_or(wanted, |debounce| wanted.min(debounce.latest));
        job.flow.change(|flow| flow.debounce.iter_mut().for_each(|debounce| debounce.due = due));
        let is_scheduled = job.position.substate == Substate::Scheduled;
        if job.in_group || job.position.at == Some(NEVER) || !is_scheduled && due <= self.tx.now {
            self.jobs.update(job, None);
            return Ok(());
        }
        let position = Position::timed(Substate::Scheduled, due, self.next_order());
        self.move_to(job, position, None)
    }

    /// Writes the payloads and headers that jobs have taken. Call it before any of them can be claimed.
    pub(super) fn save_updates(&mut self) -> Result<()> {
        let mut updates: Vec<_> = std::mem::take(&mut self.debounces.updates).into_iter().collect();
        updates.sort_unstable_by_key(|(key, _)| *key);
        self.jobs.preload_keys(self.tx.tables, updates.iter().map(|(key, _)| *key))?;
        let jobs = updates.iter().map(|(key, _)| self.jobs.get(self.tx.tables, *key)).collect::<Result<Vec<_>>>()?;
        let mut updates = jobs.iter().zip(updates);
        while updates.len() > 0 {
            let records = self.load_records(&jobs[jobs.len() - updates.len()..], MAX_REQUEST_BYTES)?;
            for (record, (job, (_, update))) in records.into_iter().zip(&mut updates) {
                // A record that cannot be read has nothing to keep.
                let spec = decode_spec(&record.spec).unwrap_or_else(|_| update.clone());
                let options = Options { headers: update.options.headers, due: update.options.due, ..spec.options };
                let spec = Spec { payload: update.payload, options, ..spec };
                self.jobs.replace_spec(job.clone(), encode_spec(&spec).into());
            }
        }
        Ok(())
    }

    /// Schedules the successors whose keys have just become theirs.
    pub(super) fn schedule_successors(&mut self) -> Result<()> {
        let promoted = std::mem::take(&mut self.debounces.promoted);
        self.jobs.preload_ids(self.tx.tables, promoted.iter())?;
        for id in promoted {
            if let Some(job) = self.find(&id)?.filter(|job| job.position.at == Some(NEVER))
                && let Some(debounce) = job.flow.debounce
            {
                let position = Position::timed(Substate::Scheduled, debounce.due, self.next_order());
                self.move_to(job, position, None)?;
            }
        }
        Ok(())
    }
}
