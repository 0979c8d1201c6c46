//! `thallo events`

use serde_json::{Value, json};
use thallo_core::store::{EventCursor, IfMissing};

use super::helpers::*;
use crate::harness::{Process, Site, Store, until};

fn follow(site: &Site, filters: &[&str]) -> Process {
    let mut follower = site.start(&[&["events", "--json"], filters].concat());
    follower.await_log("following events");
    follower
}

fn seen(follower: &Process) -> Vec<Value> {
    follower.stdout().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// Waits for an event that has each field of `wanted`.
#[track_caller]
fn await_event(follower: &Process, wanted: Value) {
    let matches = |event: &Value| wanted.as_object().unwrap().iter().all(|(key, value)| event[key] == *value);
    until(&format!("an event has {wanted}"), || seen(follower).iter().any(matches));
}

fn a_jobs_life_is_told_and_filters_select_from_it(store: Store) {
    let site = site(store, "[partition.default]\nqueues = [\"default\", \"other\"]\nbackoff = { initial = \"1ms\" }\n");
    site.drain();
    let everything = follow(&site, &[]);
    let filtered = [
        (&["--id", "flaky"][..], "flaky: enqueued started retrying started succeeded"),
        (&["--kind", "job", "--event", "DEAD,cancelled"], "fatal: dead, long: cancelled"),
        (&["--queue", "other"], "fatal: enqueued started dead"),
        (&["--task", "probe.fail", "--node", "a"], "flaky: started retrying started succeeded"),
        (&["--group", "g", "--event", "started"], "long: started"),
    ];
    let followers = filtered.map(|(filters, story)| {
        let limit = story.split(' ').filter(|word| !word.ends_with(':')).count().to_string();
        (follow(&site, &[filters, &["--limit", &limit]].concat()), story)
    });
    site.enqueue_all([
        json!({"id": "flaky", "task": "probe.fail", "payload": 2}),
        json!({"id": "fatal", "task": "probe.fatal", "payload": "no way", "queue": "other"}),
        with(with(endless(), "id", "long"), "group", "g"),
    ]);
    let _node = site.node("a");
    await_event(&everything, json!({"id": "fatal", "event": "dead", "detail": "no way", "attempt": 1, "node": "a"}));
    await_event(&everything, json!({"id": "long", "event": "progress"}));
    site.ok(&["job", "cancel", "long"]);

    for (mut follower, expected) in followers {
        until("the follower has its limit", || !follower.is_alive());
        let events = seen(&follower);
        let stories = events.chunk_by(|a, b| a["id"] == b["id"]).map(|events| {
            let names: Vec<_> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
            format!("{}: {}", events[0]["id"].as_str().unwrap(), names.join(" "))
        });
        assert_eq!(stories.collect::<Vec<_>>().join(", "), expected);
    }
}

fn changes_to_nodes_the_leader_plugins_barriers_and_controls_are_told(store: Store) {
    let site = site(store, LEASE);
    site.drain();
    let follower = follow(&site, &["--kind", "node,leader,plugin,barrier,control"]);
    let told = |kind: &str, event: &str, node: &str| {
        await_event(&follower, json!({"kind": kind, "event": event, "node": node}));
    };
    let a = site.node("a");
    told("node", "joined", "a");
    told("leader", "elected", "a");
    site.enqueue(with(pace(1, 0), "exclusive", "cluster"));
    told("barrier", "raised", "a");
    told("barrier", "lowered", "a");
    site.plugin("math", "math");
    told("plugin", "loaded", "a");
    site.write("plugins/math.wasm", "not WebAssembly");
    told("plugin", "refused", "a");
    std::fs::remove_file(site.path("plugins/math.wasm")).unwrap();
    told("plugin", "removed", "a");
    site.ok(&["queue", "pause", "default"]);
    await_event(&follower, json!({"kind": "control", "detail": "queue default is paused"}));

    let b = site.node("b");
    a.kill();
    told("node", "lost", "a");
    told("leader", "elected", "b");
    b.stop();
    told("leader", "resigned", "b");
    told("node", "left", "b");
    assert!(seen(&follower).iter().all(|event| event["kind"] != "job"));
}

fn no_event_is_stored_until_somebody_listens(store: Store) {
    let site = site(store, "");
    let _node = site.node("a");
    site.enqueue_all(vec![pace(1, 0); 200]);
    site.await_count("succeeded", 200);
    let url =
        if site.is_embedded() { format!("sqlite:{}", site.path("thallo.db").display()) } else { site.url.clone() };
    let stored = tokio::runtime::Runtime::new().unwrap().block_on(async {
        thallo_core::store::Store::open(&url.as_str().into(), IfMissing::Fail)
            .await
            .unwrap()
            .events(EventCursor(0))
            .await
            .unwrap()
    });
    assert_eq!(stored, []);

    let follower = follow(&site, &["--event", "succeeded"]);
    until("a node that was running has noticed", || {
        !served_by(&site, "default").is_empty() && !seen(&follower).is_empty()
    });
}

on_every_store!(
    a_jobs_life_is_told_and_filters_select_from_it,
    changes_to_nodes_the_leader_plugins_barriers_and_controls_are_told,
    no_event_is_stored_until_somebody_listens,
);
