//! `thallo:plugin/signals`: values that others send to a job.

use std::time::Duration;

use thallo_core::job::{JobId, Queue, SignalName, Task, signal_value};
use thallo_core::store::Signal;
use thallo_core::time::{LONGEST, Timestamp};

use super::bindings::thallo::plugin::clock;
use super::bindings::thallo::plugin::signals::{Host, Reception};
use super::effects::OVERHEAD;
use super::signal_wait::{SignalWait, WaitOutcome};
use super::workflow::damaged;
use super::{Call, Capabilities, Error};

/// How many signals an attempt may send.
const MAX_SENT: usize = 1000;

impl Host for Capabilities {
    async fn receive(&mut self, name: String, timeout_ms: Option<u64>) -> Result<Reception, Error> {
        let name: SignalName = name.parse()?;
        if !self.may_begin_wait("wait for a signal")? {
            return Ok(Reception::MustWait);
        }
        let so_far = self.edit_pending(|pending| {
            pending.steps.check_room()?;
            Ok(pending.waits.received.get(&name).copied().unwrap_or_default())
        })?;
        let timeout = timeout_ms.map(|ms| Duration::from_millis(ms).min(LONGEST));
        let reception = self.next_signal(SignalWait::new(&name, so_far), timeout).await?;
        let size = if let Reception::Value(value) = &reception { Some(value.len()) } else { None };
        self.count_step(size.unwrap_or(0))?;
        self.edit_pending(|pending| {
            let received = pending.waits.received.entry(name).or_default();
            (received.waits, received.signals) = (so_far.waits + 1, so_far.signals + usize::from(size.is_some()));
            Ok(reception)
        })
    }

    async fn send(&mut self, id: String, name: String, value: Vec<u8>) -> Result<(), Error> {
        self.refuse_in_batch("send a signal")?;
        let (call, id, name): (_, JobId, SignalName) = (self.running()?, id.parse()?, name.parse()?);
        let value = signal_value(call.bounded("the signal", value)?, call.max_result)?;
        self.edit_pending(|pending| {
            pending.steps.refuse_inside("send a signal")?;
            let too_many = || Error::TooLarge(format!("the job is past the limit of {MAX_SENT} signals to send"));
            if pending.waits.sent_names.len() == MAX_SENT { Err(too_many()) } else { Ok(()) }
        })?;
        let addressee = self.find_addressee(&call, &id).await?;
        match &addressee {
            Some((_, task)) if task.plugin() == &*self.grants.plugin => {}
            Some((_, task)) => self.grants.require_enqueue(task, "a signal to a job")?,
            None => self.log.warn(format!("the signal {name:?} is dropped, because there is no job {id}")),
        }
        self.edit_pending(|pending| {
            pending.spend(id.len() + name.len() + value.len() + OVERHEAD, 0)?;
            pending.waits.sent_names.push(name.clone());
            pending.waits.sent.extend(addressee.map(|(queue, task)| (queue, Signal::new(id, task, name, None, value))));
            Ok(())
        })
    }
}

impl Capabilities {
    async fn next_signal(&mut self, wait: SignalWait, timeout: Option<Duration>) -> Result<Reception, Error> {
        let (record, now) = (self.read_step(&wait.record).await?, Timestamp(clock::Host::now_ms(self).cast_signed()));
        let outcome_with =
            |signal| wait.outcome(record.as_deref(), signal, timeout, now).ok_or_else(|| damaged("a signal"));
        let mut outcome = outcome_with(self.read_step(&wait.signal).await?)?;
        if let WaitOutcome::TimesOut(_) = outcome {
            self.running()?.effects.edit(&self.grants.plugin, |pending| pending.saved.forget(wait.signal.clone()));
            outcome = outcome_with(self.read_step(&wait.signal).await?)?;
        }
        match outcome {
            WaitOutcome::Received(value) => Ok(Reception::Value(value.into())),
            WaitOutcome::TimedOut => Ok(Reception::TimedOut),
            WaitOutcome::TimesOut(saved) => self.write_step(wait.record, saved).await.map(|()| Reception::TimedOut),
            WaitOutcome::MustWait(wait) => self.begin_wait(wait).map(|()| Reception::MustWait),
        }
    }

    /// The queue and the task of the job `id`, which may be a follow-up of this attempt.
    async fn find_addressee(&mut self, call: &Call, id: &JobId) -> Result<Option<(Queue, Task)>, Error> {
        let follow_up = self.edit_pending(|pending| {
            let found = pending.jobs.iter().chain(&pending.then).find(|job| job.id() == id);
            Ok(found.map(|job| (job.spec().queue.clone(), job.spec().task.clone())))
        })?;
        let Some(lease) = call.effects.lease.as_ref().filter(|_| follow_up.is_none()) else { return Ok(follow_up) };
        let find = call.ask_store(|_, _| {
            let (shards, id) = (lease.shard.shards.clone(), id.clone());
            async move { Ok(shards.find(&id).await?.map(|(_, stored)| (stored.job.spec.queue, stored.job.spec.task))) }
        });
        find.await
    }
}
