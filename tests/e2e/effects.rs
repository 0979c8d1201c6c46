//! Promise 5: state and follow-ups commit with a job's success, once. Steps outlive attempts and nodes.

use serde_json::{Value, json};

use crate::harness::*;

on_every_store!(
    only_the_successful_attempt_leaves_effects,
    a_counter_that_two_nodes_fight_over_is_exact,
    a_slow_job_gets_its_turn_at_a_key_that_others_keep_writing,
    writers_that_wait_for_a_reserving_job_hold_up_no_other_queue,
    a_follow_up_holds_up_no_group_outside_its_grant,
    then_runs_once_after_follow_ups_end_in_any_way,
    then_runs_for_a_job_that_came_before_its_queue_had_a_shard,
    follow_ups_reach_a_shard_that_was_down,
    another_plugins_tasks_and_state_are_out_of_reach,
    a_retry_skips_finished_steps_and_a_wait_holds_no_slot,
    another_node_goes_on_after_the_last_step,
    operators_read_and_write_state,
);

fn site(store: Store) -> Site {
    let site = Site::new(store);
    site.plugin("fx", "effects");
    site
}

fn follow_up_spec(task: &str, count: u32, payload: &str) -> Value {
    json!({"task": task, "count": count, "payload": payload})
}

/// Runs a job that enqueues the follow-ups in `specs`, and returns the id of the `then` job that waits for them.
fn fan_out(site: &Site, specs: Value) -> String {
    serde_json::from_str(&site.ok(&["enqueue", "fx.fan_out", &specs.to_string(), "--wait"])).unwrap()
}

fn only_the_successful_attempt_leaves_effects(store: Store) {
    let site = site(store);
    site.configure("[partition.default]\nbackoff = { initial = \"1ms\" }");
    let ids = site.enqueue_all([3, 2].map(|most| json!({"task": "fx.flaky", "payload": 3, "max_attempts": most})));
    site.drain();
    let (job, dead) = (site.job(&ids[0]), site.job(&ids[1]));
    assert_eq!((&job["attempt"], &job["result"], &dead["state"]), (&json!(3), &json!(1), &json!("dead")));
    assert_eq!(site.ok(&["state", "list", "fx"]), "flaky\t1\nfollowed\t1\n");
    assert_eq!((&job["follow_ups"]["count"], &dead["follow_ups"]), (&json!(1), &Value::Null));
    assert_eq!(site.job(job["follow_ups"]["first"][0].as_str().unwrap())["parent"], ids[0]);
}

fn a_counter_that_two_nodes_fight_over_is_exact(store: Store) {
    const JOBS: u64 = 300;
    let site = site(store);
    let _nodes = [site.node("a"), site.node("b")];
    site.enqueue_all((0..JOBS).map(|_| json!({"task": "fx.count", "payload": "n", "max_attempts": 1})));
    site.await_count("succeeded", JOBS);
    let mut sums: Vec<_> = site.jobs(&[]).iter().map(|job| job["result"].as_u64().unwrap()).collect();
    sums.sort();
    assert_eq!(sums, Vec::from_iter(1..=JOBS));
    assert_eq!(site.ok(&["state", "get", "fx", "n"]), format!("{JOBS}\n"));
}

fn a_slow_job_gets_its_turn_at_a_key_that_others_keep_writing(store: Store) {
    let site = site(store);
    let _nodes = [site.node("a"), site.node("b")];
    site.enqueue_all((0..8).map(|_| json!({"task": "fx.overwrite", "payload": "n"})));
    until("the writers are busy", || site.count("succeeded") > 20);
    for id in site.enqueue_all((0..3).map(|_| json!({"task": "fx.count_slowly", "payload": "n"}))) {
        assert_eq!(site.await_state(&id, "succeeded")["attempt"], 1);
    }
    let before = site.count("succeeded");
    until("the writers go on", || site.count("succeeded") > before + 20);
}

