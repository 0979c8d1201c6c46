//! A batch handler takes many jobs in one call, and each job keeps its own outcome.

use std::collections::BTreeMap;

use super::*;

fn site_with_batches(store: Store, batch: &str, partition: &str) -> Site {
    site_with_probe(store, &format!("[task.\"probe.together\"]\n{batch}\n[partition.default]\n{partition}"))
}

fn item(payload: &str) -> Value {
    json!({"task": "probe.together", "payload": payload})
}

/// The jobs of each batch that has succeeded.
fn batches(site: &Site) -> Vec<Vec<Value>> {
    let mut by_first = BTreeMap::<_, Vec<_>>::new();
    for job in site.jobs(&["--state", "succeeded", "--task", "probe.together"]) {
        by_first.entry(job["result"].to_string()).or_default().push(job);
    }
    by_first.into_values().collect()
}

fn a_backlog_fills_batches_and_the_rest_goes_after_the_wait(store: Store) {
    let site = site_with_batches(store, "batch = { size = 1500, wait = \"5s\" }", "concurrency = 1");
    site.enqueue_all(vec![item("ok"); 3200]);
    let (_node, api) = site.serve("a");
    let jobs = await_first_attempt_successes(&site, 3200);
    let mut sizes: Vec<_> = batches(&site).iter().map(Vec::len).collect();
    sizes.sort_unstable();
    assert_eq!(sizes, [200, 1500, 1500]);
    assert!(jobs.iter().all(|job| job["log"][0]["message"] == format!("a batch of {}", job["result"][0])));
    assert_eq!([metric(&api, "batches_total", ""), metric(&api, "batched_jobs_total", "")], [3.0, 3200.0]);
}

fn a_batch_has_one_tenant_and_one_job_of_a_group(store: Store) {
    let site = site_with_batches(store, "batch = { size = 20 }", "concurrency = 4");
    let job = |n: usize| with(item("ok"), json!({"tenant": n % 30, "group": n.is_multiple_of(7).then_some(n % 30)}));
    site.enqueue_all((0..3000).map(job));
    site.drain();
    let batches = batches(&site);
    for batch in &batches {
        assert!(batch.len() <= 20 && batch.iter().all(|job| job["tenant"] == batch[0]["tenant"]), "{batch:?}");
        assert!(batch.iter().filter(|job| !job["group"].is_null()).count() <= 1, "{batch:?}");
    }
    assert_eq!(batches.iter().map(Vec::len).sum::<usize>(), 3000);
    assert!(batches.iter().any(|batch| batch.len() == 20), "thirty tenants in turns never filled a batch");
}

fn a_bad_job_takes_no_attempt_from_its_neighbours(store: Store) {
    let site = site_with_batches(store, "batch = { size = 50 }\nmax_attempts = 2\nbackoff = { initial = \"1ms\" }", "");
    let payloads = (0..200).map(|n| if n == 77 { "panic" } else { ["ok", "fail"][usize::from(n == 130)] });
    let mut ids = site.enqueue_all(payloads.map(item));
    ids.push(site.enqueue(json!({"task": "probe.together", "payload": 7})));
    site.drain();
    let [panicked, failed, undecoded] = [77, 130, 200].map(|n| site.job(&ids[n]));
    assert!(panicked["attempt"] == 2 && panicked["error"].as_str().unwrap().contains("a bad job"), "{panicked}");
    assert!(failed["state"] == "succeeded" && failed["failures"][0]["error"] == "as asked", "{failed}");
    assert!(undecoded["error"].as_str().unwrap().starts_with("the payload does not decode"), "{undecoded}");
    let succeeded = site.jobs(&["--state", "succeeded"]);
    assert_eq!([succeeded.len(), succeeded.iter().filter(|job| job["attempt"] == 1).count()], [199, 198]);
}

#[test]
fn a_batch_has_its_shortest_timeout_and_is_split_when_that_passes() {
    let site = site_with_batches(Store::Sqlite, "batch = { size = 4, wait = \"1m\" }", "max_attempts = 1");
    let ids = site.enqueue_all([item("ok"), item("ok"), with(item("spin"), json!({"timeout": "300ms"})), item("ok")]);
    site.drain();
    assert!(site.job(&ids[2])["error"].as_str().unwrap().contains("timed out"));
    assert_eq!([0, 1, 3].map(|n| site.job(&ids[n])["result"][0].take()), [2, 2, 1]);
}

