//! A job: what a producer asks for, what a store keeps, and what an operator sees.

mod name;
mod record;
mod request;
mod shown;
mod state;

pub use name::{Digest, Group, JobId, NodeName, PartitionName, PluginName, Queue, Task};
pub use record::{Failure, Job, LogLevel, LogLine, Options, Progress, Scope, Spec, Tally, Trail};
pub use request::{JobRequest, NewJob, Start};
pub use state::{Counts, State};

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
