//! A job whose task is missing waits for it, with no attempt spent.

use super::*;

fn a_parked_job_keeps_its_group_and_runs_when_the_file_arrives(store: Store) {
    let site = site_with_probe(store, "");
    let _node = site.node("a");
    let ids = site.enqueue_all([
        json!({"task": "math.add", "payload": {"a": 1, "b": 2}, "group": "g", "max_attempts": 1}),
        json!({"task": "probe", "group": "g"}),
    ]);
    let parked = site.await_state(&ids[0], "parked");
    assert_eq!(parked["error"], "node a: there is no plugin math.wasm");
    assert_eq!(site.job(&ids[1])["state"], "ready");
    site.plugin("math", "math");
    await_first_attempt_successes(&site, 2);
    let ran = site.job(&ids[0]);
    assert_eq!((&ran["result"], &ran["error"]), (&json!(3), &Value::Null));
}

fn another_node_that_has_the_task_takes_a_parked_job(store: Store) {
    let site = site_with_probe(store, "");
    std::fs::create_dir(site.path("empty")).unwrap();
    let _lacking = site.node_with("lacking", &["--plugins", "empty"]);
    let id = site.enqueue(json!({"task": "probe"}));
    site.await_state(&id, "parked");
    let _able = site.node("able");
    assert_eq!(await_first_attempt_successes(&site, 1)[0]["node"], "able");
}

on_every_store!(
    a_parked_job_keeps_its_group_and_runs_when_the_file_arrives,
    another_node_that_has_the_task_takes_a_parked_job
);

#[test]
fn the_reason_tells_a_missing_task_from_a_broken_file() {
    let site = Site::new(Store::Sqlite);
    site.plugin("math", "math");
    site.write("plugins/broken.wasm", "text");
    let ids = site.enqueue_all([json!({"task": "math.ad"}), json!({"task": "broken"})]);
    site.drain();
    assert_eq!(site.job(&ids[0])["error"], "node drain: math.wasm has no task `ad`; it has math.add");
    assert_eq!(site.job(&ids[1])["error"], "node drain: broken.wasm did not load: it is not a WebAssembly file");
}