fn writers_that_wait_for_a_reserving_job_hold_up_no_other_queue(store: Store) {
    let site = site(store);
    site.configure("[partition.default]\nqueues = ['default', 'writers', 'other']");
    let _node = site.node("a");
    // The operator's writes make it lose two conflicts. Its third run reserves the key, and spins.
    let spinner = site.enqueue(json!({"task": "fx.await_change", "payload": "k", "timeout": "10m"}));
    for run in 1..=3 {
        until("it has read the key", || site.job(&spinner)["steps"].as_array().unwrap().len() == run);
        if run < 3 {
            site.ok(&["state", "set", "fx", "k", &run.to_string()]);
        }
    }
    site.enqueue_all(vec![json!({"task": "fx.set", "payload": "k", "queue": "writers"}); 6000]);
    until("the writers wait", || site.count("running") > 1000);
    site.await_state(&site.enqueue(json!({"task": "fx.count", "payload": "n", "queue": "other"})), "succeeded");
    assert_eq!((site.count("succeeded"), &*site.ok(&["state", "get", "fx", "k"])), (1, "2\n"));
    site.ok(&["job", "cancel", &spinner]);
    site.await_count("succeeded", 6001);
}

fn a_follow_up_holds_up_no_group_outside_its_grant(store: Store) {
    let site = site(store);
    site.plugin("twin", "effects");
    site.configure("[partition.default]\non_dead = 'halt'");
    site.enqueue(
        json!({"task": "fx.fan_out", "payload": [{"task": "fx.fatal", "count": 1, "payload": "no", "group": "g"}]}),
    );
    site.drain();
    let ids =
        site.enqueue_all(["twin.count", "fx.count"].map(|task| json!({"task": task, "payload": "n", "group": "g"})));
    site.drain();
    assert_eq!(site.job(&ids[0])["state"], "succeeded");
}

fn then_runs_once_after_follow_ups_end_in_any_way(store: Store) {
    let site = site(store);
    site.configure("[partition.default]\n[partition.other]");
    let _node = site.node("a");
    let mut specs = [
        follow_up_spec("fx.count", 30, "n"),
        follow_up_spec("fx.fatal", 2, "no"),
        follow_up_spec("fx.count", 1, "never"),
    ];
    (specs[0]["queue"], specs[0]["group"], specs[2]["delay_ms"]) = (json!("other"), json!("g"), json!(3_600_000));
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let parent =
        site.enqueue(json!({"task": "fx.fan_out", "payload": specs, "headers": {"traceparent": trace, "a": "b"}}));
    let then = site.await_state(&parent, "succeeded")["result"].as_str().unwrap().to_owned();
    site.await_count("succeeded", 31);
    site.await_count("dead", 2);
    assert_eq!((&site.job(&then)["state"], &site.job(&then)["run_at"]), (&json!("scheduled"), &Value::Null));

    site.ok(&["job", "cancel", "--task", "fx.count", "--state", "scheduled"]);
    let result = &site.await_state(&then, "succeeded")["result"];
    assert_eq!(result[0], json!({"succeeded": 30, "dead": 2, "cancelled": 1, "duplicates": 0}));
    assert_eq!((&result[1], &result[2]["headers"]), (&json!(parent), &json!({"traceparent": trace})));
    let in_order = site.job(&parent)["follow_ups"]["first"].as_array().unwrap()[..30].to_vec();
    let sums: Vec<_> =
        site.jobs(&["--queue", "other"]).into_iter().map(|job| (job["id"].clone(), job["result"].clone())).collect();
    assert!(in_order.into_iter().zip(1..).all(|(id, sum)| sums.contains(&(id, json!(sum)))), "{sums:?}");
}

