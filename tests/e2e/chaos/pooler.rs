//! The outbox of a chaos run: a table in PostgreSQL, which the producer and the nodes reach through PgBouncer.

use thallo_core::source::SourceConfig;

use crate::harness::{Feed, Server};

/// The queue that the outbox feeds.
pub const QUEUE: &str = "outbox";

pub struct PooledOutbox(Feed);

impl PooledOutbox {
    pub fn start() -> Self {
        // The pool is so small that the producer and the feeder take turns on each server connection.
        Self(Feed::behind_pooler("default_pool_size = 2"))
    }

    pub fn config(&self) -> SourceConfig {
        self.0.config()
    }

    /// The TOML table of the outbox's partition. The caller may append more keys to it.
    pub fn partition(&self) -> String {
        format!("{}queues = [{QUEUE:?}]", self.0.partition(""))
    }

    pub fn kill_pooler(&mut self) {
        self.0.pooler.as_mut().unwrap().stop();
    }

    pub fn restart_pooler(&mut self) {
        self.0.pooler.as_mut().unwrap().restart();
    }

    /// Counts the outbox's rows. This asks PostgreSQL directly, so it works while the pooler is down.
    pub fn rows(&self) -> u64 {
        let Server::Postgres(server) = &self.0.server else { unreachable!() };
        server.query(&format!("SELECT count(*) FROM {}", self.0.queue)).parse().unwrap()
    }
}
