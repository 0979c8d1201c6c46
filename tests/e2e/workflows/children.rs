//! Calls, and the results of follow-ups.

use super::*;

on_every_store!(
    a_call_gives_each_end_across_plugins_and_shards_even_if_no_result_is_kept,
    a_child_in_a_waiting_ancestors_group_is_refused,
    a_parent_that_an_operator_retries_sees_its_retried_childs_result,
    cancelling_takes_the_descendants_only_if_asked,
    cancelling_passes_through_a_job_that_is_gone_and_spares_a_stranger_with_a_listed_id,
    a_bulk_retry_takes_children_before_their_parents,
    children_start_once_through_kills,
);
long_on_every_store!(a_then_job_reads_100_000_results_in_less_memory_than_they_take, Redis);

fn a_call_gives_each_end_across_plugins_and_shards_even_if_no_result_is_kept(store: Store) {
    const FORGET: &str = "keep_finished = { count = 0 }\n";
    let own = RedisServer::start(&[]);
    let site = site(
        store,
        &format!(
            "[partition.default]\n{FORGET}[partition.near]\n{FORGET}[partition.far]\n{FORGET}store.url = {:?}\n\
             [plugin.flow]\nenqueue = ['math.add']",
            own.url()
        ),
    );
    site.plugin("math", "math");
    let node = site.node("a");
    let children = json!([
        with(job("double", json!(1)), "queue", "far"),
        {"task": "math.add", "payload": {"a": 2, "b": 3}, "queue": "near"},
        with(job("broken", json!(1)), "queue", "far"),
        with(job("call_each", json!([with(job("double", json!(4)), "queue", "default")])), "queue", "far"),
        job("receive", json!([null])),
    ]);
    // The last call fails. The outermost job is then dead, which keeps it from retention until it is retried.
    let id = site.enqueue(job("call_each", json!([job("call_all", children), job("broken", json!(0))])));
    let last =
        eventually("the last child waits", || site.jobs(&["--task", "flow.receive", "--state", "waiting"]).pop());
    until("the others have ended and are gone", || {
        site.count("dead") == 1
            && ["waiting", "ready", "running", "succeeded"].map(|state| site.count(state)) == [3, 0, 0, 0]
    });
    assert_eq!(site.job(&id)["waiting_for"]["reason"], "children");
    site.ok(&["job", "signal", last["id"].as_str().unwrap(), "go", "6"]);
    site.await_state(&id, "dead");

    let failed = site.jobs(&["--parent", &id, "--state", "dead"]).remove(0);
    site.ok(&["enqueue", "flow.fix", "--wait"]);
    site.ok(&["job", "retry", failed["id"].as_str().unwrap()]);
    until("the child has succeeded and is gone", || site.jobs(&["--parent", &id]).is_empty());
    // This node keeps the parent's result.
    node.stop();
    site.configure("");
    let _node = site.node("a");
    site.ok(&["job", "retry", &id]);
    assert_eq!(result(&site, &id), json!([[2, 5, "Dead: not fixed yet", [8], [6]], 0]));
}

fn a_child_in_a_waiting_ancestors_group_is_refused(store: Store) {
    let site = site(store, "[partition.default]\n[partition.other]");
    let _node = site.node("a");
    let in_group = with(job("double", json!(1)), "group", "g");
    let calling = |child: &Value| site.enqueue(with(job("call_each", json!([child])), "group", "g"));
    for child in [in_group.clone(), job("call_each", json!([in_group]))] {
        assert!(error(&site, &calling(&child)).contains("would never start"));
    }
    // A group belongs to its queue.
    assert_eq!(result(&site, &calling(&with(in_group, "queue", "other"))), json!([2]));
}

fn a_parent_that_an_operator_retries_sees_its_retried_childs_result(store: Store) {
    let site = site(store, "[partition.default]\n[partition.other]");
    let _node = site.node("a");
    let parents = ["default", "other"].map(|queue| {
        let id = site
            .enqueue(job("call_each", json!([job("double", json!(1)), with(job("broken", json!(7)), "queue", queue)])));
        assert!(error(&site, &id).contains("not fixed yet"));
        // With its child left as it is, the parent gets the same end.
        site.ok(&["job", "retry", &id]);
        assert!(error(&site, &id).contains("not fixed yet"));
        id
    });
    result(&site, &site.enqueue(job("fix", json!(null))));
    for id in parents {
        let child = site.jobs(&["--parent", &id, "--state", "dead"]).remove(0);
        site.ok(&["queue", "pause", child["queue"].as_str().unwrap()]);
        site.ok(&["job", "retry", child["id"].as_str().unwrap()]);
        site.ok(&["job", "retry", &id]);
        site.ok(&["queue", "resume", child["queue"].as_str().unwrap()]);
        assert_eq!((result(&site, &id), children_of(&site, &id).len()), (json!([2, 7]), 2));
    }
}

