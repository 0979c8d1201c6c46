//! Thallo's job model, its stores, and the client that producers and operators call.
//!
//! This crate does not depend on wasmtime. Each store is a Cargo feature, `redis` and `sqlite`,
//! and so is each source: `amqp`, `disque`, `list` and `outbox`.

pub mod client;
pub mod job;
pub mod time;

// What the `thallo` daemon needs beyond the client. These change with the daemon, in any release.
#[doc(hidden)]
pub mod admin;
#[doc(hidden)]
pub mod cluster;
#[doc(hidden)]
pub mod hint;
#[doc(hidden)]
pub mod source;
#[doc(hidden)]
pub mod store;

#[cfg(feature = "openapi")]
mod openapi;
