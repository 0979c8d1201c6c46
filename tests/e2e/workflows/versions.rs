//! A new version of a plugin under jobs that wait.

use super::*;

on_every_store!(a_version_that_cannot_decode_saved_steps_is_rolled_back_and_its_jobs_go_on);

/// Starts jobs that wait for two signals, and replaces their plugin with one that reads their step as a number.
fn replace_under_waiting_jobs(site: &Site, count: usize) -> (Process, Vec<String>) {
    let (node, ids) = (site.node("a"), site.enqueue_all(vec![job("stepwise", json!(0)); count]));
    site.await_count("waiting", count as u64);
    let before = site.json(&["plugin", "list"])[0]["digest"].take();
    site.plugin("flow", "effects");
    until("the new version serves", || site.json(&["plugin", "list"])[0]["digest"] != before);
    (node, ids)
}

fn a_version_that_cannot_decode_saved_steps_is_rolled_back_and_its_jobs_go_on(store: Store) {
    let site = site(store, "");
    let (mut node, ids) = replace_under_waiting_jobs(&site, 10);
    // The previous version does not finish these jobs. It only takes them to their next wait.
    ids.iter().for_each(|id| drop(site.ok(&["job", "signal", id, "go", "1"])));
    node.await_log("rolled back");
    for id in ids {
        site.ok(&["job", "signal", &id, "go", "2"]);
        assert_eq!(result(&site, &id), "text");
    }
}

#[test]
fn with_no_rollback_the_job_is_dead_and_its_error_names_the_step() {
    let site = site(Store::Sqlite, "[loader]\nauto_rollback = false");
    let (_node, ids) = replace_under_waiting_jobs(&site, 1);
    site.ok(&["job", "signal", &ids[0], "go", "1"]);
    let error = error(&site, &ids[0]);
    assert!(error.starts_with("the result of the step \"first\" does not decode: "), "{error}");
}
