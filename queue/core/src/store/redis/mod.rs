//! The Redis store. Each request is one Lua script; docs/architecture.md lists the keys.

mod blobs;
mod cluster;
mod dial;
mod effects;
mod errors;
mod events;
mod export;
mod export_queue;
mod export_reader;
mod flow;
mod health;
mod import;
mod jobs;
mod keys;
mod link;
#[cfg(feature = "list")]
mod list_writer;
mod members;
mod migrate;
mod outbox;
mod risks;
mod schedules;
mod scripts;
mod seed_reply;
mod sentinel;
mod shard;
mod subscription;
mod tenants;
mod topology;
mod values;
mod wire;
mod work;

pub(super) use self::shard::Redis;
pub use self::topology::primaries;
#[cfg(feature = "list")]
pub(crate) use self::{list_writer::ListWriter, topology::connect_for_key};
