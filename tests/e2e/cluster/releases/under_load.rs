//! Releases on three busy nodes. Each job has one attempt and enqueues another in its group, so work never runs out.

use super::*;

on_every_store!(a_pushed_version_serves_everywhere);
long_on_every_store!(a_version_that_traps_is_rolled_back_unaided, Postgres);

const GROUPS: u64 = 24;

/// Starts the nodes and the jobs. The rate limit keeps every node busy, and leaves CPU time for other tests.
fn busy_cluster(store: Store) -> (Site, Vec<Process>) {
    let site = Site::new(store);
    site.configure(&format!(
        "{ACCEPT_PUSHED}probation = {{ successes = 20 }}\n[partition.default]\nconcurrency = 2\nrate = \"400/s\""
    ));
    let nodes = NODES.iter().map(|name| site.node(name)).collect();
    push_ok(&site, &version(1, "none"));
    let job =
        |n: u64| json!({"task": "p.next", "payload": n / GROUPS, "group": (n % GROUPS).to_string(), "max_attempts": 1});
    site.enqueue_all((0..3 * GROUPS).map(job));
    until("jobs flow", || site.count("succeeded") > GROUPS);
    (site, nodes)
}

/// Pauses the queue, and returns the jobs that ran. No job may be dead: the plugin kills a job that runs out of order,
/// or that sees the effects of a failed run.
fn finish(site: &Site) -> Vec<Value> {
    site.ok(&["queue", "pause", "default"]);
    site.await_count("running", 0);
    assert_eq!(site.jobs(&["--state", "dead"]), [] as [Value; 0]);
    assert_eq!(site.count("ready"), 3 * GROUPS);
    let jobs = site.jobs(&["--state", "succeeded"]);
    assert!(jobs.iter().all(|job| job["attempt"] == 1));
    jobs
}

fn a_pushed_version_serves_everywhere(store: Store) {
    let (site, _nodes) = busy_cluster(store);
    push_ok(&site, &version(2, "none"));
    assert!(all_serve(&site, 3, &version(2, "none")));
    until("it has passed everywhere", || listed(&site).iter().all(|it| it["probation"].is_null()));

    let jobs = finish(&site);
    assert!(jobs.iter().all(|job| job["failures"] == json!([])));
    for node in NODES {
        assert!(jobs.iter().any(|job| job["node"] == node && job["result"] == 2), "{node}");
    }
    let _later = site.node("later");
    assert!(all_serve(&site, 4, &version(2, "none")));
}

fn a_version_that_traps_is_rolled_back_unaided(store: Store) {
    let ((site, mut nodes), bad) = (busy_cluster(store), version(2, "traps"));
    let mut events = site.start(&["events", "--event", "rolled_back", "--limit", "3", "--json"]);
    events.await_log("following events");
    // The command returns once each node has confirmed it in a heartbeat. That heartbeat also tells the node that
    // somebody follows events.
    site.ok(&["plugin", "resume", "p"]);
    push(&site, &bad);

    let events: Vec<Value> = events.finish().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for (name, node) in NODES.iter().zip(&mut nodes) {
        let event = events.iter().find(|event| event["node"] == *name).unwrap();
        assert!(event["plugin"] == "p" && event["detail"].as_str().unwrap().contains("p.next: trapped"), "{event}");
        node.await_log("plugin rolled back");
    }
    nodes.remove(0).stop();
    nodes.push(site.node("a"));
    until("all serve the old version", || all_serve(&site, 3, &version(1, "none")));
    assert!(listed(&site).iter().all(|it| it["refused"]["digest"] == digest(&bad)));
    let again = push(&site, &bad);
    assert!(again.code == Some(1) && again.stderr.contains("refused until `thallo plugin unpin p`"), "{again:?}");

    let jobs = finish(&site);
    assert!(jobs.iter().all(|job| job["result"] == 1 && job["plugin_digest"] == digest(&version(1, "none"))));
    let rescued: Vec<_> = jobs.iter().filter_map(|job| job["failures"][0]["error"].as_str()).collect();
    assert!(rescued.len() >= 9 && rescued.iter().all(|error| error.contains(&digest(&bad)[..12])), "{rescued:?}");
}
