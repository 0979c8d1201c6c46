//! Suspends guests while their node's lease is in doubt.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, AtomicU64, Ordering};
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::uptime;

/// Guests run only while their gate is open, which it is until a deadline. Closing takes no action, so a node that was
/// frozen past the deadline finds the gate closed when it wakes.
pub struct Gate {
    /// When the gate closes or last closed, in nanoseconds of `uptime()`. Written only under the lock of `time_closed`.
    deadline: AtomicU64,
    /// The total time for which the gate was closed before `deadline`.
    time_closed: Mutex<Duration>,
    opened: Notify,
    /// How many of the jobs behind this gate, which are those of one pool, wait for memory.
    memory_waiters: AtomicIsize,
    /// The length of the node's lease. None for a gate that follows no lease, as under `thallo exec`.
    lease: Option<Duration>,
}

/// Tells whether a gate has closed since some moment, however briefly.
#[derive(Clone)]
pub struct GateWatch {
    gate: Arc<Gate>,
    /// The gate's `time_closed` at that moment.
    time_closed: Duration,
}

impl Gate {
    pub fn closed() -> Arc<Self> {
        Self::new(None)
    }

    /// A closed gate, for a node whose lease has this length.
    pub fn for_lease(lease: Duration) -> Arc<Self> {
        Self::new(Some(lease))
    }

    fn new(lease: Option<Duration>) -> Arc<Self> {
        Arc::new(Self {
            deadline: AtomicU64::new(0),
            time_closed: Mutex::default(),
            opened: Notify::new(),
            memory_waiters: AtomicIsize::new(0),
            lease,
        })
    }

    pub fn always_open() -> Arc<Self> {
        let gate = Self::closed();
        gate.open_until(Duration::MAX);
        gate
    }

    /// Replaces the deadline, which is a value of `uptime()`. A deadline in the past closes the gate.
    pub fn open_until(&self, deadline: Duration) {
        let mut time_closed = self.time_closed.lock();
        let now = uptime();
        *time_closed += now.saturating_sub(self.deadline());
        self.deadline.store(deadline.max(now).as_nanos().try_into().unwrap_or(u64::MAX), Ordering::SeqCst);
        drop(time_closed);
        self.opened.notify_waiters();
    }

    pub fn lease(&self) -> Option<Duration> {
        self.lease
    }

    /// Waits until the gate is open, and starts to watch it.
    pub async fn watch(self: &Arc<Self>) -> GateWatch {
        self.passed().await;
        GateWatch { gate: self.clone(), time_closed: *self.time_closed.lock() }
    }

    pub fn is_open(&self) -> bool {
        uptime() < self.deadline()
    }

    /// Waits until the gate is open.
    pub async fn passed(&self) {
        while !self.is_open() {
            // Check again after subscribing, or an opening between the first check and the subscription would be
            // missed.
            let opened = self.opened.notified();
            if !self.is_open() {
                opened.await;
            }
        }
    }

    /// Polls `work` only while the gate is open. A request that was waiting for a connection is thus not sent after the
    /// gate has closed.
    pub async fn run_while_open<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            self.passed().await;
            let polling =
                poll_fn(|cx| if self.is_open() { work.as_mut().poll(cx).map(Some) } else { Poll::Ready(None) });
            if let Some(output) = polling.await {
                return output;
            }
        }
    }

    /// Sleeps for `duration`, not counting the time for which the gate is closed.
    pub async fn sleep(&self, duration: Duration) {
        let end = self.time_open().saturating_add(duration);
        while let Some(left) = end.checked_sub(self.time_open()) {
            tokio::time::sleep(left).await;
            self.passed().await;
        }
    }

    /// The total time for which the gate has been open: a clock that stops while the gate is closed.
    pub fn time_open(&self) -> Duration {
        let time_closed = self.time_closed.lock();
        uptime().min(self.deadline()).saturating_sub(*time_closed)
    }

    pub fn has_memory_waiters(&self) -> bool {
        self.memory_waiters.load(Ordering::Relaxed) > 0
    }

    pub(super) fn count_memory_waiter(&self, change: isize) {
        self.memory_waiters.fetch_add(change, Ordering::Relaxed);
    }

    fn deadline(&self) -> Duration {
        Duration::from_nanos(self.deadline.load(Ordering::SeqCst))
    }
}

impl GateWatch {
    pub fn has_closed(&self) -> bool {
        let time_closed = self.gate.time_closed.lock();
        !self.gate.is_open() || *time_closed != self.time_closed
    }

    /// Runs `work`, but drops it and gives None once the gate has closed. A gate that is closed ahead of its deadline is
    /// noticed by that deadline.
    pub async fn run_until_closed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let closed = async {
            while !self.has_closed() {
                tokio::time::sleep(self.gate.deadline().saturating_sub(uptime())).await;
            }
        };
        tokio::select! {
            biased;
            () = closed => None,
            output = self.gate.run_while_open(work) => Some(output),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const OPEN_FOR: Duration = Duration::from_millis(20);

    #[tokio::test]
    async fn the_gate_closes_by_itself_and_its_clock_stops_at_the_deadline() {
        let gate = Gate::closed();
        gate.open_until(uptime() + OPEN_FOR);
        tokio::time::sleep(OPEN_FOR * 3).await;
        assert!(!gate.is_open());
        let time_open = gate.time_open();
        assert!(time_open <= OPEN_FOR);
        gate.open_until(Duration::ZERO);
        assert_eq!(gate.time_open(), time_open);
    }

    #[tokio::test]
    async fn a_watch_stops_its_work_at_the_deadline_and_remembers_that_after_the_gate_reopens() {
        let gate = Gate::always_open();
        let watch = gate.watch().await;
        assert_eq!(watch.run_until_closed(async { 1 }).await, Some(1));
        gate.open_until(uptime() + OPEN_FOR);
        assert_eq!(watch.run_until_closed(std::future::pending::<()>()).await, None);
        gate.open_until(Duration::MAX);
        assert!(watch.has_closed() && !gate.watch().await.has_closed());
    }

    #[test]
    fn a_waiter_passes_only_once_it_opens() {
        let gate = Gate::always_open();
        gate.open_until(Duration::ZERO);
        let mut passed = pin!(gate.passed());
        assert!(passed.as_mut().now_or_never().is_none());
        gate.open_until(uptime());
        assert!(passed.as_mut().now_or_never().is_none());
        gate.open_until(Duration::MAX);
        assert!(passed.now_or_never().is_some());
    }
}
