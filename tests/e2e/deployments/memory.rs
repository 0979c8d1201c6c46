//! A Redis that reaches its `maxmemory`.

use serde_json::json;

use crate::cluster::helpers::*;
use crate::harness::{RedisServer, Site, until};

#[test]
fn finished_jobs_give_way_in_a_full_redis_and_waiting_ones_do_not() {
    let site = with_probe(Site::on(RedisServer::start(&["--maxmemory", "30mb"])), "");
    let job = json!({"task": "probe", "payload": "x".repeat(20_000)});
    site.write("jobs.jsonl", format!("{job}\n").repeat(50));
    let fill = || {
        let mut runs = std::iter::repeat_with(|| site.run(&["enqueue", "--file", "jobs.jsonl"]));
        let refused = runs.find(|ran| ran.code != Some(0)).unwrap();
        assert!(refused.stderr.contains("maxmemory"), "{refused:?}");
        site.count("ready")
    };
    let accepted = fill();
    assert!(accepted > 1000, "{accepted}");

    let mut node = site.node("a");
    until("every job has run", || pool(&site, "a", "default")["finished"] == accepted);
    served_by(&site, "default");
    // Enqueue more jobs, in case the first ones did not fill Redis as far as the point where a node makes room.
    until("the node makes room", || {
        site.ok(&["enqueue", "--file", "jobs.jsonl"]);
        node.log().contains("finished jobs are deleted")
    });
    until("those have run too", || site.count("ready") + site.count("running") == 0);
    assert!(site.count("succeeded") > 0 && node.is_alive());
    node.stop();

    // With no node, a producer makes its own room, until only waiting jobs are left.
    assert!(fill() > 1000);
    assert_eq!(site.count("succeeded"), 1, "only the job that was waited for stays");
}
