//! The outbox of a chaos run: a table in PostgreSQL, which the producer and the nodes reach through PgBouncer.

use thallo_core::source::SourceConfig;

use crate::harness::{Feed, Server};

/// The queue that it feeds.
pub const QUEUE: &str = "outbox";

pub struct PooledOutbox(Feed);

impl PooledOutbox {
    pub fn start() -> Self {
        // So few that the producer and the feeder take turns on each server connection.
        Self(Feed::behind_pooler("default_pool_size = 2"))
    }

    pub fn config(&self) -> SourceConfig {
        self.0.config()
    }

    /// Its partition's table, left open.
    pub fn partition(&self) -> String {
        format!("{}queues = [{QUEUE:?}]", self.0.partition(""))
    }

    pub fn kill_pooler(&mut self) {
        self.0.pooler.as_mut().unwrap().stop();
    }

    pub fn restart_pooler(&mut self) {
        self.0.pooler.as_mut().unwrap().restart();
    }

    /// It asks PostgreSQL itself, so it works while the pooler is down.
    pub fn rows(&self) -> u64 {
        let Server::Postgres(server) = &self.0.server else { unreachable!() };
        server.query(&format!("SELECT count(*) FROM {}", self.0.queue)).parse().unwrap()
    }
}
