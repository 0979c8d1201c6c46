//! Jobs that wait: for their time, or for another attempt.

use super::*;

fn retries_back_off_until_the_attempts_run_out(store: Store) {
    let site = site_with_probe(store, "[partition.default]\nmax_attempts = 4\nbackoff = { initial = \"80ms\" }");
    let id = site.enqueue(json!({"task": "probe.fail", "payload": 99}));
    site.drain();
    let job = site.job(&id);
    assert_eq!([&job["state"], &job["error"]], ["dead", "attempt 4 failed"]);
    let times: Vec<_> = job["failures"].as_array().unwrap().iter().map(|it| time(&it["at"]).as_millisecond()).collect();
    // Each bound is three quarters of the backoff, less a little for a node's estimate of the store's clock.
    for (attempt, least) in [(1, 50), (2, 110), (3, 230)] {
        assert!(times[attempt] - times[attempt - 1] >= least, "{times:?}");
    }
}

fn a_handler_may_snooze_for_free_or_choose_its_own_wait(store: Store) {
    let site = site_with_probe(store, "[partition.default]\nconcurrency = 1\nbackoff = { initial = \"1h\" }");
    let _node = site.node("a");
    let snoozer = r#"{"ms": 20, "times": 3}"#;
    assert_eq!(site.ok(&["enqueue", "probe.snooze", snoozer, "--max-attempts", "1", "--wait"]), "1\n");
    assert_eq!(site.ok(&["enqueue", "probe.retry_after", "20", "--wait"]), "2\n");
}

fn thousands_of_jobs_due_at_one_instant_all_run_and_none_early(store: Store) {
    let site = site_with_probe(store, "");
    let _node = site.node("a");
    let due = time(&site.status()["now"]) + jiff::SignedDuration::from_secs(1);
    site.enqueue_all(vec![json!({"task": "probe", "run_at": due}); 3500]);
    let earliest =
        await_first_attempt_successes(&site, 3500).iter().map(|job| time(&job["finished_at"])).min().unwrap();
    assert!(earliest >= due - jiff::SignedDuration::from_millis(100), "{earliest} is before {due}");
}

on_every_store!(
    retries_back_off_until_the_attempts_run_out,
    a_handler_may_snooze_for_free_or_choose_its_own_wait,
    thousands_of_jobs_due_at_one_instant_all_run_and_none_early,
);
