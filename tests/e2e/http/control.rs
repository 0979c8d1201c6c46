//! The routes of the control commands, and the events that they cause.

use std::io::{BufRead, BufReader, Write};

use super::*;

#[test]
fn a_job_is_cancelled_retried_and_deleted_only_where_its_state_allows() {
    let (_site, _node, api) = serving_node(Store::Sqlite, "");
    api.post("/v1/jobs", json!({"task": "probe", "id": "a", "delay": "1h"})).json(202);
    api.post("/v1/jobs/a/retry", "").refuses(409, "conflict", "is scheduled");
    assert_eq!(api.post("/v1/jobs/a/cancel", "").json(200), json!({"id": "a", "was": "scheduled"}));
    assert_eq!(api.post("/v1/jobs/a/retry", "").json(200)["was"], "cancelled");
    assert_eq!(api.get("/v1/jobs/a?wait=2m").json(200)["state"], "succeeded");
    api.send("DELETE", "/v1/jobs/a", "").json(200);
    api.post("/v1/jobs/a/cancel", "").refuses(404, "not_found", "no job a");
}

#[test]
fn queues_and_partitions_obey_their_routes() {
    let (site, _node, api) = serving_node(Store::Sqlite, "");
    let await_pool = |key: &str, value: Value| until(key, || site.status()["nodes"][0]["pools"][0][key] == value);
    assert_eq!(api.post("/v1/queues/default/pause", "").json(200)["done"], "queue default is paused");
    assert_eq!(site.status()["queues"][0]["paused"], true);
    api.post("/v1/queues/default/resume", "").json(200);
    assert_eq!(site.status()["queues"][0]["paused"], false);
    let mistyped = api.post("/v1/queues/defualt/resume", "").json(200);
    assert!(mistyped["warning"].as_str().unwrap().contains("did you mean `default`?"));

    api.post("/v1/partitions/default/scale", json!({"concurrency": 3})).json(200);
    await_pool("concurrency", json!(3));
    api.post("/v1/partitions/default/scale", json!({"reset": true})).json(200);
    await_pool("concurrency", json!(64));
    api.post("/v1/partitions/default/assign", json!({"add": ["extra"]})).json(200);
    await_pool("queues", json!(["default", "extra"]));
    api.post("/v1/partitions/default/assign", json!({"reset": true})).json(200);
    await_pool("queues", json!(["default"]));

    api.post("/v1/partitions/default/scale", json!({"concurrency": 0})).refuses(400, "invalid", "from 1 to");
    api.post("/v1/partitions/default/scale", json!({"concurency": 1})).refuses(400, "invalid", "did you mean");
    api.post("/v1/nodes/nobody/stop", "").refuses(404, "not_found", "no live node");
}

#[test]
fn state_is_written_read_listed_and_deleted() {
    let (site, _node, api) = serving_node(Store::Sqlite, "");
    assert_eq!(api.send("PUT", "/v1/state/probe/a%2Fb", "[1, 2]").status, 204);
    assert_eq!(site.ok(&["state", "get", "probe", "a/b"]), "[1, 2]\n");
    let entry = json!({"key": "a/b", "value": [1, 2]});
    assert_eq!(api.get("/v1/state/probe/a%2Fb").json(200), entry);
    assert_eq!(api.get("/v1/state/probe?prefix=a").json(200), json!({"entries": [entry], "next": "a/b"}));
    assert_eq!(api.get("/v1/state/probe?cursor=a%2Fb").json(200), json!({"entries": [], "next": null}));
    assert_eq!(api.send("DELETE", "/v1/state/probe/a%2Fb", "").status, 204);
    api.get("/v1/state/probe/a%2Fb").refuses(404, "not_found", "no key");
}

#[test]
fn a_plugin_is_pushed_rolled_back_and_paused() {
    let (_site, _node, api) = serving_node(Store::Sqlite, "[loader]\naccept_pushed = true");
    let serving = || api.get("/v1/plugins").json(200)["plugins"][0]["nodes"][0]["digest"].clone();
    let first = serving();
    api.post("/v1/plugins/probe/rollback", "").refuses(409, "conflict", "version");
    api.post("/v1/plugins/prbe/rollback", "").refuses(404, "not_found", "did you mean `probe`?");
    api.send("PUT", "/v1/plugins/probe", "not WebAssembly").refuses(400, "invalid", "not pushed");

    let file = std::fs::read(guest("math")).unwrap();
    let mut push = api.open("PUT", "/v1/plugins/probe", file.len());
    push.write_all(&file).unwrap();
    assert_eq!(Response::read(push).json(200)["warning"], Value::Null);
    let sum = api.post("/v1/jobs?wait=2m", json!({"task": "probe.add", "payload": {"a": 2, "b": 3}}));
    assert_eq!(sum.json(200)["result"], 5);
    api.post("/v1/plugins/probe/rollback", "").json(200);
    until("the first version serves again", || serving() == first);

    api.post("/v1/plugins/probe/pause", "").json(200);
    until("the node has paused it", || api.get("/v1/plugins").json(200)["plugins"][0]["nodes"][0]["paused"] == true);
    api.post("/v1/jobs", json!({"task": "probe", "id": "held"})).json(202);
    await_count(&api, "parked", 1);
    api.post("/v1/plugins/probe/resume", "").json(200);
    assert_eq!(api.get("/v1/jobs/held?wait=2m").json(200)["result"], "main");
}

fn events_are_streamed_until_the_node_stops(store: Store) {
    let (_site, node, api) = serving_node(store, "");
    let mut lines = BufReader::new(api.open("GET", "/v1/events?kind=job&event=dead", 0)).lines().map(Result::unwrap);
    assert!(lines.by_ref().any(|line| line == ": following"));
    // The request returns once the node has confirmed it, and by then the node also knows that somebody follows events.
    api.post("/v1/queues/default/resume", "").json(200);
    api.post("/v1/jobs", json!([{"task": "probe"}, {"task": "probe.fatal", "payload": "a\nb", "id": "x"}])).json(202);
    let event: Value = lines.find_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).unwrap();
    assert_eq!([&event["id"], &event["event"], &event["detail"]], ["x", "dead", "a\nb"]);
    node.stop();
    assert!(lines.all(|line| !line.starts_with("data: ")));
}

on_every_store!(events_are_streamed_until_the_node_stops);
