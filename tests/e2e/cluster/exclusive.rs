//! Exclusive jobs, and the barriers that make room for them.

use serde_json::Value;

use super::helpers::*;
use crate::harness::{Site, Store, eventually, until};

fn exclusive(job: Value, scope: &str) -> Value {
    with(job, "exclusive", scope)
}

#[track_caller]
fn await_barrier(site: &Site, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually(what, || Some(site.status()["barriers"][0].clone()).filter(|it| !it.is_null() && holds(it)))
}

fn a_hundred_exclusive_jobs_overlap_nothing_on_three_busy_nodes(store: Store) {
    let site = site(store, "[node]\nlease = \"1m\"\n[partition.default]\nconcurrency = 4\n[partition.other]\n");
    let nodes = ["a", "b", "c"].map(|name| site.node(name));
    let long = site.enqueue(with(endless(), "queue", "other"));
    assert_goes_on(&nodes, &long);
    site.enqueue_all(vec![pace(1, 50); 10_000]);
    for node in ["a", "b", "c"] {
        until("the node is busy", || pool(&site, node, "default")["finished"].as_u64() > Some(0));
    }
    let exclusive_id = site.enqueue_all(vec![exclusive(pace(1, 25), "cluster"); 100]);

    let only_the_long_one = |barrier: &Value| barrier["waiting_for"].as_array().unwrap().len() == 1;
    let barrier = await_barrier(&site, "the barrier waits for the long job alone", |barrier| {
        only_the_long_one(barrier) && barrier["waiting_for_nodes"].as_array().unwrap().len() == 1
    });
    assert_eq!((&barrier["job"], &barrier["scope"]), (&(*exclusive_id[0]).into(), &"cluster".into()));
    assert_eq!(barrier["waiting_for"][0]["id"], long);
    assert_eq!(barrier["waiting_for_nodes"][0], site.job(&long)["node"]);
    let shown = site.ok(&["status"]);
    assert!(shown.contains(&exclusive_id[0]) && shown.contains(&long), "{shown}");
    assert_eq!(site.job(&exclusive_id[0])["state"], "ready");

    site.ok(&["job", "cancel", &long]);
    site.await_state(&exclusive_id[99], "succeeded");
    assert!(site.count("ready") > 0, "exclusive jobs go ahead of the backlog");
    drop(nodes);
    let mut jobs = site.jobs(&["--state", "succeeded"]);
    jobs.sort_by_key(|job| span(job).start);
    let is_exclusive = |job: &Value| job["exclusive"].is_string();
    assert_eq!(jobs.iter().filter(|job| is_exclusive(job)).count(), 100);
    let mut last_end = 0;
    for pair in jobs.windows(2) {
        last_end = last_end.max(span(&pair[0]).end);
        assert!(!pair.iter().any(is_exclusive) || last_end <= span(&pair[1]).start, "an overlap at {pair:?}");
    }
    let (first, last) = (jobs.iter().position(is_exclusive).unwrap(), jobs.iter().rposition(is_exclusive).unwrap());
    assert!(last - first >= 100, "no ordinary job ran between the exclusive ones");
}

fn a_partitions_exclusive_job_stills_that_partition_alone(store: Store) {
    let site = site(store, "[partition.default]\nqueues = [\"default\", \"second\"]\n[partition.other]\n");
    let mut nodes = vec![site.node("a")];
    let elsewhere = site.enqueue(with(endless(), "queue", "other"));
    site.await_state(&elsewhere, "running");
    let exclusive_id = site.enqueue(exclusive(endless(), "partition"));
    assert_goes_on(&nodes, &exclusive_id);
    let barred = site.enqueue(with(pace(1, 0), "queue", "second"));

    nodes.push(site.node("late"));
    await_pool(&site, "late", "default", "held", "barrier");
    served_by(&site, "other");
    assert_goes_on(&nodes, &elsewhere);
    let barrier = &site.status()["barriers"][0];
    assert_eq!((&barrier["scope"], &barrier["partition"]), (&"partition".into(), &"default".into()));
    assert_eq!(site.job(&barred)["state"], "ready");

    site.ok(&["job", "cancel", &exclusive_id]);
    site.await_state(&barred, "succeeded");
}

fn a_barrier_drops_after_exclusive_wait_and_its_job_tries_again(store: Store) {
    let site = site(store, "[partition.default]\nexclusive_wait = \"1s\"\n");
    let nodes = [site.node("a"), site.node("b")];
    let long = site.enqueue(endless());
    assert_goes_on(&nodes, &long);
    let exclusive_id = site.enqueue(exclusive(pace(1, 0), "cluster"));
    let first = await_barrier(&site, "a barrier is raised", |_| true);
    served_by(&site, "default");
    await_barrier(&site, "another barrier is raised", |barrier| barrier["raised_at"] != first["raised_at"]);
    assert_eq!(site.job(&exclusive_id)["state"], "ready");
    site.ok(&["job", "cancel", &long]);
    assert_eq!(site.await_state(&exclusive_id, "succeeded")["attempt"], 1);
}

