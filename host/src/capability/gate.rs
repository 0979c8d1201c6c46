//! Suspends guests while their node's lease is in doubt.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::uptime;

/// Open until a deadline. It shuts by itself, so a node that was frozen finds it shut on waking.
pub struct Gate {
    /// When it shuts or last shut, in nanoseconds of `uptime()`. Written only under `time_shut`'s lock.
    deadline: AtomicU64,
    /// How long it was shut in all, before `deadline`.
    time_shut: Mutex<Duration>,
    opened: Notify,
}

impl Gate {
    pub fn closed() -> Arc<Self> {
        Arc::new(Self { deadline: AtomicU64::new(0), time_shut: Mutex::default(), opened: Notify::new() })
    }

    pub fn always_open() -> Arc<Self> {
        let gate = Self::closed();
        gate.open_until(Duration::MAX);
        gate
    }

    /// Replaces the deadline, which is on `uptime()`. One that has passed shuts the gate.
    pub fn open_until(&self, deadline: Duration) {
        let mut time_shut = self.time_shut.lock();
        let now = uptime();
        *time_shut += now.saturating_sub(self.deadline());
        self.deadline.store(deadline.max(now).as_nanos().try_into().unwrap_or(u64::MAX), Ordering::SeqCst);
        drop(time_shut);
        self.opened.notify_waiters();
    }

    pub fn is_open(&self) -> bool {
        uptime() < self.deadline()
    }

    /// Waits until the gate is open.
    pub async fn passed(&self) {
        while !self.is_open() {
            // Looking again once subscribed catches an opening in between.
            let opened = self.opened.notified();
            if !self.is_open() {
                opened.await;
            }
        }
    }

    /// Runs `work` only while the gate is open, so that a call which waits for a connection is not sent once it shuts.
    pub async fn hold<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            self.passed().await;
            let stretch =
                poll_fn(|cx| if self.is_open() { work.as_mut().poll(cx).map(Some) } else { Poll::Ready(None) });
            if let Some(output) = stretch.await {
                return output;
            }
        }
    }

    /// Waits until the gate has been open for `duration` more, in any number of stretches.
    pub async fn sleep(&self, duration: Duration) {
        let end = self.time_open().saturating_add(duration);
        while let Some(left) = end.checked_sub(self.time_open()) {
            tokio::time::sleep(left).await;
            self.passed().await;
        }
    }

    /// A clock that stands still while the gate is shut.
    pub fn time_open(&self) -> Duration {
        let time_shut = self.time_shut.lock();
        uptime().min(self.deadline()).saturating_sub(*time_shut)
    }

    fn deadline(&self) -> Duration {
        Duration::from_nanos(self.deadline.load(Ordering::SeqCst))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const STRETCH: Duration = Duration::from_millis(20);

    #[tokio::test]
    async fn it_shuts_by_itself_and_its_clock_stops_at_the_deadline() {
        let gate = Gate::closed();
        gate.open_until(uptime() + STRETCH);
        tokio::time::sleep(STRETCH * 3).await;
        assert!(!gate.is_open());
        let time_open = gate.time_open();
        assert!(time_open <= STRETCH);
        gate.open_until(Duration::ZERO);
        assert_eq!(gate.time_open(), time_open);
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
