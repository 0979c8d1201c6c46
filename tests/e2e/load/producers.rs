//! Many producers and waiting callers do not hold up a node.

use std::io::Write;

use super::*;

#[test]
fn a_node_keeps_its_lease_while_48_commands_write_to_its_file() {
    let site = site_with_probe(Store::Sqlite, "[partition.default]\nkeep_finished = { count = 100 }");
    write_jobs(&site, "jobs.jsonl", json!({"task": "probe", "queue": "unserved"}), 3000);
    let (node, api) = site.serve("a");
    let mut commands: Vec<_> = (0..48).map(|_| site.start(&["enqueue", "--file", "jobs.jsonl"])).collect();
    until("all jobs are stored", || {
        assert_eq!(api.get("/readyz").status, 200);
        !commands.iter_mut().any(Process::is_alive)
    });
    commands.into_iter().map(Process::finish).for_each(|ran| assert_eq!(ran.code, Some(0), "{}", ran.stderr));
    assert_eq!(site.count("ready"), 48 * 3000);
    assert!(!node.stop().stderr.contains("lease"));
}

#[test]
fn a_quick_job_costs_the_store_no_more_requests_while_many_callers_wait() {
    let site = site_with_probe(Store::Redis, "");
    let (redis, (_node, api)) = (site.redis.as_ref().unwrap(), site.serve("a"));
    let commands = || {
        let stats = redis.query::<redis::InfoDict>(&["INFO", "commandstats"]).get::<String>("cmdstat_evalsha").unwrap();
        stats["calls=".len()..].split(',').next().unwrap().parse::<u64>().unwrap()
    };
    let cost_of_quick_jobs = || {
        let before = commands();
        (0..50).for_each(|_| {
            assert_eq!(api.post("/v1/jobs?wait=1m", json!({"task": "probe"})).json(200)["result"], "main")
        });
        commands() - before
    };
    let alone = cost_of_quick_jobs();
    let job = json!({"task": "probe", "delay": "1h"}).to_string();
    let wait = |_| {
        let mut stream = api.open("POST", "/v1/jobs?wait=2m", job.len());
        stream.write_all(job.as_bytes()).map(|()| stream).unwrap()
    };
    let callers: Vec<_> = (0..400).map(wait).collect();
    site.await_count("scheduled", 400);
    let among_callers = cost_of_quick_jobs();
    assert!(among_callers < 2 * alone + 2 * 400, "{alone} scripts, and then {among_callers}");
    site.ok(&["job", "cancel", "--state", "scheduled"]);
    callers.into_iter().for_each(|stream| assert_eq!(Response::read(stream).json(200)["state"], "cancelled"));
}
