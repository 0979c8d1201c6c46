//! The commands that control nodes, and what nodes report back.

use serde_json::json;

use super::helpers::*;
use crate::harness::{Process, Site, Store, eventually, until};

/// Runs `check` on the nodes that were running when a control changed, and again on nodes that start afterwards.
fn live_and_after_a_restart(site: &Site, nodes: [Process; 2], check: impl Fn()) -> [Process; 2] {
    check();
    nodes.into_iter().for_each(|node| _ = node.stop());
    let nodes = [site.node("a"), site.node("b")];
    check();
    nodes
}

fn a_paused_queue_starts_nothing_until_it_is_resumed(store: Store) {
    let site = site(store, "[node]\ndrain = \"0s\"\n[partition.default]\nqueues = [\"default\", \"other\"]\n");
    let nodes = [site.node("a"), site.node("b")];
    let running = site.enqueue(endless());
    assert_goes_on(&nodes, &running);
    site.ok(&["queue", "pause", "default"]);
    let waiting = site.enqueue(pace(1, 0));
    assert_goes_on(&nodes, &running);
    let _nodes = live_and_after_a_restart(&site, nodes, || {
        served_by(&site, "other");
        assert_eq!(find(&site.status()["queues"], "name", "default")["paused"], true);
        assert_eq!(site.job(&waiting)["state"], "ready");
    });
    site.ok(&["queue", "resume", "default"]);
    site.await_state(&waiting, "succeeded");
}

fn scale_sets_each_nodes_concurrency_until_it_is_reset(store: Store) {
    let site = site(store, "[node]\ndrain = \"0s\"\n[partition.default]\nconcurrency = 1\n");
    let nodes = [site.node("a"), site.node("b")];
    site.enqueue_all(vec![endless(); 10]);
    let each_runs = |count: u64| {
        for node in ["a", "b"] {
            await_pool(&site, node, "default", "concurrency", count);
            await_pool(&site, node, "default", "running", count);
        }
        site.await_count("running", 2 * count);
    };
    each_runs(1);
    site.ok(&["partition", "scale", "default", "3"]);
    let _nodes = live_and_after_a_restart(&site, nodes, || each_runs(3));
    site.ok(&["partition", "scale", "default", "--reset"]);
    assert_eq!(site.count("running"), 6, "running jobs finish");
    site.ok(&["job", "cancel", "--state", "running"]);
    each_runs(1);
}

fn assign_moves_queues_between_partitions_until_it_is_reset(store: Store) {
    let site = site(store, "[partition.default]\nqueues = [\"default\", \"moved\"]\n[partition.other]\n");
    let nodes = [site.node("a"), site.node("b")];
    let unserved = site.enqueue(with(pace(1, 0), "queue", "new"));
    site.ok(&["partition", "assign", "other", "--add", "new", "--add", "moved", "--remove", "other"]);
    site.await_state(&unserved, "succeeded");
    let removed = site.enqueue(with(pace(1, 0), "queue", "other"));
    let _nodes = live_and_after_a_restart(&site, nodes, || {
        for node in ["a", "b"] {
            await_pool(&site, node, "default", "queues", json!(["default"]));
            await_pool(&site, node, "other", "queues", json!(["moved", "new"]));
        }
        served_by(&site, "moved");
        assert_eq!(site.job(&removed)["state"], "ready");
    });
    site.ok(&["partition", "assign", "other", "--reset"]);
    site.await_state(&removed, "succeeded");
    await_pool(&site, "a", "default", "queues", json!(["default", "moved"]));
}

