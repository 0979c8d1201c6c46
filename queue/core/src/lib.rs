//! Thallo's job model, stores and sources, for the daemon and for the `thallo-queue` crate.
//!
//! Anything here may change in any release. Programs use `thallo-queue`.
//!
//! Each store is a Cargo feature: `postgres`, `redis` and `sqlite`. So is each source: `amqp`, `disque`, `list` and
//! `outbox`.

pub mod admin;
pub mod cluster;
pub mod config;
#[cfg(feature = "database")]
pub mod database;
mod error;
pub mod events;
#[cfg(test)]
mod fuzz;
pub mod hint;
pub mod job;
pub mod private;
pub mod producer;
pub mod redact;
mod retry;
pub mod shards;
pub mod source;
pub mod store;
pub mod time;

pub use error::{Error, Result};
