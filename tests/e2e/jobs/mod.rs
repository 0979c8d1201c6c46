//! What nodes promise about jobs and plugins.

mod batches;
mod bytes;
mod containment;
mod crashes;
mod debounce;
mod expiry;
mod groups;
mod identity;
mod memory;
mod memory_budget;
mod outages;
mod parking;
mod partitions;
mod readmes;
mod reload;
mod retention;
mod retries;
mod stopping;
mod tenants;
mod unreadable;
mod waiting_for;

use serde_json::{Value, json};

use crate::harness::*;

/// A site whose plugin `probe` has a clock.
fn site_with_probe(store: Store, configuration: &str) -> Site {
    let site = Site::new(store);
    site.configure(configuration);
    site.plugin("probe", "probe-wasip1");
    site
}

/// A job that runs for minutes after [`make_work_slow`], and ends at once after [`make_work_quick`].
fn work() -> Value {
    json!({"task": "work", "payload_text": "sleep 600000"})
}

fn make_work_slow(site: &Site) {
    site.plugin("work", "command-wasip1");
}

fn make_work_quick(site: &Site) {
    site.plugin("work", "probe-wasip1");
}

/// `job` with more fields.
fn with(mut job: Value, fields: Value) -> Value {
    job.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    job
}

fn time(value: &Value) -> jiff::Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

/// Waits until the store's clock has moved on, for a test that something does not happen meanwhile.
fn wait_on_store_clock(site: &Site, seconds: i64) {
    let end = time(&site.status()["now"]) + jiff::SignedDuration::from_secs(seconds);
    until("the time has passed", || time(&site.status()["now"]) >= end);
}

/// Waits until `count` jobs have succeeded, and checks that none needed a second attempt.
#[track_caller]
fn await_first_attempt_successes(site: &Site, count: usize) -> Vec<Value> {
    until("every job has succeeded, or one has failed", || {
        site.count("succeeded") == count as u64 || site.count("dead") + site.count("retrying") > 0
    });
    let jobs = site.jobs(&[]);
    assert_eq!(jobs.len(), count);
    jobs.iter().for_each(|job| assert!(job["state"] == "succeeded" && job["attempt"] == 1, "{job}"));
    jobs
}

/// Waits until `job show` gives this reason for the job's wait. Gives the whole of `waiting_for`.
#[track_caller]
fn await_waiting_for(site: &Site, id: &str, reason: &str) -> Value {
    eventually(&format!("job {id} waits for `{reason}`"), || {
        Some(site.job(id)["waiting_for"].take()).filter(|waiting_for| waiting_for["reason"] == reason)
    })
}

/// The sum of a metric's lines that hold `label`.
fn metric(api: &Api, name: &str, label: &str) -> f64 {
    let text = api.get("/metrics").body;
    let is_named =
        |line: &&str| line.split([' ', '{']).next() == Some(&format!("thallo_{name}")) && line.contains(label);
    text.lines().filter(is_named).map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

/// The entry of `plugin list` for a plugin. It comes from the only node, or from the folder if no node runs.
fn listed(site: &Site, plugin: &str) -> Option<Value> {
    site.json(&["plugin", "list"]).into_iter().find(|listed| listed["name"] == plugin)
}

/// Drops a built plugin in as `name`, and waits until the only node serves it. Gives its digest.
#[track_caller]
fn replace(site: &Site, name: &str, built: &str) -> String {
    use sha2::Digest;
    let digest = format!("{:x}", sha2::Sha256::digest(std::fs::read(guest(built)).unwrap()));
    site.plugin(name, built);
    until("the node serves the new file", || listed(site, name).is_some_and(|listed| listed["digest"] == *digest));
    digest
}
