//! Lets a job wait for a step that somebody else writes: a signal, or the end of its last child.
//!
//! The settlement that begins a wait looks for that step, and each write of a step wakes the job if it waits for that
//! one. Both hold the queue's lock, so whichever comes second sees the other.

use std::collections::btree_map::{BTreeMap, Entry};

use bytes::Bytes;

use super::mailbox::Mailbox;
use super::queue::QueueTransaction;
use super::{JobKey, JobRow, Substate, Transaction};
use crate::Result;
use crate::job::{JobId, NEVER, Queue, ReceivedSignal, StepName, workflow_steps};
use crate::store::request::{Settlement, Signal, SignalOutcome, StepWait, Transition};
use crate::time::Timestamp;

/// A request may bring one job a thousand signals, so it reads and writes each mailbox once.
pub(super) type Mailboxes = BTreeMap<JobKey, Mailbox>;

impl Transaction<'_> {
    pub fn signal(&mut self, queue: &Queue, signal: &Signal) -> Result<SignalOutcome> {
        self.listener_unless_importing()?;
        self.change_queue(queue, |queue| {
            let mut mailboxes = Mailboxes::default();
            let outcome = queue.receive_signal(signal, &mut mailboxes)?;
            queue.save_mailboxes(mailboxes);
            Ok(outcome)
        })
    }
}

impl QueueTransaction<'_, '_> {
    /// Loads what it takes to begin the waits among these settlements, whose jobs are preloaded.
    pub(super) fn preload_waits(&mut self, settlements: &[Settlement]) -> Result<()> {
        let mut keys = Vec::new();
        for settlement in settlements {
            if let Transition::Wait(wait) = &settlement.transition
                && let Some(job) = self.find(&settlement.id)?
            {
                let (record, awaited) = (wait.record.iter().map(|(name, _)| name), workflow_steps::awaited());
                keys.extend(record.chain([&wait.step, &awaited]).map(|name| (job.key, name.to_string())));
            }
        }
        self.steps.preload(self.tx.tables, keys)
    }

    /// Gives the time at which the job stops waiting, unless it is woken before.
    pub(super) fn begin_wait(
        &mut self,
        job: JobKey,
        StepWait { step, deadline, record }: &StepWait,
    ) -> Result<Timestamp> {
        if let Some((name, value)) = record {
            self.steps.set(job, name, value.clone());
        }
        self.steps.set(job, &workflow_steps::awaited(), step.to_string().into());
        let has_arrived = !self.steps.get(self.tx.tables, job, step)?.is_empty();
        Ok(if has_arrived { self.tx.now } else { deadline.map_or(NEVER, |it| it.clamp(self.tx.now, NEVER)) })
    }

    /// Loads these jobs, with their tenants and their steps of these names.
    pub(super) fn preload_addressees<'i>(
        &mut self,
        ids: impl Iterator<Item = &'i JobId> + Clone,
        steps: &[StepName],
    ) -> Result<()> {
        self.jobs.preload_ids(self.tx.tables, ids.clone())?;
        let mut jobs: Vec<_> = self.jobs.preloaded(self.key, ids).map(|job| (job.key, job.tenant().cloned())).collect();
        jobs.dedup();
        let keys = jobs.iter().flat_map(|(job, _)| steps.iter().map(|name| (*job, name.to_string())));
        self.steps.preload(self.tx.tables, keys)?;
        self.preload_tenants(jobs.into_iter().filter_map(|(_, tenant)| tenant))
    }

    /// Writes a step of a job, if the queue has that job. If the job waits for the step, it becomes ready.
    pub(super) fn deliver_step(&mut self, id: &JobId, name: &str, value: Bytes) -> Result<()> {
        let Some(job) = self.find(id)? else { return Ok(()) };
        let may_wake = job.position.substate == Substate::Waiting && !value.is_empty();
        self.steps.set(job.key, name, value);
        if may_wake && self.steps.get(self.tx.tables, job.key, &workflow_steps::awaited())? == name.as_bytes() {
            self.make_ready(job, None)?;
        }
        Ok(())
    }

    pub(super) fn deliver_local_ends(&mut self) -> Result<()> {
        let ends = std::mem::take(&mut self.tx.local_ends);
        if !ends.is_empty() {
            self.preload_addressees(ends.iter().map(|(id, ..)| id), &[workflow_steps::awaited()])?;
        }
        ends.into_iter().try_for_each(|(id, name, value)| self.deliver_step(&id, &name, value))
    }

    pub(super) fn receive_signal(&mut self, signal: &Signal, mailboxes: &mut Mailboxes) -> Result<SignalOutcome> {
        let Signal { id, task, name, key, value } = signal;
        let Some(job) = self.find(id)?.filter(|job| job.task == *task) else { return Ok(SignalOutcome::Unknown) };
        let mailbox = match mailboxes.entry(job.key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Mailbox::parse(&self.steps.get(self.tx.tables, job.key, &workflow_steps::mailbox())?))
            }
        };
        if mailbox.has(key) {
            return Ok(SignalOutcome::Duplicate);
        } else if job.position.state().has_ended() {
            return Ok(SignalOutcome::Ended);
        } else if !mailbox.has_room_for(value.len()) {
            return Ok(SignalOutcome::Full);
        } else if mailbox.lines.is_empty() {
            // This gives the mailbox the same place among the job's steps as on Redis.
            self.steps.set(job.key, &workflow_steps::mailbox(), Bytes::new());
        }
        let index = mailbox.add(key, value.len(), name);
        let received = ReceivedSignal { at: self.tx.now, value: value.clone() };
        self.deliver_step(id, &workflow_steps::signal(name, index), received.encode())?;
        Ok(SignalOutcome::Stored)
    }

    pub(super) fn save_mailboxes(&mut self, mailboxes: Mailboxes) {
        for (job, mailbox) in mailboxes.into_iter().filter(|(_, mailbox)| mailbox.has_changed) {
            self.steps.set(job, &workflow_steps::mailbox(), mailbox.lines.into());
        }
    }

    /// Counts an operator's retry of a job that has ever waited, so that it looks at its children again.
    pub(super) fn count_operator_retry(&mut self, job: &JobRow) -> Result<()> {
        if !self.steps.get(self.tx.tables, job.key, &workflow_steps::awaited())?.is_empty() {
            let name = workflow_steps::operator_retries();
            let count: u32 = serde_json::from_slice(&self.steps.get(self.tx.tables, job.key, &name)?).unwrap_or(0);
            self.steps.set(job.key, &name, (count + 1).to_string().into());
        }
        Ok(())
    }
}
