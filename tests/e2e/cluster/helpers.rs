//! What tests of several nodes share: jobs whose steps show in a node's log, and readings of `status`.

use std::ops::Range;

use serde_json::{Value, json};

use crate::harness::{Process, Site, Store, eventually, until};

/// For tests that wait for one node's lease to run out, while the others must keep theirs.
pub const LEASE: &str = "[node]\nheartbeat = \"200ms\"\nlease = \"3s\"\n";

pub fn site(store: Store, config: &str) -> Site {
    with_probe(Site::new(store), config)
}

/// Adds the probe, and has nodes log what their guests do.
pub fn with_probe(mut site: Site, config: &str) -> Site {
    site.env.push(("THALLO_LOG", "info,thallo::capability::log=debug".into()));
    site.configure(config);
    site.plugin("probe", "probe-wasip2");
    site
}

pub fn pace(steps: u64, ms: u64) -> Value {
    json!({"task": "probe.pace", "payload": {"steps": steps, "ms": ms}})
}

/// A job that takes steps until it is cancelled.
pub fn endless() -> Value {
    pace(1_000_000, 100)
}

pub fn with(mut job: Value, field: &str, value: impl Into<Value>) -> Value {
    job[field] = value.into();
    job
}

/// The steps of a job that a node has logged. A job that started twice has two first steps.
pub fn steps(node: &Process, id: &str) -> Vec<u64> {
    let (log, job) = (node.log(), format!("{id:?}"));
    let lines = log.lines().filter(|line| line.contains(&job));
    lines.filter_map(|line| line.split_once(" step ")?.1.split(' ').next()?.parse().ok()).collect()
}

#[track_caller]
pub fn await_next_step(node: &Process, id: &str) {
    let before = steps(node, id).len();
    until(&format!("job {id} takes a step"), || steps(node, id).len() > before);
}

/// Waits until the job goes on, on one of `nodes`, and checks that it has started only once.
#[track_caller]
pub fn assert_goes_on(nodes: &[Process], id: &str) {
    let all = || nodes.iter().flat_map(|node| steps(node, id)).collect::<Vec<_>>();
    let before = all().len();
    until(&format!("job {id} goes on"), || all().len() > before);
    assert_eq!(all().iter().filter(|step| **step == 1).count(), 1, "job {id} was restarted");
}

/// When a `pace` job ran, by its guest's clock.
#[track_caller]
pub fn span(job: &Value) -> Range<u64> {
    let at = |index: usize| job["result"][index].as_u64().unwrap_or_else(|| panic!("no result: {job}"));
    at(0)..at(1)
}

/// Runs one job to its end, and gives the name of its node.
#[track_caller]
pub fn served_by(site: &Site, queue: &str) -> String {
    let job = site.json(&["enqueue", "probe", "--queue", queue, "--wait", "--wait-timeout", "2m"]).remove(0);
    job["node"].as_str().unwrap().into()
}

/// The entry of `list` whose `key` is `value`, or null.
pub fn find(list: &Value, key: &str, value: &str) -> Value {
    list.as_array().into_iter().flatten().find(|entry| entry[key] == value).cloned().unwrap_or_default()
}

/// What a node reports of one partition.
#[track_caller]
pub fn pool(site: &Site, node: &str, partition: &str) -> Value {
    find(&find(&site.status()["nodes"], "name", node)["pools"], "partition", partition)
}

#[track_caller]
pub fn await_pool(site: &Site, node: &str, partition: &str, key: &str, value: impl Into<Value>) {
    let value = value.into();
    until(&format!("{partition} on {node} has {key} {value}"), || pool(site, node, partition)[key] == value);
}

/// Waits until the node `name` is the leader, and returns its term.
#[track_caller]
pub fn await_leader(site: &Site, name: &str) -> i64 {
    eventually(&format!("{name} leads"), || {
        let status = site.status();
        status["term"].as_i64().filter(|_| status["leader"] == name)
    })
}