/// Two slots run jobs of 3 s, half a job apart, so they never drain within `exclusive_wait`, nor within twice that.
fn an_exclusive_job_starts_behind_a_steady_supply_of_long_jobs(store: Store) {
    let site = site(store, "[partition.default]\nconcurrency = 2\nexclusive_wait = \"200ms\"\n");
    let mut node = site.node("a");
    site.enqueue_all([pace(15, 100)].into_iter().chain(vec![pace(30, 100); 200]));
    site.await_count("running", 2);
    let exclusive_id = site.enqueue(exclusive(pace(1, 0), "cluster"));
    assert_eq!(site.await_state(&exclusive_id, "succeeded")["attempt"], 1);
    assert!(site.count("ready") > 0, "it started only once the supply had run out");
    node.await_log("an exclusive job is postponed, and its next barrier waits twice as long: jobs still run on a");
}

fn status_shows_a_postponed_job_and_what_holds_it(store: Store) {
    let site = site(store, "[partition.default]\nexclusive_wait = \"2s\"\n");
    let nodes = [site.node("a")];
    let long = site.enqueue(endless());
    assert_goes_on(&nodes, &long);
    let exclusive_id = site.enqueue(exclusive(pace(1, 0), "partition"));
    let status = eventually("it is postponed", || Some(site.status()).filter(|it| !it["postponed"][0].is_null()));
    let postponed = &status["postponed"][0];
    assert_eq!((&postponed["job"], &postponed["waiting_for"][0]["id"]), (&(*exclusive_id).into(), &(*long).into()));
    assert_eq!((&postponed["waiting_for_nodes"][0], &status["barriers"][0]), (&"a".into(), &Value::Null));
    let headline = format!("Exclusive job {exclusive_id} is postponed");
    let shown = eventually("the text says so", || Some(site.ok(&["status"])).filter(|it| it.contains(&headline)));
    assert!(shown.contains(&long), "{shown}");

    site.ok(&["job", "cancel", &exclusive_id]);
    assert_eq!(site.status()["postponed"][0], Value::Null);
}

fn a_job_that_cannot_run_holds_no_barrier(store: Store) {
    let site = site(store, "[partition.default]\nqueues = [\"default\", \"paused\"]\nexclusive_wait = \"1h\"\n");
    let nodes = [site.node("a")];
    let failing = exclusive(serde_json::json!({"task": "probe.retry_after", "payload": 3_600_000}), "cluster");
    site.await_state(&site.enqueue(failing), "retrying");
    let long = site.enqueue(endless());
    assert_goes_on(&nodes, &long);
    site.await_state(&site.enqueue(exclusive(serde_json::json!({"task": "absent"}), "cluster")), "parked");
    served_by(&site, "default");

    let waiting = site.enqueue(exclusive(with(pace(1, 0), "queue", "paused"), "cluster"));
    for undo in [["job", "cancel", &waiting], ["queue", "pause", "paused"]] {
        await_barrier(&site, "the job has raised a barrier", |barrier| barrier["job"] == waiting);
        site.ok(&undo);
        served_by(&site, "default");
        site.run(&["job", "retry", &waiting]);
    }
}

fn a_barrier_dies_with_its_node_and_its_job_runs_alone_elsewhere(store: Store) {
    let site = site(store, LEASE);
    let a = site.node("a");
    let exclusive_id = site.enqueue(exclusive(endless(), "cluster"));
    await_next_step(&a, &exclusive_id);
    let b = site.node("b");
    a.kill();
    await_next_step(&b, &exclusive_id);
    let barred = site.enqueue(pace(1, 0));
    await_next_step(&b, &exclusive_id);
    assert_eq!((&site.status()["barriers"][0]["node"], &site.job(&barred)["state"]), (&"b".into(), &"ready".into()));
    site.ok(&["job", "cancel", &exclusive_id]);
    site.await_state(&barred, "succeeded");
}

on_every_store!(
    a_hundred_exclusive_jobs_overlap_nothing_on_three_busy_nodes,
    a_partitions_exclusive_job_stills_that_partition_alone,
    a_barrier_drops_after_exclusive_wait_and_its_job_tries_again,
    an_exclusive_job_starts_behind_a_steady_supply_of_long_jobs,
    status_shows_a_postponed_job_and_what_holds_it,
    a_job_that_cannot_run_holds_no_barrier,
    a_barrier_dies_with_its_node_and_its_job_runs_alone_elsewhere,
);
