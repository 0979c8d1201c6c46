//! BullMQ's turn, through `bullmq.cjs`.

use std::process::Command;

use crate::harness::{RedisServer, root};
use crate::{check, output, rate};

fn script(step: &str) -> Command {
    let mut command = Command::new("node");
    command.env("NODE_PATH", root().join(".tools/bullmq/node_modules"));
    command.arg(root().join("tests/bench/bullmq.cjs")).arg(step);
    command
}

pub fn version() -> String {
    output(&mut script("version")).trim().into()
}

/// Gives jobs a second.
pub fn drain(redis: &RedisServer, concurrency: u32, jobs: u64) -> f64 {
    redis.query::<()>(&["FLUSHALL", "SYNC"]);
    let args = [redis.port().to_string(), jobs.to_string(), concurrency.to_string()];
    output(script("enqueue").args(&args));
    let rate = rate(jobs, script("drain").args(&args));
    let results = output(script("results").args(&args));
    check(results.lines().map(|line| serde_json::from_str(line).unwrap()).collect(), jobs);
    rate
}
