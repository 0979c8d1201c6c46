//! An instance's monotonic clock, for both `thallo:plugin/poll` and WASI.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use wasmtime_wasi::HostMonotonicClock;

use super::Gate;
use crate::clock::uptime;

/// A clock that stops while the instance's job is suspended. The job's connections stop too, so with a clock that ran
/// on, a library's timeout would fire as soon as the job resumed. Clones share one clock.
#[derive(Clone, Default)]
pub struct MonotonicClock(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    now: Duration,
    /// The gate of the current job, or of the last one.
    gate: Option<Arc<Gate>>,
    /// How long `gate` had been open at the last reading. There is none if the gate has changed since.
    last_time_open: Option<Duration>,
    last_uptime: Duration,
}

impl MonotonicClock {
    /// Ties the clock to the gate of the job that is starting.
    pub fn follow(&self, gate: &Arc<Gate>) {
        let mut state = self.0.lock();
        if !state.gate.as_ref().is_some_and(|current| Arc::ptr_eq(current, gate)) {
            state.gate = Some(gate.clone());
            state.last_time_open = None;
        }
    }

    /// Runs `wait` with the clock stopped, so that no timeout in the guest fires because of it.
    pub async fn stopped_during(&self, wait: impl Future<Output = ()>) {
        self.now();
        let before = self.0.lock().now;
        wait.await;
        self.now();
        self.0.lock().now = before;
    }
}

impl HostMonotonicClock for MonotonicClock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        let mut state = self.0.lock();
        let (time_open, uptime) = (state.gate.as_ref().map(|gate| gate.time_open()), uptime());
        let passed = match time_open.zip(state.last_time_open) {
            Some((time_open, last)) => time_open.saturating_sub(last),
            None => uptime.saturating_sub(state.last_uptime),
        };
        state.now += passed;
        (state.last_time_open, state.last_uptime) = (time_open, uptime);
        state.now.as_nanos().try_into().unwrap_or(u64::MAX)
    }
}
