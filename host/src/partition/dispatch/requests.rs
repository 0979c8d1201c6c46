//! What a pool asks of a store, and what comes back.

use std::time::Duration;

use thallo_core::job::{JobId, Queue};
use thallo_core::store::{Exchange, ExchangeReply, Holder, StoredJob};

/// A partition with a store of its own also drains the jobs that were left for it on the main shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shard {
    Main,
    Own,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub shard: Shard,
    pub kind: RequestKind,
    /// The index of the consumer that sent it.
    pub(super) consumer: usize,
    pub(super) sent_at: Duration,
}

/// Each is the store's request of that name.
#[derive(Clone, Debug)]
pub enum RequestKind {
    Exchange(Exchange),
    Resync { holder: Holder, queue: Queue, sequence: u64 },
    Load { queue: Queue, ids: Vec<JobId> },
}

#[derive(Debug)]
pub enum Reply {
    Exchange(ExchangeReply),
    Resync(Vec<JobId>),
    Load(Vec<Option<StoredJob>>),
}
