//! Measures the figures of docs/reference/cluster.md: how soon work resumes, and how soon a cancelled job ends.

use std::time::{Duration, UNIX_EPOCH};

use super::election::ON_LEADER;
use super::helpers::*;
use crate::harness::{Signal, Site, Store, eventually};

const ROUNDS: u32 = 10;

#[test]
#[ignore = "a measurement that takes six minutes"]
fn measure() {
    for store in Store::ALL {
        report(store, "SIGKILL", |round| takeover(store, Signal::KILL, round));
        report(store, "SIGTERM", |round| takeover(store, Signal::TERM, round));
        let site = site(store, "");
        let _node = site.node("a");
        report(store, "cancel", |_| cancellation(&site));
    }
}

fn report(store: Store, what: &str, measure: impl FnMut(u32) -> Duration) {
    let mut times: Vec<_> = (0..ROUNDS).map(measure).map(|time| time.as_millis()).collect();
    times.sort();
    println!("{store:?}, {what}: median {} ms, worst {} ms", times[times.len() / 2], times[times.len() - 1]);
}

/// Measures the time from signalling the leader until a guest starts on the standby.
fn takeover(store: Store, signal: Signal, round: u32) -> Duration {
    let site = site(store, &format!("{ON_LEADER}concurrency = 4\n"));
    let leader = site.node("a");
    await_leader(&site, "a");
    let _standby = site.node("b");
    let last = site.enqueue_all(vec![pace(1, 20); 1500]).pop().unwrap();
    // Each round sends the signal at another point between two heartbeats.
    std::thread::sleep(Duration::from_secs(2) + Duration::from_secs(1) * round / ROUNDS);
    assert_eq!(site.job(&last)["state"], "ready");
    let struck = UNIX_EPOCH.elapsed().unwrap();
    leader.signal(signal);
    std::thread::sleep(Duration::from_secs(1));
    eventually("the standby works", || pool(&site, "b", "default")["finished"].as_u64().filter(|count| *count > 8));
    let jobs = site.jobs(&["--state", "succeeded"]);
    let first = jobs.iter().filter(|job| job["node"] == "b").map(|job| span(job).start).min().unwrap();
    Duration::from_micros(first) - struck
}

/// Measures the time from the start of `thallo job cancel` until a guest that only computes has stopped.
fn cancellation(site: &Site) -> Duration {
    let id = site.enqueue(serde_json::json!({"task": "probe.spin"}));
    await_pool(site, "a", "default", "running", 1);
    let asked = jiff::Timestamp::now();
    site.ok(&["job", "cancel", &id]);
    let ended = site.await_state(&id, "cancelled")["finished_at"].as_str().unwrap().parse::<jiff::Timestamp>();
    await_pool(site, "a", "default", "running", 0);
    ended.unwrap().duration_since(asked).unsigned_abs()
}