fn a_drained_node_takes_nothing_until_it_is_resumed(store: Store) {
    let site = site(store, "");
    let a = site.node("a");
    let running = site.enqueue(endless());
    await_next_step(&a, &running);
    site.ok(&["node", "drain", "a"]);
    await_next_step(&a, &running);
    site.ok(&["job", "cancel", &running]);
    let [_a, b] = live_and_after_a_restart(&site, [a, site.node("b")], || {
        await_pool(&site, "a", "default", "held", "drained");
        await_leader(&site, "b");
        assert_eq!(served_by(&site, "default"), "b");
    });
    b.stop();
    let waiting = site.enqueue(pace(1, 0));
    assert_eq!(site.job(&waiting)["state"], "ready");
    site.ok(&["node", "resume", "a"]);
    assert_eq!(site.await_state(&waiting, "succeeded")["node"], "a");
}

fn a_stopped_node_exits_and_can_be_started_again(store: Store) {
    let site = site(store, "");
    let (a, mut b) = (site.node("alpha"), site.node("b"));
    let typo = site.run(&["node", "stop", "alpah"]);
    assert!(typo.code == Some(1) && typo.stderr.contains("did you mean `alpha`"), "{typo:?}");
    site.ok(&["node", "stop", "alpha"]);
    assert_eq!(a.finish().code, Some(0));
    assert!(b.is_alive());
    let _a = site.node("alpha");
    b.stop();
    assert_eq!(served_by(&site, "default"), "alpha");
}

fn cancelling_stops_a_guest_that_computes_or_sleeps_and_frees_its_slot(store: Store) {
    let site = site(store, "[partition.default]\nconcurrency = 1\ntimeout = \"1h\"\n");
    let _node = site.node("a");
    for job in [json!({"task": "probe.spin"}), json!({"task": "probe.sleep", "payload": 3_600_000})] {
        let id = site.enqueue(job);
        site.await_state(&id, "running");
        site.ok(&["job", "cancel", &id]);
        site.await_state(&id, "cancelled");
        served_by(&site, "default");
    }
}

fn a_node_reports_its_version_plugins_memory_and_pools(store: Store) {
    let site = site(store, "[node]\nheartbeat = \"200ms\"\n[partition.default]\nconcurrency = 5\n[partition.stuck]\n");
    let _node = site.node("a");
    let payload = json!({"done": 3, "total": 7, "sleep_ms": 3_600_000});
    let stuck = site.enqueue(json!({"task": "probe.progress", "payload": payload, "queue": "stuck"}));
    until("the job shows its progress", || site.job(&stuck)["progress"] == json!({"done": 3, "total": 7}));
    served_by(&site, "default");
    let moving = site.enqueue(endless());
    until("the other job moves on", || site.job(&moving)["progress"]["done"].as_u64() > Some(5));

    let node = eventually("its report is in", || {
        Some(site.status()["nodes"][0].clone()).filter(|node| node["pools"][0]["finished"] == 1)
    });
    assert_eq!(node["version"], env!("CARGO_PKG_VERSION"));
    assert!(node["memory_bytes"].as_u64() > Some(1 << 20));
    assert!(node["plugins"][0]["tasks"].as_array().unwrap().contains(&"probe.pace".into()));
    let [busy, stuck] = ["default", "stuck"].map(|name| find(&node["pools"], "partition", name));
    assert_eq!([&busy["running"], &busy["concurrency"], &stuck["running"]], [1, 5, 1]);
    let [busy, stuck] = [busy, stuck].map(|pool| pool["last_progress_at"].as_str().unwrap().parse::<jiff::Timestamp>());
    assert!(busy.unwrap().duration_since(stuck.unwrap()).as_millis() >= 400, "{node}");
}

on_every_store!(
    a_paused_queue_starts_nothing_until_it_is_resumed,
    scale_sets_each_nodes_concurrency_until_it_is_reset,
    assign_moves_queues_between_partitions_until_it_is_reset,
    a_drained_node_takes_nothing_until_it_is_resumed,
    a_stopped_node_exits_and_can_be_started_again,
    cancelling_stops_a_guest_that_computes_or_sleeps_and_frees_its_slot,
    a_node_reports_its_version_plugins_memory_and_pools,
);
