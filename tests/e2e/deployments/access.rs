//! Passwords, ACL users and Unix sockets.

use serde_json::json;

use super::servers::*;
use crate::cluster::helpers::*;
use crate::harness::{RedisServer, SHORT_LEASE, Site};

#[test]
fn a_password_comes_from_the_url_or_the_table_and_is_never_shown() {
    let redis = RedisServer::start(&["--requirepass", "hunter2/@ #"]);
    let host = hosts([&redis]);
    let mut site = with_probe(Site::at(&format!("redis://{host}/3")), "password = \"${SECRET}\"");
    site.env =
        vec![("SECRET", "hunter2/@ #".into()), ("THALLO_LOG", "trace,cranelift=off,wasmtime=off,regalloc2=off".into())];
    let node = site.node("a");

    let producer = Site::at(&format!("redis://:hunter2%2F%40%20%23@{host}?db=3"));
    assert_eq!(served_by(&producer, "default"), "a");
    let shown = [producer.ok(&["status"]), producer.ok(&["check"]), site.ok(&["check"]), node.stop().stderr].concat();
    assert!(!shown.contains(PASSWORD), "{shown}");

    for (credentials, cause) in [("", "NOAUTH"), (":hunter2@", "WRONGPASS"), ("hunter2@", "redis://:PASSWORD@")] {
        for command in [&["run"][..], &["enqueue", "probe"], &["check"]] {
            assert_refused(&Site::at(&format!("redis://{credentials}{host}")), command, cause);
        }
    }
}

#[test]
fn the_documented_acl_denies_nothing_that_thallo_does() {
    let site = with_probe(
        Site::on(server(&[])),
        &format!("{CREDENTIALS}{SHORT_LEASE}[partition.default]\nkeep_finished = {{ count = 1 }}"),
    );
    let mut follower = site.start(&["events", "--event", "lost", "--limit", "1"]);
    follower.await_log("following events");
    let node = site.node("a");
    let long = site.enqueue(with(with(endless(), "group", "g"), "priority", 1));
    await_next_step(&node, &long);
    node.kill();
    let node = site.node("b");
    await_next_step(&node, &long);
    assert_eq!(follower.finish().code, Some(0));
    site.enqueue_all([json!({"task": "absent"}), json!({"task": "probe", "delay": "1ms", "group": "g"})]);
    site.ok(&["job", "cancel", &long]);
    site.ok(&["enqueue", "probe", "--exclusive", "cluster", "--wait"]);
    assert_eq!(site.run(&["enqueue", "probe.fatal", "\"no\"", "--wait"]).code, Some(1));
    for command in ["queue pause default", "job retry --state dead", "job list", "job delete --queue default", "check"]
    {
        site.ok(&command.split(' ').collect::<Vec<_>>());
    }

    let redis = site.redis.as_ref().unwrap();
    assert!(redis.query::<String>(&["CLIENT", "LIST"]).contains("user=thallo"));
    node.stop();
    assert_eq!(redis.query::<Vec<redis::Value>>(&["ACL", "LOG"]), []);
}

#[test]
fn no_node_starts_under_an_acl_that_would_stop_a_script_halfway() {
    let site = with_probe(Site::on(server(&[])), CREDENTIALS);
    allow(site.redis.as_ref().unwrap(), &["-ltrim", "-hset", "-smismember"]);
    for command in ["run", "check"] {
        assert_refused(&site, &[command], "call: HSET, LTRIM, SMISMEMBER\n");
    }
}

#[test]
fn a_unix_socket_serves() {
    let redis = server(&["--unixsocket", "redis.sock"]);
    let site =
        with_probe(Site::at(&format!("redis+unix://thallo:{PASSWORD}@{}/redis.sock?db=2", redis.dir().display())), "");
    allow(&redis, &["+select"]);
    let _node = site.node("a");
    assert_eq!(served_by(&site, "default"), "a");
    assert!(redis.query::<String>(&["INFO", "keyspace"]).contains("db2:"));
}
