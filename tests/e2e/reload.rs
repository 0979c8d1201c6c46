//! SIGHUP reloads the configuration while jobs run.

use serde_json::{Value, json};

use crate::harness::*;

on_every_store!(partitions_change_and_no_job_fails, grants_and_schedules_change);

fn site(store: Store, config: &str) -> (Site, Process) {
    let site = Site::new(store);
    site.plugin("probe", "probe-wasip2");
    site.configure(config);
    let node = site.node("a");
    (site, node)
}

/// Gives what the node logs in answer.
fn reload(site: &Site, node: &Process, config: &str) -> String {
    site.configure(config);
    node.reload()
}

fn await_pools(site: &Site, expected: Value) {
    until(&format!("the pools are {expected}"), || {
        let status = site.status();
        let pools = status["nodes"][0]["pools"].as_array().unwrap().iter();
        pools.map(|pool| json!([pool["partition"], pool["concurrency"], pool["queues"]])).collect::<Value>() == expected
    });
}

fn partitions_change_and_no_job_fails(store: Store) {
    let (site, node) = site(store, "[partition.a]\nconcurrency = 2\nqueues = [\"x\", \"y\"]");
    let endless = site.enqueue(json!({"task": "probe.sleep", "payload": 3_600_000, "queue": "x", "timeout": "2h"}));
    let started = site.await_state(&endless, "running")["started_at"].clone();
    site.enqueue_all(
        (0..300).map(|n| json!({"task": "probe.sleep", "payload": 5, "queue": "y", "group": (n % 3).to_string()})),
    );

    reload(
        &site,
        &node,
        "[partition.a]\nconcurrency = 3\nqueues = [\"x\"]\n[partition.b]\nqueues = [\"y\"]\nmax_attempts = 1",
    );
    await_pools(&site, json!([["a", 3, ["x"]], ["b", 64, ["y"]]]));
    site.await_state(&site.enqueue(json!({"task": "probe.fail", "payload": 2, "queue": "y"})), "dead");

    reload(&site, &node, "[partition.b]\nqueues = [\"y\"]");
    await_pools(&site, json!([["a", 3, []], ["b", 64, ["y"]]]));
    site.await_count("succeeded", 300);
    assert!(site.jobs(&["--state", "succeeded"]).iter().all(|job| job["attempt"] == 1));
    assert_eq!(site.job(&endless)["started_at"], started);
    site.ok(&["job", "cancel", &endless]);
    await_pools(&site, json!([["b", 64, ["y"]]]));

    let waiting = site.enqueue(json!({"task": "probe", "queue": "x"}));
    reload(&site, &node, "[partition.a]\nqueues = [\"x\"]");
    site.await_state(&waiting, "succeeded");
    node.stop();
}

fn grants_and_schedules_change(store: Store) {
    let (site, node) = site(store, "[plugin.probe]\nenv = { KEY = \"old\" }");
    let key = || site.ok(&["enqueue", "probe.env", "\"KEY\"", "--wait"]);
    assert_eq!(key(), "\"old\"\n");
    let schedule = "[schedule.beat]\ncron = \"* * * * * *\"\njob = { task = \"probe\" }";
    reload(&site, &node, &format!("[plugin.probe]\nenv = {{ KEY = \"new\" }}\n{schedule}"));
    assert_eq!(key(), "\"new\"\n");
    until("a tick has run", || !site.jobs(&["--task", "probe.main", "--state", "succeeded"]).is_empty());
    reload(&site, &node, "");
    assert_eq!(key(), "null\n");
    until("the schedule is gone", || site.json(&["schedule", "list"]).is_empty());
}

#[test]
fn a_source_comes_and_goes() {
    let ((site, node), list) = (site(Store::Sqlite, ""), RedisServer::start(&[]));
    list.query::<()>(&["LPUSH", "default", r#"{"task": "probe"}"#]);
    reload(&site, &node, &format!("[partition.default]\nsource = {{ url = {:?} }}", list.url()));
    site.await_count("succeeded", 1);
    reload(&site, &node, "");
    until("the feeder has gone", || list.query::<String>(&["CLIENT", "LIST"]).lines().count() == 1);
    node.stop();
}

#[test]
fn a_bad_file_changes_nothing_and_a_key_that_needs_a_restart_is_named() {
    let (site, node) = site(Store::Sqlite, "[partition.default]\nconcurrency = 2");
    for (more, why) in
        [("concurency = 1", "thallo.toml:5"), ("[plugin.probe]\nmemory = \"1KiB\"", "plugin probe does not load")]
    {
        let log = reload(&site, &node, &format!("[partition.default]\nconcurrency = 3\n{more}"));
        assert!(log.contains("stays as it was") && log.contains(why), "{log}");
        // Commands read the file too.
        site.configure("");
        assert_eq!(site.ok(&["enqueue", "probe", "--wait"]), "\"main\"\n");
        await_pools(&site, json!([["default", 2, ["default"]]]));
    }
    let far = "[partition.far]\nstore = { url = \"sqlite:far.db\" }";
    let log = reload(&site, &node, &format!("[node]\nlease = \"9s\"\n[partition.default]\nconcurrency = 4\n{far}"));
    assert!(log.contains("only a restart applies `node.lease`, `partition.far.store`"), "{log}");
    await_pools(&site, json!([["default", 4, ["default"]]]));
}
