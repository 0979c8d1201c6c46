//! Waiting under test. No real time passes: when nothing is ready, the node's clock jumps to the timeout.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use super::with;
use crate::sys::nanos;

#[derive(Clone, Copy, Debug)]
pub struct Events {
    pub id: u32,
    pub readable: bool,
    pub writable: bool,
}

/// No two runs share an id, so a stream that outlives its run names nothing in the next.
pub(super) fn new_id() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Relaxed)
}

pub fn wait(wanted: &[Events], timeout_ns: Option<u64>) -> Vec<Events> {
    let ready = wanted.iter().map(|events| {
        let is_silent = with(|run| run.connections.get(&events.id).is_some_and(|connection| connection.is_silent()));
        Events { readable: events.readable && !is_silent, ..*events }
    });
    let ready: Vec<_> = ready.filter(|events| events.readable || events.writable).collect();
    if ready.is_empty() {
        let timeout = timeout_ns.expect("the handler would wait for ever: it reads, and the fake server sends nothing");
        with(|run| run.node.advance(Duration::from_nanos(timeout)));
    }
    ready
}

pub fn monotonic_ns() -> u64 {
    with(|run| nanos(run.node.elapsed))
}
