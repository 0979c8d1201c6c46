//! An id or a unique key stands for one job, and nobody is given another task's result.

use super::*;

on_every_store!(
    another_task_under_a_known_id_is_a_conflict_and_the_rest_of_its_file_is_stored,
    nobody_waits_for_the_result_of_another_task_that_holds_the_unique_key,
    a_resend_adds_nothing_although_retention_has_deleted_its_jobs,
    a_dead_job_is_not_retried_while_another_holds_its_unique_key,
);

#[track_caller]
fn stdout_of_failure(site: &Site, args: &[&str], cause: &str) -> String {
    let ran = site.run(args);
    assert_fails(&ran, 1, cause);
    ran.stdout
}

fn another_task_under_a_known_id_is_a_conflict_and_the_rest_of_its_file_is_stored(store: Store) {
    let site = site_with_probe(store, "");
    let (_node, api) = site.serve("a");
    for _ in 0..2 {
        assert_eq!(site.ok(&["enqueue", "probe", "--id", "a", "--wait"]), "\"main\"\n");
    }
    let cause = "the id a belongs to a job of another task, probe.main";
    assert_eq!(stdout_of_failure(&site, &["enqueue", "probe.count", "--id", "a", "--wait"], cause), "");
    let (impostor, other) = (json!({"task": "probe.count", "id": "a"}), |id| json!({"task": "probe.count", "id": id}));
    site.write("jobs.json", json!([impostor, other("b")]).to_string());
    stdout_of_failure(&site, &["enqueue", "--file", "jobs.json"], "1 jobs were refused, and the others are stored");
    for path in ["/v1/jobs", "/v1/jobs?wait=1m"] {
        api.post(path, &impostor).refuses(409, "conflict", cause);
    }
    for _ in 0..2 {
        let answer = api.with("idempotency-key: k").post("/v1/jobs", json!([other("c"), impostor])).json(409);
        assert_eq!(answer["jobs"][0], json!({"id": "c", "duplicate": false}));
        assert!(answer["jobs"][1]["conflict"].as_str().unwrap().contains(cause), "{answer}");
    }
    site.await_count("succeeded", 3);
}

fn nobody_waits_for_the_result_of_another_task_that_holds_the_unique_key(store: Store) {
    let site = site_with_probe(store, "");
    let (_node, api) = site.serve("a");
    site.ok(&["enqueue", "probe", "--id", "a", "--unique", "k", "--unique-for", "1h", "--wait"]);
    let (job, cause) =
        (json!({"task": "probe.count", "unique": "k"}), "another task, probe.main, holds that unique key");
    assert_eq!(stdout_of_failure(&site, &["enqueue", "probe.count", "--unique", "k", "--wait"], cause), "");
    api.post("/v1/jobs?wait=1m", &job).refuses(409, "conflict", cause);
    assert_eq!(api.post("/v1/jobs", &job).json(202), json!({"id": "a", "duplicate": true, "other_task": "probe.main"}));
    assert_eq!(site.ok(&["enqueue", "probe", "--unique", "k", "--wait"]), "\"main\"\n");
}

fn a_resend_adds_nothing_although_retention_has_deleted_its_jobs(store: Store) {
    let site = site_with_probe(store, "[partition.default]\nkeep_finished = { count = 100 }");
    let jobs = || (0..5000).map(|n| json!({"task": "probe", "id": n}));
    site.enqueue_all(jobs());
    let node = site.node("a");
    site.await_drained_and_pruned(100);
    node.stop();
    site.enqueue_all(jobs());
    assert_eq!(site.count("ready"), 0);
    stdout_of_failure(&site, &["enqueue", "probe", "--id", "0", "--wait"], "keep_finished");
}

fn a_dead_job_is_not_retried_while_another_holds_its_unique_key(store: Store) {
    let site = site_with_probe(store, "");
    let (_node, api) = site.serve("a");
    site.await_state(&site.enqueue(json!({"task": "probe.fatal", "payload": "no", "id": "a", "unique": "k"})), "dead");
    site.enqueue(json!({"task": "probe", "id": "b", "unique": "k", "delay": "1h"}));
    stdout_of_failure(&site, &["job", "retry", "a"], "job b holds its unique key");
    api.post("/v1/jobs/a/retry", "").refuses(409, "conflict", "job b holds its unique key");
    assert_eq!(api.post("/v1/bulk/retry?state=dead", "").json(200), json!({"count": 0, "unique_key_held": 1}));
    site.ok(&["queue", "pause", "default"]);
    site.ok(&["job", "cancel", "b"]);
    site.ok(&["job", "retry", "a"]);
    assert_eq!(site.enqueue(json!({"task": "probe", "unique": "k"})), "a");
}
