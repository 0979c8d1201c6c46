//! Enqueues jobs for Thallo, and waits for their results.
//!
//! Start at [`client::Client`]. This crate runs on Tokio, and does not depend on wasmtime. Each store is a Cargo
//! feature, `postgres`, `redis` and `sqlite`, and so is each source: `amqp`, `disque`, `list` and `outbox`. With the
//! feature `opentelemetry`, a job joins the trace of the code that enqueues it.
//!
//! A program that follows Thallo's manual keeps working in later releases, unless the changelog gives an upgrade step.
//! Names that the manual does not show may change in any release.

#![warn(missing_docs)]

pub mod client;

/// A job: what a producer asks for, and what a store gives back.
pub mod job {
    pub use thallo_core::job::{
        DEFAULT_MAX_PAYLOAD, Group, Invalid, Job, JobBuilder, JobId, NewJob, NodeName, PluginName, Progress, Queue,
        Scope, State, Task, Tenant, TypedTask, Usage,
    };
}

/// Instants, as stores keep them.
pub mod time {
    pub use thallo_core::time::Timestamp;
}
