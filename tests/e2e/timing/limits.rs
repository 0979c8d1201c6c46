//! Priorities, unique keys, rates, and fairness between groups.

use serde_json::{Value, json};

use super::millis;
use crate::harness::*;

on_every_store!(
    higher_priority_goes_first_but_not_within_a_group,
    a_duplicate_gets_the_first_jobs_id_until_that_ends,
    a_rate_holds_across_nodes_and_is_shared_by_queues,
    a_long_group_does_not_delay_a_short_one,
);

/// With one slot and a warm instance, `probe.count` numbers jobs in the order of their runs.
fn one_at_a_time(store: Store) -> Site {
    let site = Site::new(store);
    site.plugin("probe", "probe-unknown");
    site.configure("[partition.default]\nconcurrency = 1");
    site
}

fn higher_priority_goes_first_but_not_within_a_group(store: Store) {
    let site = one_at_a_time(store);
    let jobs = [(-1, None), (0, None), (1, Some("g")), (9, Some("g")), (5, None)];
    let ids = site.enqueue_all(
        jobs.map(|(priority, group)| json!({"task": "probe.count", "priority": priority, "group": group})),
    );
    site.drain();
    let runs: Vec<_> = ids.iter().map(|id| site.job(id)["result"].as_u64().unwrap()).collect();
    assert_eq!((runs[4], runs[2]), (1, 2), "{runs:?}");
    assert!(runs[1] < runs[0], "{runs:?}");
}

fn a_duplicate_gets_the_first_jobs_id_until_that_ends(store: Store) {
    let site = one_at_a_time(store);
    let offer =
        |args: &[&str]| site.json(&[&["enqueue", "probe.fatal", "\"no\"", "--unique"], args].concat()).remove(0);
    let (plain, lasting) = (offer(&["a"]), offer(&["b", "--unique-for", "1h"]));
    assert_eq!(offer(&["a"]), json!({"id": plain["id"], "duplicate": true}));
    site.drain();
    assert_eq!(site.count("dead"), 2);
    assert_eq!(offer(&["a"])["duplicate"], false);
    assert_eq!(offer(&["b"]), json!({"id": lasting["id"], "duplicate": true}));
}

fn a_rate_holds_across_nodes_and_is_shared_by_queues(store: Store) {
    let site = one_at_a_time(store);
    site.configure("[partition.default]\nqueues = [\"a\", \"b\"]\nrate = \"20/s\"");
    let _nodes = [site.node("x"), site.node("y")];
    // Only Redis counts its commands. Each exchange of a node calls SMEMBERS once.
    let exchanges = |redis: &RedisServer| -> i64 {
        let stats: String = redis.query(&["INFO", "commandstats"]);
        let calls = stats.split_once("cmdstat_smembers:calls=").map(|(_, rest)| rest.split(',').next().unwrap());
        calls.map_or(0, |calls| calls.parse().unwrap())
    };
    let (before, start) = (site.redis.as_ref().map(exchanges), std::time::Instant::now());
    site.enqueue_all((0..60).map(|n| json!({"task": "probe.count", "queue": if n < 50 { "a" } else { "b" }})));
    site.await_count("succeeded", 60);

    let mut jobs = site.jobs(&[]);
    jobs.sort_by_key(|job| millis(&job["started_at"]));
    let enqueued = jobs.iter().map(|job| millis(&job["enqueued_at"])).min().unwrap();
    for (job, turn) in jobs.iter().zip(0..) {
        // A claim may run 20 ms ahead, and each node's reading of the store's clock may be a little off.
        assert!(millis(&job["started_at"]) - enqueued > turn * 50 - 100, "job {turn} started early: {job}");
    }
    assert!(jobs[50..].iter().all(|job| job["queue"] == "a"), "the short queue waited for the long one");
    if let Some((before, after)) = before.zip(site.redis.as_ref().map(exchanges)) {
        assert!(after > before, "no exchange was counted");
        // Each node asks the store about once for each job. One that did not wait for the rate would ask thousands of
        // times a second.
        assert!(after - before < 200 * (start.elapsed().as_secs() as i64 + 1), "{} exchanges", after - before);
    }
}

fn a_long_group_does_not_delay_a_short_one(store: Store) {
    let site = one_at_a_time(store);
    let count = std::env::var("THALLO_TEST_JOBS").map_or(20_000, |count| count.parse().unwrap());
    let job = |group: &str| -> Value { json!({"task": "probe.count", "group": group}) };
    let ids = site.enqueue_all((0..count).map(|_| job("long")).chain([job("short")]));
    let _node = site.node("a");
    assert_eq!(site.await_state(&ids[count], "succeeded")["result"], 2);
}
