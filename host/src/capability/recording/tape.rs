//! What stands between a guest and its node while an attempt is recorded or replayed.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use serde::de::DeserializeOwned;
use thallo_core::job::{Digest, JobId};

use super::call_text::CallText;
use super::format::{self, Clock, Recording, Settings};
use super::recorder::Recorder;
use super::replayer::{Halt, Replayed, Replayer};
use crate::capability::{Call, Grants};

/// Clones share one tape.
#[derive(Clone)]
pub struct Tape {
    pub(super) grants: Arc<Grants>,
    mode: Arc<Mutex<Mode>>,
}

#[expect(clippy::large_enum_variant, reason = "a tape has one, on the heap")]
pub(super) enum Mode {
    Recording(Recorder),
    Replaying(Replayer),
}

/// A call that is being recorded. If this is dropped, the recording shows that the call never ended.
pub struct Pending {
    tape: Tape,
    /// None if the recording is full.
    position: Option<usize>,
}

impl Tape {
    pub fn recording(grants: Arc<Grants>) -> Self {
        Self::new(grants, Mode::Recording(Recorder::new()))
    }

    pub(super) fn new(grants: Arc<Grants>, mode: Mode) -> Self {
        Self { grants, mode: Arc::new(Mutex::new(mode)) }
    }

    pub fn grants(&self) -> &Arc<Grants> {
        &self.grants
    }

    pub(super) fn mode(&self) -> MutexGuard<'_, Mode> {
        self.mode.lock()
    }

    pub fn is_replaying(&self) -> bool {
        matches!(*self.mode(), Mode::Replaying(_))
    }

    /// Gives the recording of `call`, which the version `digest` has run. A replay has none.
    pub fn finish(&self, call: &Call, digest: Digest) -> Option<Recording> {
        let Mode::Recording(recorder) = &mut *self.mode() else { return None };
        Some(Recording {
            id: call.id.clone(),
            spec: call.spec.clone(),
            attempt: call.attempt(),
            max_attempts: call.max_attempts,
            timeout: call.timeout,
            max_result: call.max_result,
            awaited: call.effects.awaited.clone(),
            digest,
            settings: Settings::of(&self.grants),
            inputs: recorder.finish(&self.grants.mask),
        })
    }

    /// Why the replay has stopped, if it has.
    pub fn halt(&self) -> Option<Halt> {
        let Mode::Replaying(replayer) = &*self.mode() else { return None };
        replayer.halt.clone()
    }

    pub(in crate::capability) fn held_bytes(&self) -> usize {
        if let Mode::Recording(recorder) = &*self.mode() { recorder.bytes } else { 0 }
    }

    pub(super) fn seed(&self) -> [u8; 32] {
        let (Mode::Recording(Recorder { inputs, .. }) | Mode::Replaying(Replayer { inputs, .. })) = &*self.mode();
        inputs.seed
    }

    /// Notes that a call begins.
    pub fn record(&self, call: CallText) -> Pending {
        let text = call.finish(&self.grants.mask);
        let position = if let Mode::Recording(recorder) = &mut *self.mode() { recorder.begin_call(text) } else { None };
        Pending { tape: self.clone(), position }
    }

    /// Gives a call's recorded answer. After an error the guest must not go on.
    pub fn replay<T: DeserializeOwned>(&self, call: CallText) -> Result<Replayed<T>, Halt> {
        let text = call.finish(&self.grants.mask);
        let Mode::Replaying(replayer) = &mut *self.mode() else { return Err(Halt::Unrecorded(text)) };
        replayer.call(text).inspect_err(|halt| replayer.halt = Some(halt.clone()))
    }

    /// In a replay, lets `time` pass at once in place of a sleep that the recording lacks. Gives false if it has it.
    pub fn skip_unless_recorded(&self, sleep: CallText, time: Duration) -> bool {
        let text = sleep.finish(&self.grants.mask);
        let Mode::Replaying(replayer) = &mut *self.mode() else { return false };
        (!replayer.expects(&text)).then(|| replayer.skip(time)).is_some()
    }

    // Each of the next four takes what the node has found, and gives what the guest gets.

    pub(in crate::capability) fn clock(&self, clock: Clock, now: Duration) -> Duration {
        match &mut *self.mode() {
            Mode::Recording(recorder) => recorder.clock(clock, now),
            Mode::Replaying(replayer) => return replayer.clock(clock, now),
        }
        now
    }

    pub(in crate::capability) fn follow_up_id(&self, id: &JobId) -> JobId {
        match &mut *self.mode() {
            Mode::Recording(recorder) => recorder.follow_up_id(id),
            Mode::Replaying(replayer) => return replayer.follow_up_id().unwrap_or_else(|| id.clone()),
        }
        id.clone()
    }

    pub(in crate::capability) fn state(&self, key: &str, value: Option<Vec<u8>>) -> Option<Vec<u8>> {
        let key = &self.grants.mask.mask(key.into());
        match &mut *self.mode() {
            Mode::Recording(recorder) => recorder.state(key, value.as_deref()),
            Mode::Replaying(replayer) => return replayer.state(key),
        }
        value
    }

    pub(in crate::capability) fn step(&self, name: &str, result: Option<Vec<u8>>) -> Option<Vec<u8>> {
        let name = &self.grants.mask.mask(name.into());
        match &mut *self.mode() {
            Mode::Recording(recorder) => result.iter().for_each(|result| recorder.step(name, result)),
            Mode::Replaying(replayer) => return replayer.step(name),
        }
        result
    }
}

impl Pending {
    pub fn answer(&self, answer: &impl Serialize) {
        self.edit(|recorder, position| recorder.end_call(position, format::encode(answer), false));
    }

    /// Replaces the call's answer with one of about the same size.
    pub fn revise(&self, answer: &impl Serialize) {
        self.edit(|recorder, position| {
            recorder.inputs.calls[position].answer.iter_mut().for_each(|earlier| *earlier = format::encode(answer));
        });
    }

    /// Records the answer of a wait that brought nothing. A replay may leave such a call out.
    pub fn answer_optional(&self, answer: &impl Serialize) {
        self.edit(|recorder, position| recorder.end_call(position, format::encode(answer), true));
    }

    /// Takes the call out of the recording. It must be the last one.
    pub fn cancel(self) {
        self.edit(|recorder, position| recorder.inputs.calls.truncate(position));
    }

    /// Adds bytes that the call has read from a stream.
    pub fn add_data(&self, stream: u32, bytes: &[u8]) {
        self.edit(|recorder, position| recorder.add_data(position, stream, bytes));
    }

    /// A call in the background may end after its attempt, whose recording has been taken by then.
    fn edit(&self, edit: impl FnOnce(&mut Recorder, usize)) {
        if let (Mode::Recording(recorder), Some(position)) = (&mut *self.tape.mode(), self.position)
            && position < recorder.inputs.calls.len()
        {
            edit(recorder, position);
        }
    }
}