fn then_runs_for_a_job_that_came_before_its_queue_had_a_shard(store: Store) {
    let site = site(store);
    let parent =
        site.enqueue(json!({"task": "fx.fan_out", "queue": "far", "payload": [follow_up_spec("fx.count", 2, "n")]}));
    site.configure("[partition.far]\nstore = { url = \"sqlite:far.db\" }");
    site.drain();
    let then = site.job(site.job(&parent)["result"].as_str().unwrap());
    assert_eq!((&then["state"], &then["awaited"]["succeeded"]), (&json!("succeeded"), &json!(2)));
}

fn follow_ups_reach_a_shard_that_was_down(store: Store) {
    let (site, mut far) = (site(store), RedisServer::start(&["--appendonly", "yes"]));
    site.configure(&format!("[partition.default]\n[partition.far]\nstore = {{ url = {:?} }}", far.url()));
    let mut nodes = [site.node("a"), site.node("b")];
    far.kill();
    let mut specs = [
        follow_up_spec("fx.count", 20, "far"),
        follow_up_spec("fx.summary", 1480, ""),
        follow_up_spec("fx.count", 1, "near"),
    ];
    (specs[0]["queue"], specs[1]["queue"]) = (json!("far"), json!("far"));
    let then = fan_out(&site, json!(specs));
    nodes[0].await_log("follow-ups wait in the outbox");
    until("the near one has run", || site.run(&["state", "get", "fx", "near"]).stdout == "1\n");
    far.restart();
    assert_eq!(site.await_state(&then, "succeeded")["result"][0]["succeeded"], 1501);
    assert_eq!(site.ok(&["state", "list", "fx", "--queue", "far"]), "far\t20\n");
    assert_eq!(site.ok(&["state", "list", "fx"]), "near\t1\n");
}

