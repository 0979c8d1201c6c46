//! Times an attempt, and stops it at its timeout.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use thallo_core::job::Usage;

use super::Call;
use super::error::Fault;
use crate::clock::{thread_cpu_time, uptime};

/// The least time between two looks at the timeout of a job that waits for memory.
const WAITING_POLL_PERIOD: Duration = Duration::from_millis(100);

/// Runs `work` once the job's gate is open, until it has run for the job's timeout. The time when the gate is closed does
/// not count, nor does a wait for memory.
pub async fn run_timed<T>(
    call: &Call,
    mut work: impl Future<Output = Result<T, Fault>> + Unpin,
) -> (Result<T, Fault>, Usage) {
    call.gate.passed().await;
    let (mut meter, mut timeout) = (Meter::default(), pin!(time_out(call)));
    let ended = poll_fn(|cx| {
        // Most jobs end in their first poll, and so never set a timer.
        if let Poll::Ready(ended) = meter.poll(call, &mut work, cx) {
            return Poll::Ready(ended);
        }
        timeout.as_mut().poll(cx).map(|()| {
            // The guest traps where it is, which leaves its stack with the probe. If it does not, dropping `work` ends it.
            call.probe.stop_during(|| drop(meter.poll(call, &mut work, cx)));
            Err(Fault::Timeout(call.timeout))
        })
    });
    let ended = ended.await;
    let usage = Usage {
        attempt: call.attempt(),
        cpu_micros: meter.cpu.as_micros() as u64,
        host_wait_micros: meter.host_wait.as_micros() as u64,
        peak_memory_bytes: call.probe.peak_memory.load(Relaxed) as u64,
    };
    (ended, usage)
}

async fn time_out(Call { gate, memory_wait, timeout, .. }: &Call) {
    let end = memory_wait.time_running(gate).saturating_add(*timeout);
    while let Some(left) = end.checked_sub(memory_wait.time_running(gate)) {
        // The job's clock stands still while it waits, so a job with little time left would otherwise spin here.
        gate.sleep(if memory_wait.is_waiting() { left.max(WAITING_POLL_PERIOD) } else { left }).await;
    }
}

#[derive(Default)]
struct Meter {
    cpu: Duration,
    host_wait: Duration,
    /// The uptime at which the last poll ended.
    paused_at: Option<Duration>,
}

impl Meter {
    /// Reading a thread's CPU time is a system call, which would slow a short job by a tenth. So the first poll, which
    /// lasts for a tick at most, counts with all the time that it takes.
    fn poll<F: Future + Unpin>(&mut self, call: &Call, work: &mut F, cx: &mut Context<'_>) -> Poll<F::Output> {
        let (start, cpu_before) = (uptime(), self.paused_at.map(|_| thread_cpu_time()));
        if let Some(paused_at) = self.paused_at.filter(|_| !call.probe.has_yielded.swap(false, Relaxed)) {
            self.host_wait += start.saturating_sub(paused_at);
        }
        let polled = Pin::new(work).poll(cx);
        let end = *self.paused_at.insert(uptime());
        self.cpu += cpu_before.map_or(end.saturating_sub(start), |before| thread_cpu_time().saturating_sub(before));
        polled
    }
}
