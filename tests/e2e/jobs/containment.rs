//! A plugin cannot take down its node, or reach what is not its own.

use std::net::TcpListener;

use super::*;

const RECURSION: &str = r#"(module (memory (export "memory") 1) (func $again (export "_start") (call $again)))"#;

fn each_misdeed_ends_its_job_and_frees_the_only_slot(store: Store) {
    let site = site_with_probe(
        store,
        "[partition.default]\nconcurrency = 1\nmax_attempts = 1\n[plugin.probe]\nmemory = \"16MiB\"",
    );
    site.write("plugins/recursion.wasm", wat::parse_str(RECURSION).unwrap());
    let node = site.node("a");
    for (job, error) in [
        (json!({"task": "probe.spin", "timeout": "300ms"}), "timed out after 300ms"),
        (json!({"task": "probe.sleep", "payload": 600_000, "timeout": "300ms"}), "timed out after 300ms"),
        (json!({"task": "probe.allocate", "payload": 64}), "`plugin.probe.memory`"),
        (json!({"task": "probe.panic", "payload": "out of range"}), "out of range"),
        (json!({"task": "probe.big", "payload": (4 << 20) + 1}), "`limits.payload`"),
        (json!({"task": "recursion"}), "stack"),
    ] {
        let dead = site.await_state(&site.enqueue(job), "dead");
        assert!(dead["error"].as_str().unwrap().contains(error), "{dead}");
    }
    assert_eq!(site.ok(&["enqueue", "probe", "--wait"]), "\"main\"\n");
    node.stop();
}

on_every_store!(each_misdeed_ends_its_job_and_frees_the_only_slot);

#[test]
fn a_guest_reaches_no_file_variable_or_socket_of_its_node() {
    let site = site_with_probe(Store::Sqlite, "");
    site.plugin("probe", "probe-wasip2");
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let ids = site.enqueue_all([
        json!({"task": "probe.read_file", "payload": site.path("thallo.toml")}),
        json!({"task": "probe.read_file", "payload": "thallo.toml"}),
        json!({"task": "probe.connect", "payload": server.local_addr().unwrap().port()}),
        json!({"task": "probe.env", "payload": "XDG_CACHE_HOME"}),
    ]);
    site.drain();
    let jobs: Vec<_> = ids.iter().map(|id| site.job(id)).collect();
    assert_eq!(jobs.iter().map(|job| &job["state"]).collect::<Vec<_>>(), ["dead", "dead", "dead", "succeeded"]);
    assert_eq!(jobs[3].get("result"), Some(&Value::Null));
    assert!(server.accept().is_err());
}

#[test]
fn memory_is_shared_neither_between_copies_of_a_plugin_nor_between_fresh_jobs() {
    let site =
        site_with_probe(Store::Sqlite, "[partition.default]\nconcurrency = 1\n[plugin.fresh]\nisolation = \"fresh\"");
    site.plugin("copy", "probe-wasip1");
    site.plugin("fresh", "probe-wasip1");
    let plugins = ["probe", "probe", "copy", "fresh", "fresh", "probe"];
    let ids = site.enqueue_all(plugins.map(|plugin| json!({"task": format!("{plugin}.count")})));
    site.drain();
    assert_eq!(ids.iter().map(|id| site.job(id)["result"].take()).collect::<Vec<_>>(), [1, 2, 1, 1, 1, 3]);
}
