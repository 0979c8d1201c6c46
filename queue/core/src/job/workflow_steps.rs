//! The names under which a job's signals, waits and children's results are stored.
//!
//! All of these are steps, so they go wherever their job goes, and are deleted with it. Each name starts with a control
//! character, which no handler can use. Redis's `lib/steps.lua` makes the same names.

use super::{JobId, SignalName, StepName};

/// Starts the name of each child's end. A job may have very many of those, so lists of its steps leave them out.
pub const END_PREFIX: &str = "\u{2}";
/// Starts every other name here.
pub const PREFIX: &str = "\u{3}";

/// The [`EndReport`](super::EndReport) that arrived with this `index` among those of one wait. It is empty while a child
/// that an operator has retried has not ended again.
pub fn end(wait: &JobId, index: u32) -> StepName {
    StepName::unchecked(format!("{END_PREFIX}{wait} {index:06}"))
}

/// The [`ReceivedSignal`](super::ReceivedSignal) that arrived with this `index` among those of its name.
pub fn signal(name: &SignalName, index: usize) -> StepName {
    StepName::unchecked(format!("{PREFIX}signal {index} {name}"))
}

/// When the wait with this `index` among those for one name times out, or that it has timed out.
pub fn signal_wait(name: &SignalName, index: usize) -> StepName {
    StepName::unchecked(format!("{PREFIX}wait {index} {name}"))
}

/// The [`CallRecord`](super::CallRecord) of a call.
pub fn call(name: &StepName) -> StepName {
    StepName::unchecked([PREFIX, "call ", name].concat())
}

/// A line for each signal that the job has got: the hash of its key, its size and its name.
pub fn mailbox() -> StepName {
    StepName::unchecked(format!("{PREFIX}mailbox"))
}

/// The name of the step that the job waits for, or waited for last.
pub fn awaited() -> StepName {
    StepName::unchecked(format!("{PREFIX}awaited"))
}

/// How often an operator has retried the job since its first wait.
pub fn operator_retries() -> StepName {
    StepName::unchecked(format!("{PREFIX}retries"))
}

/// The reverse of [`signal`], without the index.
pub fn signal_name(step: &str) -> Option<SignalName> {
    step.strip_prefix(PREFIX)?.strip_prefix("signal ")?.split_once(' ')?.1.parse().ok()
}

/// The reverse of [`call`].
pub fn call_name(step: &str) -> Option<StepName> {
    step.strip_prefix(PREFIX)?.strip_prefix("call ")?.parse().ok()
}
