//! `thallo:plugin/poll`: one wait on a job's streams and background calls.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use wasmtime_wasi::HostMonotonicClock;

use super::bindings::thallo::plugin::poll::{Events, Host};
use super::recording::Clock;
use super::{Capabilities, Gate};

impl Host for Capabilities {
    async fn wait(&mut self, wanted: Vec<Events>, timeout_ns: Option<u64>) -> Vec<Events> {
        let gate = self.gate();
        let ready = poll_fn(|cx| {
            let found: Vec<_> = wanted.iter().filter_map(|wanted| self.pending.poll(wanted, cx)).collect();
            if found.is_empty() { Poll::Pending } else { Poll::Ready(found) }
        });
        let timeout = async {
            match timeout_ns {
                // A timer would round up to a millisecond. Yielding still lets the job's own tasks run.
                Some(0) => tokio::task::yield_now().await,
                // A suspended job's streams stand still, so that time must not count toward their timeouts.
                Some(nanoseconds) => gate.sleep(Duration::from_nanos(nanoseconds)).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            found = ready => found,
            () = timeout => Vec::new(),
        }
    }

    fn monotonic_ns(&mut self) -> u64 {
        let now = self.monotonic.now();
        self.tape.as_ref().map_or(now, |tape| tape.clock(Clock::Monotonic, Duration::from_nanos(now)).as_nanos() as u64)
    }
}

impl Capabilities {
    fn gate(&self) -> Arc<Gate> {
        self.call.as_ref().map_or_else(Gate::always_open, |call| call.gate.clone())
    }
}
