//! A job: what a producer asks for, what a store keeps, and what an operator sees.

mod builder;
mod declare;
mod group_tags;
mod history;
mod json;
mod limits;
mod long_fields;
mod name;
mod new_job;
mod options;
mod rate;
mod record;
mod request;
#[cfg(feature = "openapi")]
mod schemas;
mod scope;
mod shown;
mod stack;
mod state;
mod trace;
mod typed;
mod waiting_for;
mod workflow;
pub mod workflow_steps;

pub use builder::JobBuilder;
pub use group_tags::GroupTags;
pub use history::{AttemptHistory, Ends, Failure, FollowUpSummary, LogLevel, LogLine, Progress, Usage};
pub use limits::{DEFAULT_MAX_PAYLOAD, Invalid, MAX_HEADERS, MAX_NAME};
pub use name::{
    Digest, Group, JobId, NodeName, PartitionName, PluginName, Queue, ScheduleName, SignalName, StateKey, StepName,
    Task, Tenant, UniqueKey,
};
pub use new_job::{NewJob, Start, id_conflict};
pub use options::{JobRequest, Options};
pub use rate::{Rate, TenantLimits};
pub(crate) use record::NEVER;
pub use record::{AttemptCounts, Job, Spec};
pub use scope::Scope;
pub use shown::{ShownResult, ShownValue};
pub use stack::Frame;
pub use state::{Counts, State};
pub use trace::{TRACE_HEADERS, trace_parent};
pub use typed::TypedTask;
pub use waiting_for::{WaitReason, WaitingFor};
pub use workflow::{CallRecord, Caller, End, EndReport, ReceivedSignal, WaitKind, signal_value};
