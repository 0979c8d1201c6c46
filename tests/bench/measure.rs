//! The measurements, which are the same for both runners.

use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::harness::RedisServer;

pub const MIB: f64 = (1 << 20) as f64;
/// Both producers send this many jobs in a call, and wait for its answer.
pub const BATCH: u64 = 1000;

/// What storing a backlog cost.
#[derive(Clone, Copy, Default)]
pub struct Fill {
    pub rate: f64,
    pub bytes_per_job: f64,
}

/// What running a backlog cost.
#[derive(Clone, Copy, Default)]
pub struct Drain {
    pub rate: f64,
    pub peak_mib: f64,
    pub micros_per_job: f64,
    pub redis_micros_per_job: f64,
}

/// Measures `send`, which must enqueue `jobs` jobs and return how long that took.
pub fn fill(redis: &RedisServer, jobs: u64, send: impl FnOnce() -> Duration) -> Fill {
    let used = || info::<f64>(redis, "used_memory") - info::<f64>(redis, "mem_not_counted_for_evict");
    let (before, took) = (used(), send());
    Fill { rate: jobs as f64 / took.as_secs_f64(), bytes_per_job: (used() - before) / jobs as f64 }
}

/// Runs a worker, and measures it from the start of its process to its exit.
pub fn drain(redis: &RedisServer, jobs: u64, worker: &mut Command) -> Drain {
    let cpu = || redis_seconds(redis);
    let (cpu_before, children_before, start) = (cpu(), children_seconds(), Instant::now());
    let child = worker.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let (pid, (running, ended)) = (child.id(), mpsc::channel::<()>());
    let watcher = std::thread::spawn(move || {
        let mut peak = 0.0;
        while ended.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
            peak = peak_mib(pid).unwrap_or(peak);
        }
        peak
    });
    let (output, took) = (child.wait_with_output().unwrap(), start.elapsed());
    drop(running);
    assert!(output.status.success(), "{worker:?}: {}", String::from_utf8_lossy(&output.stderr));
    Drain {
        rate: jobs as f64 / took.as_secs_f64(),
        peak_mib: watcher.join().unwrap(),
        micros_per_job: (children_seconds() - children_before) * 1e6 / jobs as f64,
        redis_micros_per_job: (cpu() - cpu_before) * 1e6 / jobs as f64,
    }
}

/// The CPU time of this process's children that have ended. Linux counts it in hundredths of a second.
fn children_seconds() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    fields.skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// The CPU time of a running process, with that of its threads that have ended.
pub fn cpu_seconds(pid: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// The CPU time that Redis has used.
pub fn redis_seconds(redis: &RedisServer) -> f64 {
    info::<f64>(redis, "used_cpu_sys") + info::<f64>(redis, "used_cpu_user")
}

/// The peak resident memory of a process, or None if it has ended.
pub fn peak_mib(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kib * 1024.0 / MIB)
}

/// Empties Redis, and its append-only file, so that the disk's cache does not grow from run to run.
pub fn flush_redis(redis: &RedisServer) {
    redis.query::<()>(&["FLUSHALL", "SYNC"]);
    if info::<u8>(redis, "aof_enabled") == 1 {
        redis.query::<()>(&["BGREWRITEAOF"]);
        crate::harness::until("the file is rewritten", || info::<u8>(redis, "aof_rewrite_in_progress") == 0);
    }
}

pub fn info<T: redis::FromRedisValue>(redis: &RedisServer, field: &str) -> T {
    redis.query::<redis::InfoDict>(&["INFO"]).get(field).unwrap()
}

/// The stdout of a command that must succeed.
pub fn output(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Checks that there is one result for each job, and that job N returned N + 1.
pub fn check_sums(mut results: Vec<(u64, u64)>, jobs: u64) {
    results.sort_unstable();
    assert!(results.into_iter().eq((0..jobs).map(|a| (a, a + 1))), "a result is missing or wrong");
}

pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

pub fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}

/// Formats the median, followed by each run's value.
pub fn format_runs(values: &[f64]) -> String {
    let number = |value: &f64| format!("{value:.*}", if *value < 100.0 { 2 } else { 0 });
    format!("{} ({})", number(&median(values)), values.iter().map(number).collect::<Vec<_>>().join(", "))
}
