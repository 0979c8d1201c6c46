//! All of a node's instances keep to `node.memory`.

use super::*;

/// What the node takes beside its instances, with room to spare.
const NODE_MIB: u64 = 150;

fn metric(api: &Api, name: &str) -> u64 {
    let metrics = api.get("/metrics").body;
    metrics.lines().find_map(|line| line.strip_prefix(&format!("thallo_{name} "))).unwrap().parse().unwrap()
}

fn jobs_that_leak_keep_to_the_budget_and_fail_no_other_job(store: Store) {
    let site = site_with_probe(
        store,
        "[node]\nmemory = '256MiB'\n[partition.default]\nmax_attempts = 1\n[partition.good]\nmax_attempts = 1\n\
         [plugin.probe]\nmemory = '64MiB'",
    );
    site.plugin("good", "probe-wasip1");
    let (mut node, api) = site.serve("a");
    let cap = node.cap_memory(256 + NODE_MIB);
    assert_eq!(metric(&api, "instance_memory_budget_bytes"), 256 << 20);

    site.enqueue_all((0..64).map(|_| json!({"task": "probe.leak"})));
    node.await_log("jobs wait for memory, since instances fill the 256.0 MiB of `node.memory`");
    let good = json!({"task": "good.allocate", "payload": 8, "queue": "good", "timeout": "2s"});
    site.enqueue_all((0..100).map(|_| good.clone()));
    until("every job has ended", || {
        assert!(metric(&api, "instance_memory_bytes") <= 256 << 20);
        site.count("succeeded") + site.count("dead") == 164
    });

    let dead = site.jobs(&["--state", "dead"]);
    assert_eq!(dead.len(), 64);
    dead.iter().for_each(|job| assert!(job["error"].as_str().unwrap().contains("`plugin.probe.memory`"), "{job}"));
    assert!(metric(&api, "memory_waits_total") > 0 && metric(&api, "memory_waiting_jobs") == 0);
    println!("peak: {} MiB", cap.peak_mib());
    node.stop();
}

long_on_every_store!(jobs_that_leak_keep_to_the_budget_and_fail_no_other_job, Redis);

#[test]
#[cfg(target_os = "linux")]
fn the_default_budget_is_at_most_half_of_the_machine() {
    let machine = std::fs::read_to_string("/proc/meminfo").unwrap();
    let machine_kib: u64 = machine.split_whitespace().nth(1).unwrap().parse().unwrap();
    let site = site_with_probe(Store::Sqlite, "");
    let (_node, api) = site.serve("a");
    // It is less if the tests run in a cgroup with a limit.
    assert!((64 << 20..=machine_kib << 9).contains(&metric(&api, "instance_memory_budget_bytes")));
}

#[test]
fn idle_instances_give_way_to_another_plugin_and_no_job_waits() {
    let site = site_with_probe(Store::Sqlite, "[node]\nmemory = '128MiB'\n[plugin.probe]\nmemory = '64MiB'")
        .returning_freed_memory();
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    names.iter().for_each(|name| site.plugin(name, "probe-wasip1"));
    let (node, api) = site.serve("a");
    let _cap = node.cap_memory(128 + NODE_MIB);
    // Each job leaves a warm instance, and together those would take twice the budget.
    for name in names {
        site.await_state(&site.enqueue(json!({"task": format!("{name}.allocate"), "payload": 32})), "succeeded");
        assert!((32 << 20..=128 << 20).contains(&metric(&api, "instance_memory_bytes")));
    }
    assert_eq!(metric(&api, "memory_waits_total"), 0);
}

#[test]
fn jobs_that_fill_tmp_or_start_new_instances_take_turns_and_all_succeed() {
    let site = site_with_probe(Store::Sqlite, "[node]\nmemory = '128MiB'\n[plugin.probe]\nmemory = '64MiB'")
        .returning_freed_memory();
    site.plugin("probe", "probe-wasip2");
    site.plugin("command", "command-wasip1");
    let node = site.node("a");
    let _cap = node.cap_memory(128 + NODE_MIB);
    site.enqueue_all((0..240).map(|n| match n % 3 {
        0 => json!({"task": "probe.file", "payload": format!("grow /tmp/a {}", 30 << 20)}),
        1 => json!({"task": "probe.hold", "payload": {"mib": 20, "ms": 20}}),
        _ => json!({"task": "command", "payload_text": "sleep 20"}),
    }));
    await_first_attempt_successes(&site, 240);
    assert!(node.stop().stderr.contains("jobs wait for memory"));
}

#[test]
fn a_node_stops_while_jobs_wait_for_memory_and_hands_them_back() {
    let site = site_with_probe(Store::Sqlite, "[node]\nmemory = '64MiB'\ndrain = '100ms'");
    let (node, api) = site.serve("a");
    let _cap = node.cap_memory(64 + NODE_MIB);
    site.enqueue_all((0..8).map(|_| json!({"task": "probe.hold", "payload": {"mib": 20, "ms": 600_000}})));
    until("jobs wait", || metric(&api, "memory_waiting_jobs") > 0);
    node.stop();
    assert_eq!(site.count("ready"), 8);
}
