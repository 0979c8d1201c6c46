//! Runs BullMQ's side of the benchmark, through `bullmq.cjs`.

use std::process::Command;
use std::time::Duration;

use crate::harness::{Process, RedisServer, root};
use crate::measure::{self, Drain, Fill, output};

fn script(step: &str, arguments: &[u64]) -> Command {
    let mut command = Command::new("node");
    command.env("NODE_PATH", root().join(".tools/bullmq/node_modules"));
    command.arg(root().join("tests/bench/bullmq.cjs")).arg(step).args(arguments.iter().map(u64::to_string));
    command
}

pub fn version() -> String {
    output(&mut script("version", &[])).trim().into()
}

/// Stores additions with `padding` more bytes each, runs them, and checks the results.
pub fn additions(redis: &RedisServer, jobs: u64, padding: u64, concurrency: u64) -> (Fill, Drain) {
    measure::flush_redis(redis);
    let step = |name, setting| script(name, &[redis.port().into(), jobs, setting]);
    let send = || Duration::from_micros(output(&mut step("enqueue", padding)).trim().parse().unwrap());
    let costs = (measure::fill(redis, jobs, send), measure::drain(redis, jobs, &mut step("drain", concurrency)));
    let results = output(&mut step("results", 0));
    measure::check_sums(results.lines().map(|line| serde_json::from_str(line).unwrap()).collect(), jobs);
    costs
}

/// The microseconds from each enqueue to its handler's start, in the order of sending.
pub fn latencies(redis: &RedisServer, jobs: u64, pause: Duration, concurrency: u64) -> Vec<f64> {
    measure::flush_redis(redis);
    let step = |name, setting| script(name, &[redis.port().into(), jobs, setting]);
    let mut worker = Process::start(&mut step("listen", concurrency));
    worker.await_log("ready");
    output(&mut step("trickle", pause.as_millis() as u64));
    worker.finish().stdout.lines().map(|line| line.parse().unwrap()).collect()
}

/// The microseconds from each of `jobs` enqueues to its handler's start, while a worker works through a flood.
pub fn waits_beside_flood(redis: &RedisServer, flood: u64, jobs: u64) -> Vec<f64> {
    measure::flush_redis(redis);
    output(&mut script("enqueue", &[redis.port().into(), flood, 0]));
    let mut worker = Process::start(&mut script("flooded", &[redis.port().into(), flood + jobs, 100]));
    worker.await_log("ready");
    output(&mut script("trickle", &[redis.port().into(), jobs, 10]));
    worker.finish().stdout.lines().map(|line| line.parse().unwrap()).collect()
}

/// The time that `count` flows of the shape `step` take together, in a worker that has run such flows before.
pub fn flows(redis: &RedisServer, step: &str, count: u64, concurrency: u64) -> Duration {
    measure::flush_redis(redis);
    let printed = output(&mut script(step, &[redis.port().into(), count, concurrency]));
    Duration::from_micros(printed.trim().parse().unwrap())
}
