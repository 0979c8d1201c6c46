//! Collects an attempt's inputs, up to a limit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use thallo_core::job::JobId;

use super::format::{Clock, Inputs, RecordedCall, RecordedFile};
use crate::capability::secret_mask::SecretMask;

/// How many bytes a recording may hold, before compression and beside the job itself.
pub(super) const MAX_RECORDED: usize = 8 << 20;
/// What an entry counts for beside its bytes.
const ENTRY_OVERHEAD: usize = 32;

pub(super) struct Recorder {
    pub inputs: Inputs,
    pub bytes: usize,
    /// The paths that the attempt has changed. What is there now is its own work, and no input.
    pub changed_files: BTreeSet<(usize, String)>,
    /// How many calls have been answered that a replay must make too.
    required_calls: usize,
}

impl Recorder {
    pub fn new() -> Self {
        let inputs = Inputs { seed: rand::random(), ..Inputs::default() };
        Self { inputs, bytes: 0, changed_files: BTreeSet::new(), required_calls: 0 }
    }

    /// Takes room for an entry. Once one has not fitted, none does, so that the recording has no gap.
    pub fn admit(&mut self, bytes: usize) -> bool {
        self.inputs.is_cut |= self.bytes + bytes + ENTRY_OVERHEAD > MAX_RECORDED;
        if !self.inputs.is_cut {
            self.bytes += bytes + ENTRY_OVERHEAD;
        }
        !self.inputs.is_cut
    }

    /// Gives the call's position.
    pub fn begin_call(&mut self, text: String) -> Option<usize> {
        self.admit(text.len()).then(|| {
            self.inputs.calls.push(RecordedCall { text, answer: None, data: None, is_optional: false });
            self.inputs.calls.len() - 1
        })
    }

    pub fn end_call(&mut self, position: usize, answer: Vec<u8>, is_optional: bool) {
        if self.admit(answer.len()) {
            let call = &mut self.inputs.calls[position];
            (call.answer, call.is_optional) = (Some(answer), is_optional);
            self.required_calls += usize::from(!is_optional);
        }
    }

    pub fn add_data(&mut self, position: usize, stream: u32, bytes: &[u8]) {
        if self.admit(bytes.len()) {
            self.inputs.calls[position].data.get_or_insert((stream, Vec::new())).1.extend_from_slice(bytes);
        } else {
            // A replay must stop at this call, and not take a part of its data for the whole.
            self.inputs.calls[position].answer = None;
        }
    }

    pub fn clock(&mut self, clock: Clock, time: Duration) {
        if self.admit(0) {
            self.inputs.readings[clock as usize].push((self.required_calls, time));
        }
    }

    pub fn follow_up_id(&mut self, id: &JobId) {
        if self.admit(id.len()) {
            self.inputs.follow_up_ids.push(id.clone());
        }
    }

    pub fn step(&mut self, name: &str, result: &[u8]) {
        if self.admit(name.len() + result.len()) {
            self.inputs.steps.insert(name.into(), result.into());
        }
    }

    pub fn state(&mut self, key: &str, value: Option<&[u8]>) {
        if self.admit(key.len() + value.map_or(0, <[u8]>::len)) {
            self.inputs.state.entry(key.into()).or_default().push(value.map(Into::into));
        }
    }

    /// Gives the inputs with each secret overwritten.
    pub fn finish(&mut self, mask: &SecretMask) -> Inputs {
        let mut inputs = std::mem::take(&mut self.inputs);
        let Inputs { calls, steps, state, files, .. } = &mut inputs;
        let (mut streams, mut values) = (BTreeMap::<_, Vec<_>>::new(), Vec::from_iter(steps.values_mut()));
        for RecordedCall { answer, data, .. } in calls {
            values.extend(answer);
            data.iter_mut().for_each(|(stream, bytes)| streams.entry(*stream).or_default().push(bytes));
        }
        values.extend(state.values_mut().flatten().flatten());
        values.extend(files.values_mut().filter_map(|file| match file {
            RecordedFile::File { content, .. } => content.as_mut(),
            _ => None,
        }));
        values.into_iter().for_each(|bytes| mask.overwrite(bytes));
        streams.into_values().for_each(|chunks| overwrite_across(mask, chunks));
        inputs
    }
}

/// A secret may span two reads of a stream.
fn overwrite_across(mask: &SecretMask, chunks: Vec<&mut Vec<u8>>) {
    let mut whole: Vec<u8> = chunks.iter().flat_map(|chunk| chunk.iter().copied()).collect();
    mask.overwrite(&mut whole);
    chunks.into_iter().flatten().zip(whole).for_each(|(byte, masked)| *byte = masked);
}
