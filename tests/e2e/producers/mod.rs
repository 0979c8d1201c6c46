//! The ways in which applications enqueue.

mod client;
mod snippets;
mod spool;
