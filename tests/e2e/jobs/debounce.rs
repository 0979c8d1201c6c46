//! Enqueues of one key become one job, with the last payload.

use super::*;

fn updates_merge_and_one_that_comes_during_a_run_gets_a_run_of_its_own(store: Store) {
    let site = site_with_probe(store, "");
    let update = |ms: u64| json!({"task": "probe.sleep", "payload": ms, "unique": "doc", "debounce": "100ms"});
    let first = site.ok(&["enqueue", "probe.sleep", "1", "--unique", "doc", "--debounce", "1h"]).trim().to_owned();
    await_waiting_for(&site, &first, "debounce");
    let (_node, api) = site.serve("a");
    assert_eq!(api.post("/v1/jobs", update(600_000)).json(202)["id"], first);
    assert_eq!(site.await_state(&first, "running")["payload"], 600_000);
    assert_eq!(metric(&api, "debounced_enqueues_total", ""), 1.0);

    let second = site.enqueue(update(2));
    assert_eq!([site.enqueue(update(3)), site.enqueue(update(4))], [&*second; 2]);
    assert_eq!(await_waiting_for(&site, &second, "unique_key")["job"], first);
    site.ok(&["job", "cancel", &first]);
    assert_eq!(site.await_state(&second, "succeeded")["payload"], 4);
    assert_eq!(site.jobs(&[]).len(), 2);
}

fn debounce_max_ends_a_wait_that_updates_keep_putting_off(store: Store) {
    let site = site_with_probe(store, "");
    let _node = site.node("a");
    let update = || site.enqueue(json!({"task": "probe", "unique": "k", "debounce": "2s", "debounce_max": "3s"}));
    let first = update();
    until("an update has become a new job", || update() != first);
    site.await_state(&first, "succeeded");
}

#[test]
fn a_contradictory_job_is_refused_with_the_reason() {
    let site = Site::new(Store::Sqlite);
    assert_fails(&site.run(&["enqueue", "probe", "--debounce", "5s"]), 2, "`debounce` needs a `unique` key");
    assert_fails(&site.run(&["enqueue", "probe", "--delay", "1h", "--expires-in", "1m"]), 2, "would expire before");
}

on_every_store!(
    updates_merge_and_one_that_comes_during_a_run_gets_a_run_of_its_own,
    debounce_max_ends_a_wait_that_updates_keep_putting_off,
);
