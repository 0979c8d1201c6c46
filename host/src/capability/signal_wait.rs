//! What a wait for a signal gives, with no I/O.
//!
//! Every attempt must get the same from the same wait. Stored signals never change, and each has the time of its
//! arrival. So a wait saves only its deadline, and that it has timed out if no signal was there to show that.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use thallo_core::job::{ReceivedSignal, SignalName, StepName, workflow_steps};
use thallo_core::store::StepWait;
use thallo_core::time::Timestamp;

/// How far an attempt has come with the signals of one name.
#[derive(Clone, Copy, Default)]
pub struct SignalProgress {
    pub waits: usize,
    /// Fewer, if some waits have timed out.
    pub signals: usize,
}

/// One wait, by the names of the two steps that decide it.
pub struct SignalWait {
    /// Where the wait is saved.
    pub record: StepName,
    /// Where the store puts the next signal of its name.
    pub signal: StepName,
}

#[derive(Debug, PartialEq)]
pub enum WaitOutcome {
    Received(Bytes),
    TimedOut,
    /// It times out once this is saved as its record. First read the signal again, which may have come just in time.
    TimesOut(Bytes),
    MustWait(StepWait),
}

/// What a wait has saved, as JSON.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SavedWait {
    Until(Timestamp),
    TimedOut,
}

impl SavedWait {
    fn encode(self) -> Bytes {
        serde_json::json!(self).to_string().into()
    }
}

impl SignalWait {
    pub fn new(name: &SignalName, SignalProgress { waits, signals }: SignalProgress) -> Self {
        Self { record: workflow_steps::signal_wait(name, waits), signal: workflow_steps::signal(name, signals) }
    }

    /// Takes the values of its two steps. Gives None if one of them is damaged.
    pub fn outcome(
        &self,
        record: Option<&[u8]>,
        signal: Option<Bytes>,
        timeout: Option<Duration>,
        now: Timestamp,
    ) -> Option<WaitOutcome> {
        let saved_deadline = match record.map(serde_json::from_slice).transpose().ok()? {
            Some(SavedWait::TimedOut) => return Some(WaitOutcome::TimedOut),
            Some(SavedWait::Until(deadline)) => Some(deadline),
            None => None,
        };
        if let Some(signal) = signal {
            let ReceivedSignal { at, value } = ReceivedSignal::decode(signal)?;
            let is_late = saved_deadline.is_some_and(|deadline| at > deadline);
            return Some(if is_late { WaitOutcome::TimedOut } else { WaitOutcome::Received(value) });
        }
        let deadline = saved_deadline.or(timeout.map(|timeout| now + timeout));
        if deadline.is_some_and(|deadline| deadline <= now) {
            return Some(WaitOutcome::TimesOut(SavedWait::TimedOut.encode()));
        }
        let record = deadline.map(|deadline| (self.record.clone(), SavedWait::Until(deadline).encode()));
        Some(WaitOutcome::MustWait(StepWait { step: self.signal.clone(), deadline, record }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_deadline_holds_and_a_signal_counts_by_when_it_arrived() {
        let wait = SignalWait::new(&"go".parse().unwrap(), SignalProgress::default());
        let outcome = |record: Option<&[u8]>, arrived: Option<i64>, now| {
            let signal = arrived.map(|at| [&at.to_be_bytes()[..], b"7"].concat().into());
            wait.outcome(record, signal, Some(Duration::from_millis(100)), Timestamp(now)).unwrap()
        };
        let WaitOutcome::MustWait(StepWait { record: Some((_, saved)), .. }) = outcome(None, None, 0) else { panic!() };
        assert_eq!(outcome(Some(&saved), None, 99), outcome(None, None, 0));
        assert_eq!(outcome(Some(&saved), Some(100), 500), WaitOutcome::Received("7".into()));
        assert_eq!(outcome(Some(&saved), Some(101), 500), WaitOutcome::TimedOut);
        let WaitOutcome::TimesOut(timed_out) = outcome(Some(&saved), None, 100) else { panic!() };
        assert_eq!(outcome(Some(&timed_out), Some(50), 500), WaitOutcome::TimedOut);
    }
}
