//! How a node stops.

use super::*;

fn sigterm_lets_running_jobs_finish_and_starts_no_more(store: Store) {
    let site = site_with_probe(store, "[partition.default]\nconcurrency = 2");
    site.enqueue_all(vec![json!({"task": "probe.sleep", "payload": 1000}); 100]);
    let mut node = site.node("a");
    let running = eventually("jobs run", || Some(site.jobs(&["--state", "running"])).filter(|jobs| jobs.len() == 2));
    node.signal(Signal::TERM);
    node.await_log("stopping");
    let waiting = site.count("ready");
    assert_eq!(node.finish().code, Some(0));
    running.iter().for_each(|job| assert_eq!(site.job(job["id"].as_str().unwrap())["state"], "succeeded"));
    assert_eq!((site.count("ready"), site.count("running")), (waiting, 0));
    assert_eq!(site.status()["nodes"], json!([]));
}

/// With a lease of an hour, only the node itself can give its jobs back.
fn hands_jobs_back(store: Store, drain: &str, signals: &[Signal]) {
    let site = site_with_probe(store, &format!("[node]\nlease = \"1h\"\ndrain = {drain:?}"));
    make_work_slow(&site);
    site.enqueue_all(vec![with(work(), json!({"max_attempts": 1})); 3]);
    let mut node = site.node("a");
    site.await_count("running", 3);
    for signal in signals {
        assert_eq!(site.count("running"), 3);
        node.signal(*signal);
        node.await_log("stopping");
    }
    assert_eq!(node.finish().code, Some(0));
    assert_eq!(site.count("ready"), 3);
    make_work_quick(&site);
    site.drain();
    await_first_attempt_successes(&site, 3);
}

fn a_second_signal_hands_jobs_back_at_once(store: Store) {
    hands_jobs_back(store, "1h", &[Signal::TERM, Signal::INT]);
}

fn jobs_that_outlast_the_drain_are_handed_back(store: Store) {
    hands_jobs_back(store, "200ms", &[Signal::TERM]);
}

on_every_store!(
    sigterm_lets_running_jobs_finish_and_starts_no_more,
    a_second_signal_hands_jobs_back_at_once,
    jobs_that_outlast_the_drain_are_handed_back,
);

#[test]
fn until_idle_waits_for_retries_but_not_for_scheduled_or_parked_jobs() {
    let site = site_with_probe(Store::Sqlite, "[partition.default]\nbackoff = { initial = \"200ms\" }");
    site.enqueue_all([
        json!({"task": "probe.fail", "payload": 2}),
        json!({"task": "probe", "delay": "1h"}),
        json!({"task": "missing"}),
    ]);
    site.drain();
    assert_eq!(["succeeded", "scheduled", "parked"].map(|state| site.count(state)), [1, 1, 1]);
}
