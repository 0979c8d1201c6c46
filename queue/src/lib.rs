//! Thallo's job model, its stores, and the client that producers and operators call.
//!
//! This crate does not depend on wasmtime. Each store is a Cargo feature, `redis` and `sqlite`,
//! and so is each source: `amqp`, `disque`, `list` and `outbox`.
//!
//! Start at [`client::Client`]. A program that follows Thallo's manual keeps working in later releases,
//! unless the changelog gives an upgrade step. Names that the manual does not show may change in any release.

#![warn(missing_docs)]

pub mod client;
pub mod job;
pub mod time;

#[doc(hidden)]
pub mod admin;
#[doc(hidden)]
pub mod cluster;
#[cfg(feature = "database")]
#[doc(hidden)]
pub mod database;
#[doc(hidden)]
pub mod hint;
#[doc(hidden)]
pub mod private;
#[doc(hidden)]
pub mod redact;
#[doc(hidden)]
pub mod source;
#[doc(hidden)]
pub mod store;

#[cfg(test)]
mod fuzz;
#[cfg(feature = "openapi")]
mod openapi;
