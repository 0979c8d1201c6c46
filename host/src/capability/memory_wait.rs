//! The time that a job spends waiting for room in the node's memory. It does not count toward the job's timeout.

use std::time::Duration;

use parking_lot::Mutex;

use super::Gate;

/// A stopwatch that runs while its job waits for memory. It goes by [`Gate::time_open`], so that a time when the job is
/// suspended too is not taken off twice.
#[derive(Default)]
pub struct MemoryWait(Mutex<Stopwatch>);

#[derive(Default)]
struct Stopwatch {
    /// The sum of the waits that have ended.
    total: Duration,
    /// When the present wait began, if there is one.
    since: Option<Duration>,
}

/// A wait that lasts until this is dropped.
pub struct WaitingForMemory<'a> {
    wait: &'a MemoryWait,
    gate: &'a Gate,
}

impl MemoryWait {
    pub fn begin<'a>(&'a self, gate: &'a Gate) -> WaitingForMemory<'a> {
        self.0.lock().since = Some(gate.time_open());
        gate.count_memory_waiter(1);
        WaitingForMemory { wait: self, gate }
    }

    pub fn is_waiting(&self) -> bool {
        self.0.lock().since.is_some()
    }

    /// A clock that stops while `gate` is closed, and while the job waits for memory.
    pub fn time_running(&self, gate: &Gate) -> Duration {
        let Stopwatch { total, since } = *self.0.lock();
        since.unwrap_or_else(|| gate.time_open()).saturating_sub(total)
    }
}

impl Drop for WaitingForMemory<'_> {
    fn drop(&mut self) {
        let stopwatch = &mut *self.wait.0.lock();
        if let Some(since) = stopwatch.since.take() {
            stopwatch.total += self.gate.time_open().saturating_sub(since);
        }
        self.gate.count_memory_waiter(-1);
    }
}
