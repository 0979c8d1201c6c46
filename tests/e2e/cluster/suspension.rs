//! Nodes that freeze, die or lose their store.

use std::time::Duration;

use super::helpers::*;
use crate::harness::{SHORT_LEASE, Signal, Site, Store, until};

/// Blocks all writes to the store while `meanwhile` runs.
fn outage(site: &Site, meanwhile: impl FnOnce()) {
    if let Some(server) = &site.postgres {
        let refuse_writes = |value| {
            server.query(&format!("ALTER SYSTEM SET default_transaction_read_only = {value}"));
            server.query("SELECT pg_reload_conf()");
        };
        refuse_writes("on");
        meanwhile();
        return refuse_writes("off");
    }
    let Some(redis) = &site.redis else {
        let _lock = site.lock_embedded_store();
        return meanwhile();
    };
    redis.query::<()>(&["CLIENT", "PAUSE", "600000", "WRITE"]);
    meanwhile();
    redis.query::<()>(&["CLIENT", "UNPAUSE"]);
}

fn a_node_that_wakes_past_its_lease_neither_calls_the_host_nor_settles(store: Store) {
    let site = site(store, LEASE);
    let mut a = site.node("a");
    let id = site.enqueue(pace(8, 300));
    await_next_step(&a, &id);
    site.freeze(&a);
    let taken = steps(&a, &id);
    let b = site.node("b");
    let settled = site.await_state(&id, "succeeded");
    assert_eq!((&settled["node"], &settled["attempt"]), (&"b".into(), &1.into()));

    a.signal(Signal::CONT);
    a.await_log("lease was revoked");
    b.stop();
    assert_eq!(served_by(&site, "default"), "a");
    assert_eq!(steps(&a, &id), taken);
    assert_eq!(site.job(&id), settled);
}

fn an_outage_pauses_a_job_and_counts_toward_no_timeout(store: Store) {
    const TIMEOUT: u64 = 8;
    let site = site(store, SHORT_LEASE);
    let node = site.node("a");
    let id = site.enqueue(with(with(pace(8, 500), "timeout", format!("{TIMEOUT}s")), "max_attempts", 1));
    await_next_step(&node, &id);
    outage(&site, || {
        // These sleeps are the point of the test. The first outlasts the lease, and the second what is left of the
        // job's timeout.
        std::thread::sleep(Duration::from_secs(2));
        let taken = steps(&node, &id);
        std::thread::sleep(Duration::from_secs(TIMEOUT - 2));
        assert!(taken.len() < 8 && steps(&node, &id) == taken, "it went on after {taken:?}");
    });
    assert_eq!(site.await_state(&id, "succeeded")["attempt"], 1);
    assert_eq!(steps(&node, &id), [1, 2, 3, 4, 5, 6, 7, 8]);
}

fn no_node_takes_anothers_jobs_after_an_outage_longer_than_the_lease(store: Store) {
    let site = site(store, &format!("{LEASE}[partition.default]\nconcurrency = 1\n"));
    let nodes = [site.node("a"), site.node("b")];
    let ids = site.enqueue_all([endless(), endless()]);
    ids.iter().for_each(|id| assert_goes_on(&nodes, id));
    let before = site.status();
    outage(&site, || std::thread::sleep(Duration::from_secs(4)));
    ids.iter().for_each(|id| assert_goes_on(&nodes, id));
    assert_eq!(site.status()["term"], before["term"]);
}

fn a_job_that_kills_its_nodes_ends_dead_and_its_neighbours_succeed(store: Store) {
    let site = site(store, "[node]\nheartbeat = \"100ms\"\nlease = \"600ms\"\n");
    let ids = site.enqueue_all([pace(1, 400), endless(), pace(1, 400)]);
    let mut dead_events = site.start(&["events", "--event", "dead", "--limit", "1"]);
    dead_events.await_log("following events");
    let (fatal, mut deaths) = (&ids[1], 0);
    let _survivor = loop {
        let node = site.start(&["run"]);
        until("the job starts or is dead", || !steps(&node, fatal).is_empty() || site.job(fatal)["state"] == "dead");
        if steps(&node, fatal).is_empty() {
            break node;
        }
        node.kill();
        deaths += 1;
    };
    assert_eq!(deaths, 5);
    let told = dead_events.finish().stdout;
    assert!(told.contains(fatal) && told.contains("5 nodes died"), "{told}");
    for id in [&ids[0], &ids[2]] {
        assert_eq!(site.await_state(id, "succeeded")["attempt"], 1);
    }
}

on_every_store!(
    a_node_that_wakes_past_its_lease_neither_calls_the_host_nor_settles,
    an_outage_pauses_a_job_and_counts_toward_no_timeout,
    no_node_takes_anothers_jobs_after_an_outage_longer_than_the_lease,
    a_job_that_kills_its_nodes_ends_dead_and_its_neighbours_succeed,
);
