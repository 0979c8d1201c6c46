//! The embedded store: one SQLite file in WAL mode, which the processes of one machine may share.
//!
//! It is an adapter of the state machine. A transaction that writes locks the whole file. The tables are in
//! `schema.sql`, and `tables.rs` maps the machine's rows to them.

mod adapter;
mod columns;
mod connection;
mod error;
mod file;
mod format;
mod locking;
mod migrate;
mod notifier;
mod queries;
mod space;
mod spool;
mod sql;
mod tables;

pub(super) use self::adapter::Sqlite;
pub(crate) use self::spool::SpoolFile;
