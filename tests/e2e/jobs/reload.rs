//! A reload fails no job.

use std::fs;
use std::io::Write;

use super::*;

fn no_job_fails_while_a_plugin_is_added_replaced_and_removed(store: Store) {
    let site = Site::new(store);
    site.configure("[partition.default]\nconcurrency = 8\nmax_attempts = 1");
    let node = site.node("a");
    let mut sent = 0;
    let mut send = || sent += site.enqueue_all(vec![json!({"task": "probe.sleep", "payload": 10}); 100]).len();
    let mut digests = Vec::new();
    for built in ["probe-wasip1", "probe-wasip2", "probe-wasip1", "probe-wasip2"] {
        send();
        digests.push(replace(&site, "probe", built));
        send();
        assert_eq!(site.ok(&["enqueue", "probe.sleep", "0", "--wait"]), "null\n");
    }
    send();
    fs::remove_file(site.path("plugins/probe.wasm")).unwrap();
    until("the plugin is gone", || listed(&site, "probe").is_none());
    send();
    until("the new jobs are parked", || site.count("parked") >= 100);
    site.plugin("probe", "probe-wasip1");

    let jobs = await_first_attempt_successes(&site, sent + digests.len());
    assert!(digests.iter().all(|digest| jobs.iter().any(|job| job["plugin_digest"] == **digest)));
    node.stop();
}

fn a_running_job_finishes_on_its_version(store: Store) {
    let (site, server) = (Site::new(store), WebServer::start(|_| WebReply::new(200, "").held()));
    site.configure(&format!("[plugin.work]\nhttp = ['{}']", server.url()));
    let _node = site.node("a");
    let digest = replace(&site, "work", "reach");
    site.enqueue(json!({"task": "work.get", "payload": server.url(), "timeout": "10m"}));
    until("the job waits for its answer", || server.requests().len() == 1);
    replace(&site, "work", "math");
    server.release();
    assert_eq!(await_first_attempt_successes(&site, 1)[0]["plugin_digest"], digest);
}

fn the_old_version_serves_until_the_new_file_is_whole(store: Store) {
    let site = Site::new(store);
    let _node = site.node("a");
    let old = replace(&site, "probe", "probe-wasip1");
    let serving = || site.json(&["enqueue", "probe", "--wait", "--wait-timeout", "1m"])[0]["plugin_digest"].take();

    let bytes = fs::read(guest("probe-wasip2")).unwrap();
    let (first, rest) = bytes.split_at(bytes.len() / 2);
    let mut file = fs::File::create(site.path("plugins/probe.wasm")).unwrap();
    file.write_all(first).unwrap();
    until("the half is refused", || listed(&site, "probe").unwrap()["error"].is_string());
    assert_eq!(serving(), old);
    file.write_all(rest).unwrap();
    until("the whole is loaded", || listed(&site, "probe").unwrap()["error"].is_null());
    assert_ne!(serving(), old);
}

on_every_store!(
    no_job_fails_while_a_plugin_is_added_replaced_and_removed,
    a_running_job_finishes_on_its_version,
    the_old_version_serves_until_the_new_file_is_whole,
);
