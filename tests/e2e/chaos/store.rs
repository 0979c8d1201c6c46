//! What a chaos run needs of its store: a primary with a replica, the faults of both, and a record of their writes.

use super::history::History;
use super::pooler::PooledOutbox;

pub trait ReplicatedStore {
    /// More keys for the table `[store]`.
    const SETTINGS: &str = "";

    fn start() -> Self;

    /// The store's URL, through a proxy or a pooler at `port`.
    fn url(port: u16) -> String;

    /// Starts the table that feeds one of the queues. `proxy` leads to the current primary.
    fn outbox(proxy: u16) -> PooledOutbox;

    /// The primary's port.
    fn port(&self) -> u16;

    fn kill_primary(&mut self);

    fn restart_primary(&mut self);

    /// Has the primary close the connections of all its clients.
    fn kill_connections(&self);

    /// Stops all writes from reaching the replica, while nodes and the producer still reach the primary.
    fn cut_off_primary(&self);

    /// Promotes the replica, has `redirect` send new connections to its port, and kills the primary.
    fn promote(&mut self, redirect: impl FnOnce(u16));

    /// Adds each write that survived to the history, in order.
    fn read_writes(&self, history: &mut History);
}