#[test]
fn follow_ups_wait_while_their_shard_would_lose_them() {
    let (site, far) = (site(Store::Sqlite), RedisServer::start(&[]));
    site.configure(&format!("[partition.default]\n[partition.far]\nstore = {{ url = {:?} }}", far.url()));
    let mut node = site.node("a");
    far.query::<()>(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    node.await_log("new jobs are refused");
    // The node's other connection reads the settings again within a second.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let mut follow_ups = follow_up_spec("fx.count", 3, "far");
    follow_ups["queue"] = json!("far");
    let then = fan_out(&site, json!([follow_ups]));
    node.await_log("follow-ups wait in the outbox");
    assert!(!far.query::<bool>(&["EXISTS", "{thallo.far}:index"]));
    far.query::<()>(&["CONFIG", "SET", "maxmemory-policy", "noeviction"]);
    assert_eq!(site.await_state(&then, "succeeded")["result"][0]["succeeded"], 3);
}

fn another_plugins_tasks_and_state_are_out_of_reach(store: Store) {
    let site = site(store);
    site.plugin("twin", "effects");
    let specs = [follow_up_spec("twin.count", 1, "n"), follow_up_spec("fx.count", 2, "n")];
    let id = site.enqueue(json!({"task": "fx.fan_out", "payload": specs, "max_attempts": 1}));
    site.drain();
    let error = site.job(&id)["error"].as_str().unwrap().to_owned();
    assert!(error.contains(r#"add "twin.count" to `plugin.fx.enqueue`"#), "{error}");

    site.configure("[plugin.fx]\nenqueue = [\"twin.*\"]");
    site.ok(&["job", "retry", &id]);
    site.drain();
    assert_eq!(["twin", "fx"].map(|plugin| site.ok(&["state", "get", plugin, "n"])), ["1\n", "2\n"]);
    assert_eq!(site.count("succeeded"), 5, "--until-idle waits for the `then` job too");
}

fn a_retry_skips_finished_steps_and_a_wait_holds_no_slot(store: Store) {
    let site = site(store);
    site.configure("[partition.default]\nconcurrency = 1");
    let _node = site.node("a");
    let long = site.enqueue(json!({"task": "fx.stepwise", "payload": 3 * 86_400_000_u64}));
    let job = site.await_state(&long, "scheduled");
    assert_eq!(
        job["steps"].as_array().unwrap()[..2],
        [json!({"name": "first", "result": 1}), json!({"name": "second", "result": 2})]
    );
    let job = site.json(&["enqueue", "fx.stepwise", "300", "--wait"]).remove(0);
    assert_eq!((&job["result"], &job["attempt"]), (&json!([1, 2]), &json!(2)));
}

fn another_node_goes_on_after_the_last_step(store: Store) {
    let site = site(store);
    site.configure(SHORT_LEASE);
    let (node, id) = (site.node("a"), site.enqueue(json!({"task": "fx.outlast"})));
    until("the step is saved", || site.job(&id)["steps"] != json!([]));
    node.kill();
    site.ok(&["state", "set", "fx", "round", "1"]);
    let _successor = site.node("b");
    let job = site.await_state(&id, "succeeded");
    assert_eq!((&job["result"], &job["node"], &job["attempt"]), (&json!(0), &json!("b"), &json!(1)));
}

#[test]
fn a_job_that_reads_state_inside_a_step_dies_and_writes_nothing() {
    let site = site(Store::Sqlite);
    let id = site.enqueue(json!({"task": "fx.count_in_step", "payload": "sum"}));
    site.drain();
    let error = site.await_state(&id, "dead")["error"].clone();
    assert!(error.as_str().unwrap().contains("cannot read state inside the step \"read\""), "{error}");
    assert!(site.json(&["state", "list", "fx"]).is_empty());
}

fn operators_read_and_write_state(store: Store) {
    let site = site(store);
    site.drain();
    site.ok(&["state", "set", "fx", "a\tb", "41"]);
    site.ok(&["state", "set", "fx", "name", "not json", "--text"]);
    assert_eq!(site.run(&["state", "set", "fx", "name", "not json"]).code, Some(2));
    site.enqueue(json!({"task": "fx.count", "payload": "a\tb"}));
    site.drain();
    let entries = [json!({"key": "a\tb", "value": 42}), json!({"key": "name", "value_text": "not json"})];
    assert_eq!(site.json(&["state", "list", "fx"]), entries);
    assert_eq!(site.ok(&["state", "list", "fx", "a"]), "a\\tb\t42\n");
    site.ok(&["state", "delete", "fx", "name"]);
    for command in ["get", "delete"] {
        let ran = site.run(&["state", command, "fx", "name"]);
        assert!(ran.code == Some(1) && ran.stderr.contains("no key \"name\""), "{ran:?}");
    }
}

#[test]
fn an_exclusive_follow_up_needs_a_grant_even_for_the_plugins_own_task() {
    let site = site(Store::Sqlite);
    let id = site.enqueue(json!({"task": "fx.bar", "max_attempts": 1}));
    site.drain();
    assert!(site.job(&id)["error"].as_str().unwrap().contains("an exclusive follow-up of the task fx.summary is not"));
    site.configure("[plugin.fx]\nenqueue = [\"fx.summary\"]");
    site.ok(&["job", "retry", &id]);
    site.drain();
    assert_eq!(site.count("succeeded"), 2);
}

#[test]
fn each_limit_on_effects_is_named_and_nothing_commits() {
    let site = site(Store::Sqlite);
    let limits = [
        ("follow-ups", "100000 follow-ups"),
        ("bytes", "32 MiB"),
        ("value", "limits.payload"),
        ("steps", "1000 steps"),
    ];
    let ids = site.enqueue_all(limits.map(|(limit, _)| json!({"task": "fx.exceed", "payload": limit})));
    site.drain();
    for (id, (_, named)) in ids.iter().zip(limits) {
        let job = site.job(id);
        assert!(job["attempt"] == 1 && job["error"].as_str().unwrap().contains(named), "{}", job["error"]);
    }
    assert_eq!((site.jobs(&[]).len(), site.ok(&["state", "list", "fx"])), (4, String::new()));
}
