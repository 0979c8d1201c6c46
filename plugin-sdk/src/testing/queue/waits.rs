//! Jobs that wait for a signal or for their children, and what wakes them.

use std::time::SystemTime;

use super::{Entry, Index, Queue};
use crate::sys::Wait;
use crate::sys::children::{EndState, Ended};
use crate::testing::{JobState, Report, SentSignal};

/// What a job in the state `Waiting` waits for.
#[derive(PartialEq)]
pub enum WaitingFor {
    /// A signal with this name.
    Signal(String),
    /// The children of the call with this name.
    Children(String),
}

/// Where a child's end goes.
#[derive(Clone)]
pub struct Caller {
    pub parent: Index,
    pub call: String,
    /// The child's place in the call.
    pub place: usize,
}

/// Why a job did not take a signal.
#[derive(Debug)]
pub enum SignalRefused {
    Ended,
    Full,
}

impl Queue {
    /// Settles an attempt that has ended as a wait, and stores the children of a new call.
    pub fn begin_wait(&mut self, index: Index, report: Report<Vec<u8>>, wait: Wait, now: SystemTime) {
        let entry = &mut self.entries[index];
        entry.record.runs.push(report);
        entry.record.state = JobState::Waiting;
        // A job that waits goes on with the same attempt, so it expires only if that fails.
        entry.expires.inspect(|at| _ = self.expiries.remove(&(*at, index)));
        match wait {
            Wait::Signal { name, deadline } => {
                entry.waiting_for = Some(WaitingFor::Signal(name));
                deadline.inspect(|deadline| self.put_off(index, JobState::Waiting, *deadline));
            }
            Wait::Children { call, new } => {
                entry.waiting_for = Some(WaitingFor::Children(call.clone()));
                for (place, (_, submission)) in new.into_iter().enumerate() {
                    let (Ok(child) | Err(child)) = self.add(submission, now);
                    self.entries[child].caller = Some(Caller { parent: index, call: call.clone(), place });
                }
            }
        }
    }

    pub fn signal(&mut self, index: Index, name: &str, value: Vec<u8>, now: SystemTime) -> Result<(), SignalRefused> {
        self.promote_due(now);
        let entry = &mut self.entries[index];
        if entry.record.state.has_ended() {
            return Err(SignalRefused::Ended);
        }
        if !entry.job.inbox.push(name, value, now) {
            return Err(SignalRefused::Full);
        }
        self.wake_if(index, WaitingFor::Signal(name.into()));
        Ok(())
    }

    /// Passes on a signal that a handler has sent. It is dropped if its job is unknown, has ended or is full.
    pub fn deliver(&mut self, SentSignal { to, name, value }: SentSignal, now: SystemTime) {
        if let Some(index) = self.find(&to) {
            _ = self.signal(index, &name, value, now);
        }
    }

    pub fn any_waits_for_signal(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.waiting_for, Some(WaitingFor::Signal(_))))
    }

    /// If the job is a child that has ended, this copies its end to its parent, and wakes that after the last.
    pub(super) fn report_to_caller(&mut self, index: Index) {
        let child = &self.entries[index];
        let Some((Caller { parent, call, place }, end)) = child.caller.clone().zip(end_of(child)) else { return };
        let Some(record) = self.entries[parent].job.calls.get_mut(&call) else { return };
        record.note_end(place, end);
        if record.has_ended() {
            self.wake_if(parent, WaitingFor::Children(call));
        }
    }

    /// Replaces what a parent has kept of its failed children. Only one that has been retried since reads differently.
    pub(super) fn read_children_again(&mut self, parent: Index) {
        for child in parent + 1..self.entries.len() {
            let Some(caller) = self.entries[child].caller.clone().filter(|it| it.parent == parent) else { continue };
            if let Some(record) = self.entries[parent].job.calls.get_mut(&caller.call) {
                record.forget_failure(caller.place);
            }
            self.report_to_caller(child);
        }
    }

    fn wake_if(&mut self, index: Index, waiting_for: WaitingFor) {
        if self.entries[index].waiting_for == Some(waiting_for) {
            self.stop_timer(index);
            self.make_ready(index);
        }
    }
}

/// How the job has ended, as its parent or a `then` job reads it.
pub(super) fn end_of(Entry { record, .. }: &Entry) -> Option<Ended> {
    let (state, value) = match record.state {
        JobState::Succeeded => (EndState::Succeeded, record.runs.last()?.result.clone().ok()?),
        JobState::Dead => (EndState::Dead, record.error.clone().unwrap_or_default().into_bytes()),
        JobState::Cancelled => (EndState::Cancelled, Vec::new()),
        _ => return None,
    };
    Some(Ended { id: record.id.clone(), state, value })
}