fn cancelling_takes_the_descendants_only_if_asked(store: Store) {
    let site = site(store, "[partition.default]\n[partition.other]");
    let (_node, api) = site.serve("a");
    let waits = job("receive", json!([null]));
    let tree = job(
        "call_all",
        json!([job("double", json!(1)), with(job("call_all", json!([waits, waits])), "queue", "other")]),
    );
    let plant = || {
        let (before, id) = ((site.count("waiting"), site.count("succeeded")), site.enqueue(tree.clone()));
        site.await_count("waiting", before.0 + 4);
        site.await_count("succeeded", before.1 + 1);
        id
    };
    let id = plant();
    site.ok(&["job", "cancel", &id]);
    assert_eq!((site.count("cancelled"), site.count("waiting")), (1, 3));
    assert_eq!(api.post(&format!("/v1/jobs/{id}/cancel?children=true"), "").json(200)["descendants"], 3);
    site.ok(&["job", "cancel", &plant(), "--children"]);
    assert_eq!((site.count("cancelled"), site.count("waiting"), site.count("succeeded")), (8, 0, 2));

    // A parent goes on when only its child is cancelled.
    let id = site.enqueue(job("call_all", json!([waits])));
    site.await_count("waiting", 2);
    site.ok(&["job", "cancel", &children_of(&site, &id)[0]]);
    assert_eq!(result(&site, &id), json!(["Cancelled: "]));
}

fn cancelling_passes_through_a_job_that_is_gone_and_spares_a_stranger_with_a_listed_id(store: Store) {
    let site = site(store, "");
    let _node = site.node("a");
    let waits = |id| with(job("receive", json!([null])), "id", id);
    site.enqueue(waits("stranger"));
    let middle = with(job("enqueue", json!([waits("grandchild")])), "id", "middle");
    let root = site.enqueue(job("enqueue", json!([waits("stranger"), middle])));
    site.await_count("waiting", 2);
    site.ok(&["job", "delete", "middle"]);
    site.ok(&["job", "cancel", &root, "--children"]);
    assert_eq!(["stranger", "grandchild"].map(|id| site.job(id)["state"].take()), ["waiting", "cancelled"]);
}

fn a_bulk_retry_takes_children_before_their_parents(store: Store) {
    let site = site(store, "[partition.default]\n[partition.a]\n[partition.z]");
    let _node = site.node("a");
    let calling = |child: Value, queue| job("call_each", json!([with(child, "queue", queue)]));
    let families =
        [("a", "z"), ("z", "a")].map(|(middle, last)| calling(calling(job("broken", json!(1)), last), middle));
    site.enqueue_all(families.iter().cycle().take(40).cloned());
    site.await_count("dead", 120);
    result(&site, &site.enqueue(job("fix", json!(null))));
    site.ok(&["job", "retry", "--state", "dead"]);
    until("all have ended again", || site.count("succeeded") + site.count("dead") == 121);
    assert_eq!(site.count("dead"), 0);
}

fn children_start_once_through_kills(store: Store) {
    let site = site(store, SHORT_LEASE);
    let ids = site.enqueue_all((0..8).flat_map(|_| [job("chain", json!(100)), job("fan_out", json!(100))]));
    for succeeded in [1, 400, 900] {
        let node = site.node("a");
        until("more children have run", || site.count("succeeded") >= succeeded);
        node.kill();
    }
    let _node = site.node("a");
    ids.iter().for_each(|id| assert_eq!(result(&site, id), 9900));
    assert_eq!(site.count("succeeded"), 16 * 101);
}

fn a_then_job_reads_100_000_results_in_less_memory_than_they_take(store: Store) {
    let site = site(store, "[plugin.flow]\nmemory = \"16MiB\"\n[partition.default]\ntimeout = \"2m\"");
    let _node = site.node("a");
    let then = result(&site, &site.enqueue(job("split", json!([100_000, 400]))));
    assert_eq!(result(&site, then.as_str().unwrap()), json!([100_000, 40_000_000]));
}

#[test]
fn a_replay_gets_the_same_signals_and_results() {
    let site = site(Store::Sqlite, "[plugin.flow]\nrecord = true");
    let _node = site.node("a");
    let id = site.enqueue(job("call_each", json!([job("double", json!(1)), job("broken", json!(1))])));
    let expected = error(&site, &id);
    let replayed = site.run(&["job", "replay", &id, "--json"]);
    assert_eq!(serde_json::from_str::<Value>(&replayed.stdout).unwrap()["error"], expected, "{replayed:?}");
    assert_eq!(children_of(&site, &id).len(), 2);
}
