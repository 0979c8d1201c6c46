//! Gives a guest what a recording holds.
//!
//! Calls to the outside must come in the recorded order. All else may differ in a fixed build: it can log, read the clock
//! or sleep more or less often, and read its state and files in another order.

use std::time::Duration;

use serde::de::DeserializeOwned;
use thallo_core::job::JobId;

use super::format::{self, Clock, Inputs};
use super::recorder::MAX_RECORDED;
use super::replayed_clock::ReplayedClock;

/// Why a replay cannot go on.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Halt {
    #[error("the replay differs from the recording\nthe recording has:\n{}\nthe replay has:\n{}", indent(.recorded), indent(.made))]
    Differs { recorded: String, made: String },
    #[error("the replay goes past what was recorded; `--live` runs it against real servers\nthe replay has:\n{}", indent(.0))]
    Unrecorded(String),
    #[error("the recording ends at its limit of {} MiB\nthe replay has:\n{}", MAX_RECORDED >> 20, indent(.0))]
    Cut(String),
    /// The recorded attempt timed out in this call.
    #[error("the recorded call never ended")]
    Unanswered,
    #[error("the recording is damaged")]
    Damaged,
}

/// A call's recorded answer, and the bytes that it read from a stream.
pub struct Replayed<T> {
    pub answer: T,
    pub data: Vec<u8>,
}

pub(super) struct Replayer {
    pub inputs: Inputs,
    pub halt: Option<Halt>,
    next_call: usize,
    required_calls: usize,
    clocks: [ReplayedClock; 3],
}

impl Replayer {
    pub fn new(mut inputs: Inputs) -> Self {
        let clocks = std::mem::take(&mut inputs.readings).map(ReplayedClock::new);
        // These are taken from the end.
        inputs.follow_up_ids.reverse();
        inputs.state.values_mut().for_each(|reads| reads.reverse());
        Self { inputs, halt: None, next_call: 0, required_calls: 0, clocks }
    }

    /// Whether the guest may make this call now.
    pub fn expects(&self, text: &str) -> bool {
        self.find(text).is_ok()
    }

    pub fn call<T: DeserializeOwned>(&mut self, text: String) -> Result<Replayed<T>, Halt> {
        let position = self.find(&text).map_err(|required| match required.map(|at| &self.inputs.calls[at]) {
            Some(recorded) => Halt::Differs { recorded: recorded.text.clone(), made: text.clone() },
            None => self.missing(text.clone()),
        })?;
        let is_cut = self.inputs.is_cut;
        let call = &mut self.inputs.calls[position];
        let answer = call.answer.take().ok_or(if is_cut { Halt::Cut(text) } else { Halt::Unanswered })?;
        self.next_call = position + 1;
        self.required_calls += usize::from(!call.is_optional);
        let data = call.data.take().map(|(_, bytes)| bytes).unwrap_or_default();
        Ok(Replayed { answer: format::decode(&answer).ok_or(Halt::Damaged)?, data })
    }

    /// Gives the position of the call with this text, or else that of the call which must come first.
    fn find(&self, text: &str) -> Result<usize, Option<usize>> {
        let mut left = self.inputs.calls.iter().enumerate().skip(self.next_call);
        match left.find(|(_, call)| call.text == text || !call.is_optional) {
            Some((position, call)) if call.text == text => Ok(position),
            required => Err(required.map(|(position, _)| position)),
        }
    }

    /// The halt for something that the recording lacks.
    pub fn missing(&self, text: String) -> Halt {
        if self.inputs.is_cut { Halt::Cut(text) } else { Halt::Unrecorded(text) }
    }

    /// `now` is the clock's real time.
    pub fn clock(&mut self, clock: Clock, now: Duration) -> Duration {
        self.clocks[clock as usize].read(self.required_calls, now)
    }

    /// Moves the clocks on for a sleep that is not in the recording.
    pub fn skip(&mut self, time: Duration) {
        self.clocks.iter_mut().for_each(|clock| clock.skip(time));
    }

    pub fn follow_up_id(&mut self) -> Option<JobId> {
        self.inputs.follow_up_ids.pop()
    }

    /// A key that is read more often than it was keeps its last value.
    pub fn state(&mut self, key: &str) -> Option<Vec<u8>> {
        match self.inputs.state.get_mut(key) {
            Some(reads) if reads.len() > 1 => reads.pop().flatten(),
            Some(reads) => reads.first().cloned().flatten(),
            None => {
                self.halt = Some(self.missing(format!("state.get {key:?}")));
                None
            }
        }
    }

    pub fn step(&mut self, name: &str) -> Option<Vec<u8>> {
        let result = self.inputs.steps.get(name).cloned();
        if result.is_none() && self.inputs.is_cut && self.next_call == self.inputs.calls.len() {
            self.halt = Some(Halt::Cut(format!("the step {name:?}")));
        }
        result
    }
}

fn indent(text: &str) -> String {
    text.lines().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}
