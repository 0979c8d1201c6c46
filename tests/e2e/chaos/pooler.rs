//! The table from which one queue of a chaos run gets its jobs. It is in PostgreSQL, behind PgBouncer.

use serde_json::json;
use thallo_core::source::SourceConfig;

use crate::harness::{Feed, PgBouncer, Server};

/// The queue that the table feeds.
pub const QUEUE: &str = "outbox";

pub enum PooledOutbox {
    /// An outbox in a database of its own, which is a partition's source.
    Source(Box<Feed>),
    /// The intake of the store. `store_url` reaches that without the pooler.
    Intake { pooler: PgBouncer, store_url: String },
}

impl PooledOutbox {
    pub fn source() -> Self {
        // The pool is so small that the producer and the feeder take turns on each server connection.
        Self::Source(Feed::behind_pooler("default_pool_size = 2").into())
    }

    pub fn intake(store_port: u16, store_url: &str) -> Self {
        let pooler = PgBouncer::in_front_of(store_port, "default_pool_size = 4\nserver_login_retry = 1");
        Self::Intake { pooler, store_url: store_url.into() }
    }

    /// The pooler's port, if that leads to the store.
    pub fn store_port(&self) -> Option<u16> {
        if let Self::Intake { pooler, .. } = self { Some(pooler.port()) } else { None }
    }

    pub fn config(&self) -> SourceConfig {
        match self {
            Self::Source(feed) => feed.config(),
            Self::Intake { pooler, .. } => {
                serde_json::from_value(json!({"url": pooler.url(), "table": "thallo.intake"})).unwrap()
            }
        }
    }

    /// The TOML table of the queue's partition. The caller may append more keys to it.
    pub fn partition(&self) -> String {
        let table = if let Self::Source(feed) = self { feed.partition("") } else { "[partition.fed]\n".into() };
        format!("{table}queues = [{QUEUE:?}]")
    }

    pub fn pooler(&mut self) -> &mut PgBouncer {
        match self {
            Self::Source(feed) => feed.pooler.as_mut().unwrap(),
            Self::Intake { pooler, .. } => pooler,
        }
    }

    /// Counts the table's rows. This asks PostgreSQL directly, so it works while the pooler is down.
    pub fn rows(&self) -> u64 {
        let count = match self {
            Self::Source(feed) => {
                let Server::Postgres(server) = &feed.server else { unreachable!() };
                server.query(&format!("SELECT count(*) FROM {}", feed.queue))
            }
            Self::Intake { pooler, store_url } => pooler.query_at(store_url, "SELECT count(*) FROM thallo.intake"),
        };
        count.parse().unwrap()
    }
}
