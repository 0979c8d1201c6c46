//! Partitions do not wait for each other, and the queues of one take turns.

use super::*;

fn jobs_that_spin_or_sleep_for_ten_leases_start_once_and_stall_nothing(store: Store) {
    let lease = "[node]\nheartbeat = \"100ms\"\nlease = \"1s\"\n";
    let site = site_with_probe(store, &format!("{lease}[partition.default]\n[partition.heavy]\nconcurrency = 300"));
    let _busy = site.node("busy");
    let (spin, sleep) = (json!({"task": "probe.spin"}), json!({"task": "probe.sleep", "payload": 600_000}));
    site.enqueue_all(
        [vec![sleep], vec![spin; 310]].concat().into_iter().map(|job| with(job, json!({"queue": "heavy"}))),
    );
    until("the pool is full", || site.status()["nodes"][0]["pools"][1]["running"] == 300);
    let running = site.jobs(&["--state", "running"]);
    assert_eq!(site.ok(&["enqueue", "probe", "--wait", "--wait-timeout", "1m"]), "\"main\"\n");

    // The second node serves none of these queues. It is there to recover the jobs if the busy node's lease runs out.
    site.configure(&format!("{lease}[partition.other]"));
    let witness = site.node("witness");
    wait_on_store_clock(&site, 10);
    assert_eq!(site.jobs(&["--state", "running"]), running);
    assert!(!witness.log().contains("is lost"));
}

fn a_backlog_in_one_queue_does_not_keep_another_waiting(store: Store) {
    let site = site_with_probe(store, "[partition.default]\nqueues = [\"long\", \"short\"]\nconcurrency = 1");
    let job = |queue| json!({"task": "probe.sleep", "payload": 15, "queue": queue});
    site.enqueue_all([vec![job("long"); 40], vec![job("short"); 10]].concat());
    site.drain();
    let mut jobs = await_first_attempt_successes(&site, 50);
    jobs.sort_by_key(|job| time(&job["finished_at"]));
    let order: String = jobs.iter().map(|job| &job["queue"].as_str().unwrap()[..1]).collect();
    assert!(order.rfind('s').unwrap() < 25 && order[..12].matches('l').count() >= 4, "{order}");
}

fn each_partition_runs_as_many_jobs_at_once_as_it_says(store: Store) {
    let site = site_with_probe(store, "[partition.one]\nconcurrency = 1\n[partition.three]\nconcurrency = 3");
    make_work_slow(&site);
    site.enqueue_all(
        ["one", "three", "unserved"].repeat(5).into_iter().map(|queue| with(work(), json!({"queue": queue}))),
    );
    let _node = site.node("a");
    site.await_count("running", 4);
    let running = ["one", "three", "unserved"].map(|queue| site.jobs(&["--state", "running", "--queue", queue]).len());
    assert_eq!(running, [1, 3, 0]);
}

on_every_store!(
    jobs_that_spin_or_sleep_for_ten_leases_start_once_and_stall_nothing,
    a_backlog_in_one_queue_does_not_keep_another_waiting,
    each_partition_runs_as_many_jobs_at_once_as_it_says,
);