#[test]
fn a_batch_that_is_being_split_lets_other_tenants_in_and_obeys_a_pause() {
    let site = site_with_batches(Store::Sqlite, "batch = { size = 64 }", "concurrency = 1\nmax_attempts = 1");
    let ids = site.enqueue_all(vec![with(item("spin"), json!({"tenant": "a", "timeout": "1s"})); 64]);
    let _node = site.node("a");
    site.await_state(&ids[0], "running");
    let other = site.enqueue(with(item("ok"), json!({"tenant": "b"})));
    site.await_state(&other, "succeeded");
    site.ok(&["tenant", "pause", "default", "a"]);
    site.await_count("running", 0);
    assert!(site.count("ready") > 32, "the splitting went on to its end");
}

#[test]
fn a_batch_closes_before_one_of_its_jobs_expires() {
    let site = site_with_batches(Store::Sqlite, "batch = { wait = \"1m\" }", "");
    let _node = site.node("a");
    let warm_up = site.enqueue(json!({"task": "probe.echo"}));
    site.await_state(&warm_up, "succeeded");
    let id = site.enqueue(with(item("ok"), json!({"expires_in": "6s"})));
    site.await_state(&id, "succeeded");
}

#[test]
fn a_throttle_holds_the_batch_that_its_node_is_gathering() {
    let site = site_with_batches(Store::Sqlite, "batch = { wait = \"5s\" }", "");
    let _node = site.node("a");
    let gathered = with(item("ok"), json!({"tenant": "a"}));
    let throttling = json!({"task": "probe.throttle", "payload": 600_000, "tenant": "a"});
    let ids = site.enqueue_all([gathered.clone(), gathered, throttling]);
    site.await_state(&ids[2], "scheduled");
    site.await_count("ready", 2);
    assert!(ids.iter().all(|id| site.job(id)["waiting_for"]["reason"] == "throttle"));
}

#[test]
fn cancelling_one_job_stops_its_batch_and_the_others_run_again() {
    let site = site_with_batches(Store::Sqlite, "batch = { size = 3, wait = \"2s\" }", "");
    let ids = site.enqueue_all(["ok", "spin", "ok"].map(item));
    let _node = site.node("a");
    until("the batch has a stack", || site.run(&["job", "stack", &ids[2]]).stdout.contains("spin"));
    site.ok(&["job", "cancel", &ids[1]]);
    site.await_state(&ids[1], "cancelled");
    assert_eq!([0, 2].map(|n| site.await_state(&ids[n], "succeeded")["attempt"].take()), [1, 1]);
}

#[test]
fn a_throttle_of_the_whole_batch_snoozes_each_job() {
    let site = site_with_batches(Store::Sqlite, "batch = { size = 3, wait = \"1m\" }", "");
    site.enqueue_all(["ok", "throttle", "ok"].map(item));
    site.drain();
    assert_eq!(site.jobs(&["--state", "scheduled"]).iter().filter(|job| job["attempt"] == 0).count(), 3);
}

#[test]
fn a_stopping_node_hands_back_the_batch_that_it_is_gathering() {
    let site = site_with_batches(Store::Sqlite, "batch = { wait = \"1m\" }", "");
    let node = site.node("a");
    site.enqueue_all(vec![item("ok"); 3]);
    site.await_count("running", 3);
    node.signal(Signal::TERM);
    site.await_count("ready", 3);
}

#[test]
fn exec_runs_a_batch_of_one_and_check_names_settings_that_have_no_effect() {
    let site = site_with_probe(Store::Sqlite, "[task.\"probe.echo\"]\nbatch = {}\n[task.\"probe.togeter\"]");
    assert_eq!(site.ok(&["exec", "plugins/probe.wasm", "together", "--payload", "\"ok\"", "--id", "j"]), "[1,\"j\"]\n");
    let findings = site.ok(&["check"]);
    assert!(findings.contains("task probe.echo: `batch` has no effect"), "{findings}");
    assert!(findings.contains("did you mean `probe.together`?"), "{findings}");
}

on_every_store!(
    a_backlog_fills_batches_and_the_rest_goes_after_the_wait,
    a_batch_has_one_tenant_and_one_job_of_a_group,
    a_bad_job_takes_no_attempt_from_its_neighbours,
);
