//! Who leads, and where a partition with `run_on = "leader"` runs.

use super::helpers::*;
use crate::harness::Store;

pub const ON_LEADER: &str = "[partition.default]\nrun_on = \"leader\"\n";

fn a_standby_takes_over_from_a_killed_leader_which_rejoins_as_a_standby(store: Store) {
    let site = site(store, &[LEASE, ON_LEADER].concat());
    let a = site.node("a");
    let first_term = await_leader(&site, "a");
    let b = site.node("b");
    await_pool(&site, "b", "default", "held", "standby");
    let standby = find(&site.status()["nodes"], "name", "b");
    assert!(standby["plugins"][0]["digest"].is_string(), "a standby is warm: {standby}");

    let head = site.enqueue(with(endless(), "group", "g"));
    let behind = site.enqueue(with(pace(1, 0), "group", "g"));
    await_next_step(&a, &head);
    assert!(steps(&b, &head).is_empty());
    a.kill();
    await_next_step(&b, &head);
    assert!(await_leader(&site, "b") > first_term);
    assert_eq!((&site.job(&head)["attempt"], &site.job(&behind)["state"]), (&1.into(), &"ready".into()));

    let _a = site.node("a");
    await_pool(&site, "a", "default", "held", "standby");
    site.ok(&["job", "cancel", &head]);
    assert_eq!(site.await_state(&behind, "succeeded")["node"], "b");
    assert_eq!(site.status()["leader"], "b");
}

/// With a lease of an hour, nothing here can be waiting for one to run out.
fn a_stopping_leader_finishes_its_jobs_and_then_hands_over(store: Store) {
    let site = site(store, &format!("[node]\nheartbeat = \"10m\"\nlease = \"1h\"\ndrain = \"1h\"\n{ON_LEADER}"));
    let a = site.node("a");
    await_leader(&site, "a");
    let _b = site.node("b");
    let running = site.enqueue(endless());
    await_next_step(&a, &running);

    site.ok(&["node", "stop", "a"]);
    await_pool(&site, "a", "default", "held", "stopping");
    let waiting = site.enqueue(pace(1, 0));
    await_next_step(&a, &running);
    assert_eq!((&site.status()["leader"], &site.job(&waiting)["state"]), (&"a".into(), &"ready".into()));

    site.ok(&["job", "cancel", &running]);
    assert_eq!(a.finish().code, Some(0));
    assert_eq!(site.await_state(&waiting, "succeeded")["node"], "b");
}

fn a_preferred_node_wins_a_vacant_seat_and_unseats_nobody(store: Store) {
    let site = site(store, &format!("[node]\nlease = \"1m\"\n{ON_LEADER}"));
    let a = site.node("a");
    let term = await_leader(&site, "a");
    let _others = [site.node("b"), site.node("c")];
    site.configure(&format!("[node]\nlease = \"1m\"\nprefer_leader = true\n{ON_LEADER}"));
    let _preferred = site.node("preferred");
    assert_eq!(served_by(&site, "default"), "a");
    assert_eq!(await_leader(&site, "a"), term);

    a.stop();
    assert_eq!(served_by(&site, "default"), "preferred");
    site.ok(&["node", "drain", "preferred"]);
    assert!(["b", "c"].contains(&&*served_by(&site, "default")));
}

fn other_partitions_run_on_a_standby(store: Store) {
    let site = site(store, &format!("{ON_LEADER}[partition.shared]\nconcurrency = 1\n"));
    let _nodes = [site.node("a"), site.node("b")];
    site.enqueue_all([endless(), endless()].map(|job| with(job, "queue", "shared")));
    for node in ["a", "b"] {
        await_pool(&site, node, "shared", "running", 1);
    }
    assert_eq!(served_by(&site, "default"), site.status()["leader"]);
}

on_every_store!(
    a_standby_takes_over_from_a_killed_leader_which_rejoins_as_a_standby,
    a_stopping_leader_finishes_its_jobs_and_then_hands_over,
    a_preferred_node_wins_a_vacant_seat_and_unseats_nobody,
    other_partitions_run_on_a_standby,
);
