//! No attempt starts after a job's expiry.

use super::*;

fn jobs_expire_in_paused_and_unserved_queues_and_a_retry_clears_the_expiry(store: Store) {
    let site = site_with_probe(store, "");
    let (_node, api) = site.serve("a");
    site.ok(&["queue", "pause", "default"]);
    let paused = site.enqueue(json!({"task": "probe", "expires_in": "300ms", "group": "g"}));
    let behind = site.enqueue(json!({"task": "probe", "group": "g"}));
    site.enqueue_all(vec![json!({"task": "probe", "expires_in": "300ms", "queue": "unserved", "tenant": "t"}); 2500]);
    site.await_count("cancelled", 2501);
    let job = site.job(&paused);
    assert!(job["error"] == "expired" && time(&job["finished_at"]) >= time(&job["expires_at"]), "{job}");
    until("the node has counted them", || metric(&api, "expired_jobs_total", "") == 2501.0);
    site.ok(&["queue", "resume", "default"]);
    site.await_state(&behind, "succeeded");
    site.ok(&["job", "retry", &paused]);
    site.await_state(&paused, "succeeded");
}

fn jobs_that_expired_while_no_node_ran_never_start(store: Store) {
    let site = site_with_probe(store, "");
    site.enqueue_all(vec![json!({"task": "probe", "expires_at": "2020-01-01T00:00:00Z"}); 3000]);
    site.drain();
    assert_eq!(site.jobs(&["--state", "cancelled", "--contains", "expired"]).len(), 3000);
}

fn a_running_job_goes_on_and_its_retry_does_not_start(store: Store) {
    let site = site_with_probe(store, "[partition.default]\nbackoff = { initial = \"1h\" }");
    let _node = site.node("a");
    let [long, fails] = [("probe.sleep", 4500), ("probe.fail", 9)]
        .map(|(task, payload)| site.enqueue(json!({"task": task, "payload": payload, "expires_in": "4s"})));
    site.await_state(&long, "succeeded");
    let job = site.await_state(&fails, "cancelled");
    assert_eq!([&job["error"], &job["failures"][0]["error"]], ["expired", "attempt 1 failed"]);
}

on_every_store!(
    jobs_expire_in_paused_and_unserved_queues_and_a_retry_clears_the_expiry,
    jobs_that_expired_while_no_node_ran_never_start,
    a_running_job_goes_on_and_its_retry_does_not_start,
);
