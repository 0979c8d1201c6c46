//! A cap on the memory of a process that a test has started, so that a leak fails the test and spares the machine.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::{Process, Site};

const POLL_PERIOD: Duration = Duration::from_millis(10);

/// Watches a process's resident size, and kills the process once that is past the cap. Dropping this then fails the
/// test. The process's children do not count.
#[must_use = "the process is watched only until this is dropped"]
pub struct MemoryCap {
    pid: u32,
    cap_mib: u64,
    peak_mib: Arc<AtomicU64>,
    /// The watching thread stops when the sender is dropped.
    watcher: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Site {
    /// Has its processes give freed memory back at once. The allocator otherwise keeps that for a second, so the peak of
    /// a quick series of requests would depend on the machine's speed.
    pub fn returning_freed_memory(mut self) -> Self {
        self.env.push(("MIMALLOC_PURGE_DELAY", "0".into()));
        self
    }
}

impl Process {
    pub fn cap_memory(&self, cap_mib: u64) -> MemoryCap {
        let (pid, peak_mib, (stop, stopped)) = (self.pid(), Arc::<AtomicU64>::default(), mpsc::channel());
        let peak = peak_mib.clone();
        let watch = move || {
            while let Some(mib) = resident_mib(pid) {
                peak.fetch_max(mib, Relaxed);
                if mib > cap_mib {
                    // This fails only if the process has just ended.
                    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL);
                    return;
                }
                if stopped.recv_timeout(POLL_PERIOD) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        };
        MemoryCap { pid, cap_mib, peak_mib, watcher: Some((stop, thread::spawn(watch))) }
    }
}

impl MemoryCap {
    /// The largest resident size so far.
    pub fn peak_mib(&self) -> u64 {
        let is_watched = self.watcher.as_ref().is_some_and(|(_, thread)| !thread.is_finished());
        let now = is_watched.then(|| resident_mib(self.pid)).flatten().unwrap_or(0);
        self.peak_mib.fetch_max(now, Relaxed).max(now)
    }
}

impl Drop for MemoryCap {
    fn drop(&mut self) {
        let (peak, cap) = (self.peak_mib(), self.cap_mib);
        if let Some((stop, thread)) = self.watcher.take() {
            drop(stop);
            thread.join().unwrap();
        }
        if peak > cap {
            let message = format!("the process reached {peak} MiB, past the test's cap of {cap} MiB");
            // A test whose process was killed has often failed already, and a second panic would abort every test.
            assert!(thread::panicking(), "{message}");
            eprintln!("{message}");
        }
    }
}

/// The peak that the kernel has recorded, so that no spike between two polls is missed. None once the process has ended.
#[cfg(target_os = "linux")]
fn resident_mib(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
    let kib = field("VmHWM:").or_else(|| field("VmRSS:"))?;
    Some(kib.trim().trim_end_matches(" kB").parse::<u64>().ok()? >> 10)
}

/// The present size. None once the process has ended.
#[cfg(not(target_os = "linux"))]
fn resident_mib(pid: u32) -> Option<u64> {
    let listed = std::process::Command::new("ps").args(["-o", "rss=", "-p", &pid.to_string()]).output().ok()?;
    Some(String::from_utf8_lossy(&listed.stdout).trim().parse::<u64>().ok()? >> 10)
}
