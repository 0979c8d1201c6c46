//! Shortens a stack to what a person reads.

use thallo_core::job::Frame;

use crate::capability::{StackFrame, Whose, clip};
use crate::sandbox::outcome::MAX_ERROR;

const MAX_SHOWN: usize = 24;
/// Of the frames of libraries, only so many of the innermost are shown, so that they cannot crowd out the project's.
const MAX_LIBRARY_FRAMES: usize = 5;
/// Recursion through up to this many functions is shown once.
const MAX_CYCLE: usize = 4;
const MAX_NAME: usize = 200;
/// How many bytes of an error its stack may take.
const MAX_STACK_TEXT: usize = MAX_ERROR * 3 / 4;
const FRAME_START: &str = "\n    at ";

/// Leaves out the runtime's frames and repeated ones.
pub fn concise(stack: &[StackFrame]) -> Vec<Frame> {
    let has_own = stack.iter().any(|frame| frame.whose != Whose::Runtime && !is_wait_note(&frame.frame));
    let mut library_frames = 0;
    let is_shown = |frame: &&StackFrame| match frame.whose {
        Whose::Project => true,
        Whose::Library => {
            library_frames += 1;
            library_frames <= MAX_LIBRARY_FRAMES
        }
        Whose::Runtime => !has_own,
    };
    let mut frames = fold_recursion(&stack.iter().filter(is_shown).map(|it| &it.frame).collect::<Vec<_>>());
    if frames.len() > MAX_SHOWN {
        let more = frames.len() - MAX_SHOWN;
        frames.splice(MAX_SHOWN.., [Frame::note(format_args!("{more} more frames"))]);
    }
    let clean = |text: String| clip(text, MAX_NAME).replace(char::is_control, " ");
    frames
        .into_iter()
        .map(|Frame { function, file, line }| Frame { function: clean(function), file: file.map(clean), line })
        .collect()
}

/// Puts `frames` below an error, unless that has a traceback of Python's or a stack of JavaScript's already.
pub fn append_to_error(error: String, frames: &[Frame]) -> String {
    if frames.is_empty() || error.contains(FRAME_START) || error.contains("\n  File \"") {
        return error;
    }
    let stack = clip(frames.iter().map(|frame| format!("{FRAME_START}{frame}")).collect(), MAX_STACK_TEXT);
    clip(error, MAX_ERROR - stack.len()) + &stack
}

fn is_wait_note(frame: &Frame) -> bool {
    frame.file.is_none() && frame.function.starts_with("<waiting")
}

fn fold_recursion(mut rest: &[&Frame]) -> Vec<Frame> {
    let mut folded = Vec::new();
    while !rest.is_empty() {
        let repeats = |length: usize| rest.chunks_exact(length).take_while(|chunk| *chunk == &rest[..length]).count();
        let cycle =
            (1..=MAX_CYCLE.min(rest.len())).map(|length| (length, repeats(length))).find(|(_, count)| *count > 2);
        let (length, count) = cycle.unwrap_or((1, 1));
        folded.extend(rest[..length].iter().copied().cloned());
        if count > 1 {
            folded.push(Frame::note(format_args!("{} more frames of this recursion", length * (count - 1))));
        }
        rest = &rest[length * count..];
    }
    folded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recursion_is_shown_once_and_its_callers_stay() {
        let frames: Vec<_> =
            "xababababm".chars().map(|name| Frame { function: name.into(), file: None, line: None }).collect();
        let folded = fold_recursion(&frames.iter().collect::<Vec<_>>());
        assert_eq!(
            folded.iter().map(Frame::to_string).collect::<Vec<_>>(),
            ["x", "a", "b", "<6 more frames of this recursion>", "m"]
        );
    }
}
