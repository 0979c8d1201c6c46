//! The HTTP API and the telemetry, as a program outside sees them.

mod access;
mod control;
mod document;
mod enqueue;
mod idempotency;
mod large_answers;
mod large_input;
mod lists;
mod probes;
mod telemetry;

use serde_json::{Value, json};

use crate::harness::*;

/// A site with the probe, and a node that serves HTTP.
fn serving_node(store: Store, config: &str) -> (Site, Process, Api) {
    let site = Site::new(store);
    site.configure(config);
    site.plugin("probe", "probe-wasip2");
    let (node, api) = site.serve("a");
    (site, node, api)
}

/// One field of each element.
fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|entry| entry[field].as_str().unwrap()).collect()
}

#[track_caller]
fn await_count(api: &Api, state: &str, count: u64) {
    until(&format!("{count} jobs are {state}"), || {
        let status = api.get("/v1/status").json(200);
        status["queues"].as_array().unwrap().iter().map(|queue| queue[state].as_u64().unwrap()).sum::<u64>() == count
    });
}
