//! The rules of jobs and leases, written once. Redis's Lua scripts are the only other copy.
//!
//! The machine does no I/O and reads no clock. An [`Adapter`] opens a transaction, and calls [`apply`] with its
//! [`Tables`] and the time. The machine then asks for the rows that a request touches, a batch at a time, changes them
//! in memory, and hands the changes back.
//!
//! To follow a job through its life, read `enqueue.rs`, then `exchange.rs` with `claim.rs` and `settle.rs`. All of
//! them move jobs with the few steps in `moves.rs`. For how tenants take turns, start at `tenants.rs`, and
//! for how a job waits, at `signals.rs`.

mod adapter;
mod amend;
mod cache;
mod claim;
mod deal;
mod debounce;
mod effects;
mod enqueue;
mod events;
mod exchange;
mod expiry;
mod export;
mod export_queue;
mod groups;
mod import;
mod import_queue;
mod insert;
mod intake;
mod job_cache;
mod job_row;
mod leases;
mod lines;
mod listing;
mod mailbox;
mod moves;
mod outbox;
mod queue;
mod rate;
mod recovery;
mod retention;
mod ring;
mod rows;
mod schedules;
mod settle;
mod signals;
mod step_cache;
mod steps;
mod tables;
mod tenant_cache;
mod tenant_requests;
mod tenant_rows;
mod tenants;
mod transaction;
mod unique;
mod untenanted;
mod values;
mod waits;

pub use adapter::{Access, Adapter, Intake, IntakeWork, Lock, Work};
pub use job_row::{JobFlow, JobKey, JobQuery, JobRow, JobWrite, Position, QueueKey, Record, SortKey, Substate};
#[cfg(feature = "postgres")]
pub use leases::holders_scan;
pub use rows::*;
pub use tables::{Expiring, Keyed, Queries, Row, Scan, Table, Tables};
pub use tenant_rows::*;
pub use transaction::{Transaction, apply};
