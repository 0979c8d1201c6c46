//! A guest's waits for signals, by the node's own rule, and the checks of what they give.

use std::collections::HashMap;
use std::sync::Arc;

use thallo_core::Result;
use thallo_core::cluster::MemberId;
use thallo_core::job::{Job, JobId, SignalName, State, StepName, workflow_steps};
use thallo_core::store::machine::Transaction;
use thallo_core::store::{Signal, SignalOutcome, StepWait};
use thallo_core::time::Timestamp;

use super::clock::duration;
use super::promise::{Verdict, require};
use super::scenario::{Flaw, Script};
use crate::capability::signal_wait::{SignalProgress, SignalWait, WaitOutcome};

fn name() -> SignalName {
    "go".parse().unwrap()
}

/// What one run has got from each of its waits, and the wait at which it has stopped.
#[derive(Default)]
pub struct Waits {
    /// A signal's value is the number of those that were sent before it. None is a timeout.
    got: Vec<Option<usize>>,
    pub stopped_at: Option<Arc<StepWait>>,
}

/// Goes through a job's waits, as its guest does when it starts. It fails if a timeout cannot be saved.
pub fn run_waits(
    tx: &mut Transaction,
    now: Timestamp,
    (member, job): (&MemberId, &Job),
    script: &Script,
    flaw: Option<Flaw>,
) -> Result<Waits> {
    let (mut progress, mut waits) = (SignalProgress::default(), Waits::default());
    while progress.signals < script.signals.len() {
        let (wait, timeout) = (SignalWait::new(&name(), progress), script.timeouts.get(progress.waits));
        let (record, signal) = (tx.read_step(&job.id, &wait.record)?, tx.read_step(&job.id, &wait.signal)?);
        let got = match wait.outcome(record.as_deref(), signal, timeout.copied().map(duration), now).unwrap() {
            WaitOutcome::Received(value) => Some(serde_json::from_slice(&value).unwrap()),
            WaitOutcome::TimedOut => None,
            WaitOutcome::TimesOut(_) if flaw == Some(Flaw::TimeoutsAreNotSaved) => None,
            WaitOutcome::TimesOut(saved) => {
                tx.save_step(member, &job.spec.queue, &job.id, &wait.record, saved).map(|()| None)?
            }
            WaitOutcome::MustWait(wait) => return Ok(Waits { stopped_at: Some(wait.into()), ..waits }),
        };
        (progress.waits, progress.signals) = (progress.waits + 1, progress.signals + usize::from(got.is_some()));
        waits.got.push(got);
    }
    Ok(waits)
}

/// Keeps its own account of each job's signals.
#[derive(Default)]
pub struct SignalLedger(HashMap<JobId, Account>);

#[derive(Default)]
struct Account {
    /// How many signals the store has accepted.
    accepted: usize,
    /// What the run that has come furthest has got.
    got: Vec<Option<usize>>,
    /// The step that the job's latest settlement waits for.
    awaited: Option<StepName>,
}

impl SignalLedger {
    /// Sends the job's next signal twice, as a sender does that has lost the reply.
    pub fn send(&mut self, tx: &mut Transaction, job: &Job) -> Result<Verdict> {
        let account = self.0.entry(job.id.clone()).or_default();
        let value = account.accepted.to_string();
        let signal = Signal::new(job.id.clone(), job.task().clone(), name(), Some(&value), value.clone().into());
        let outcomes = [tx.signal(&job.spec.queue, &signal)?, tx.signal(&job.spec.queue, &signal)?];
        account.accepted += 1;
        let check = || {
            require!(
                NoSignalLost,
                outcomes == [SignalOutcome::Stored, SignalOutcome::Duplicate],
                "{} got {outcomes:?}",
                job.id
            );
            Ok(())
        };
        Ok(check())
    }

    pub fn ran(&mut self, id: &JobId, Waits { got, .. }: &Waits) -> Verdict {
        let account = self.0.entry(id.clone()).or_default();
        let is_in_order = got.iter().flatten().copied().eq(0..got.iter().flatten().count());
        require!(NoSignalLost, is_in_order, "{id} has got {got:?}");
        require!(
            NoSignalLost,
            got.starts_with(&account.got),
            "{id} has got {got:?}, and before that {:?}",
            account.got
        );
        account.got.clone_from(got);
        Ok(())
    }

    pub fn began_wait(&mut self, id: &JobId, wait: &StepWait) {
        self.0.entry(id.clone()).or_default().awaited = Some(wait.step.clone());
    }

    /// A job must not go on waiting for a signal that the store has accepted.
    pub fn check_awake(&self, job: &Job, now: Timestamp) -> Verdict {
        let Some(account) = self.0.get(&job.id).filter(|_| job.state == State::Waiting && job.at > Some(now)) else {
            return Ok(());
        };
        let has_come =
            (0..account.accepted).any(|index| Some(workflow_steps::signal(&name(), index)) == account.awaited);
        require!(NoSignalLost, !has_come, "{} sleeps through {:?}", job.id, account.awaited);
        Ok(())
    }
}
