//! A job: what a producer asks for, what a store keeps, and what an operator sees.

mod builder;
mod name;
mod record;
mod request;
pub(crate) mod shown;
mod state;
mod trail;
mod written;

pub use builder::JobBuilder;
pub use name::{
    Digest, Group, JobId, NodeName, PartitionName, PluginName, Queue, ScheduleName, StateKey, StepName, Task, UniqueKey,
};
pub use record::{Job, Options, Scope, Spec, Tally};
pub use request::{JobRequest, NewJob, Start};
pub use state::{Counts, State};
pub use trail::{Ends, Failure, LogLevel, LogLine, Offspring, Progress, Trail};

/// The longest name or key, in bytes.
pub const MAX_NAME: usize = 256;
/// The largest payload or result unless `[limits]` says otherwise, in bytes.
pub const DEFAULT_MAX_PAYLOAD: usize = 4 << 20;
/// The most that a job's header names and values take together, in bytes.
pub const MAX_HEADERS: usize = 64 << 10;

/// Why a job or a name was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(crate) String);
