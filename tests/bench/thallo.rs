//! Thallo's turn.

use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use crate::harness::{RedisServer, Site};
use crate::workload::Workload;
use crate::{check, output, rate};

#[derive(Deserialize)]
struct Done {
    payload: Pair,
    result: u64,
}

#[derive(Deserialize)]
struct Pair {
    a: u64,
}

/// Gives jobs a second.
pub fn drain(binary: &Path, redis: &RedisServer, workload: &Workload, jobs: u64) -> f64 {
    run(binary, redis, "[partition.default]\n", workload.configuration, jobs, |site| {
        let line = |n| {
            let mut job = (workload.fields)(n);
            (job["task"], job["payload"]) = (json!("math.add"), json!({"a": n, "b": 1}));
            format!("{job}\n")
        };
        site.write("jobs.jsonl", (0..jobs).map(line).collect::<String>());
        output(&mut site.command(&["enqueue", "--file", "jobs.jsonl"]));
    })
}

/// Times the backlog that `fill` makes. The configuration is the open table `partition`, and then `rest`.
pub fn run(
    binary: &Path,
    redis: &RedisServer,
    partition: &str,
    rest: &str,
    jobs: u64,
    fill: impl FnOnce(&Site),
) -> f64 {
    redis.query::<()>(&["FLUSHALL", "SYNC"]);
    let mut site = Site::at(&redis.url());
    site.program = binary.into();
    site.configure(&format!("{partition}keep_finished = {{ count = {jobs} }}\n{rest}"));
    site.plugin("math", "math");
    // This fills the cache of compiled code.
    site.ok(&["check"]);
    fill(&site);

    let rate = rate(jobs, &mut site.command(&["run", "--until-idle"]));

    let listed = output(&mut site.command(&["job", "list", "--state", "succeeded", "--all", "--json"]));
    let done = listed.lines().map(|line| serde_json::from_str::<Done>(line).unwrap());
    check(done.map(|job| (job.payload.a, job.result)).collect(), jobs);
    rate
}
