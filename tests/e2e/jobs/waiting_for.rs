//! `job show` says why a job is not running. The files beside this one check the reasons that their features add.

use super::*;

fn each_thing_that_holds_a_job_is_named(store: Store) {
    let paced = "[partition.paced]\nrate = \"1/h\"\n";
    let site = site_with_probe(store, &format!("[partition.default]\nconcurrency = 1\n{paced}"));
    make_work_slow(&site);
    let head = site.enqueue(with(work(), json!({"group": "g"})));
    let members = site.enqueue_all(vec![json!({"task": "probe", "group": "g"}); 1500]);
    let plain = site.enqueue(json!({"task": "probe"}));
    let message = |id: &str, reason| await_waiting_for(&site, id, reason)["message"].take();
    assert_eq!(message(&plain, "no_node"), "no live node serves queue default");

    let _node = site.node("a");
    assert!(site.await_state(&head, "running")["waiting_for"].is_null());
    assert_eq!(await_waiting_for(&site, &members[1400], "group")["job"], head);
    assert!(site.ok(&["job", "show", &members[0]]).contains("the head of its group \"g\"; that job is running"));
    await_waiting_for(&site, &plain, "worker");
    let later = site.enqueue(json!({"task": "probe", "delay": "1h"}));
    assert_eq!(await_waiting_for(&site, &later, "time")["until"], site.job(&later)["run_at"]);
    let in_paced = |task| site.enqueue(json!({"task": task, "queue": "paced"}));
    let parked = in_paced("absent");
    site.await_state(&parked, "parked");
    assert!(message(&parked, "no_node").as_str().unwrap().contains("there is no plugin absent.wasm"));
    await_waiting_for(&site, &in_paced("probe"), "partition_rate");

    let exclusive = site.enqueue(json!({"task": "probe", "exclusive": "partition"}));
    assert_eq!(await_waiting_for(&site, &plain, "barrier")["job"], exclusive);
    await_waiting_for(&site, &exclusive, "barrier");
    site.ok(&["node", "drain", "a"]);
    until("the node is shown as drained", || message(&plain, "no_node").as_str().unwrap().ends_with("a is drained"));
    site.ok(&["queue", "pause", "default"]);
    await_waiting_for(&site, &plain, "queue_paused");
}

#[test]
fn a_token_is_not_told_of_a_job_that_it_does_not_cover() {
    let token = "t".repeat(32);
    let scoped =
        format!("[[http.tokens]]\nname = \"app\"\ntoken = \"{token}\"\nallow = [\"read\"]\ntasks = [\"probe.*\"]");
    let site = site_with_probe(Store::Sqlite, &scoped);
    site.enqueue(json!({"task": "hidden", "group": "g", "id": "secret-id"}));
    let own = site.enqueue(json!({"task": "probe", "group": "g"}));
    let (_node, api) = site.serve("a");
    let shown = api.with(&format!("authorization: Bearer {token}")).get(&format!("/v1/jobs/{own}"));
    assert!(shown.json(200)["waiting_for"]["reason"] == "group" && !shown.body.contains("secret-id"), "{shown:?}");
}

on_every_store!(each_thing_that_holds_a_job_is_named);
