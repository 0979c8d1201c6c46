//! Which failures count against a new version, and which of two runs is settled.

use std::sync::Arc;
use std::time::Duration;

use super::flawed::version as flawed;
use super::node::{Node, broken};
use super::version;
use crate::registry::change::ChangeKind;
use crate::sandbox::tests::{call, guest, succeeded};
use crate::sandbox::{Call, Outcome, digest};

async fn upgraded(old: &[u8], new: &[u8]) -> Node {
    let node = Node::start().await;
    node.drop_in(old).await;
    node.drop_in(new).await;
    node.assert_serves(new, Some(old)).await;
    node
}

#[tokio::test]
async fn the_third_job_that_only_the_previous_version_can_run_rolls_back() {
    let node = upgraded(&version(1), &broken(2)).await;
    let mut changes = node.registry.changes();
    assert_eq!(node.run_jobs(2).await, digest(&version(1)));
    node.assert_serves(&broken(2), Some(&version(1))).await;
    assert!(node.run("main", "").await.other_run_error.unwrap().contains("trapped"));
    // No further job runs on the refused version, although the loader has not rescanned yet.
    assert_eq!(node.run("main", "").await.other_run_error, None);

    node.assert_serves(&version(1), None).await;
    assert!(matches!(changes.try_recv().unwrap().kind, ChangeKind::RolledBack(why) if why.contains("p.main: trapped")));
    assert_eq!(changes.try_recv().unwrap().kind, ChangeKind::Loaded(digest(&version(1))));
}

/// A payload of the task `progress` that fails on `probe-unknown`, which has no clock.
const NEEDS_CLOCK: &str = r#"{"done": 1, "total": 1, "sleep_ms": 1}"#;

#[tokio::test]
async fn after_enough_successes_of_its_task_a_failure_is_the_jobs_own() {
    let node = upgraded(&guest("probe-wasip1"), &guest("probe-unknown")).await;
    let mut changes = node.registry.changes();
    assert_eq!(node.run("progress", NEEDS_CLOCK).await.attempt.outcome, succeeded("null"));
    node.run_jobs(99).await;
    assert!(changes.is_empty());
    node.run_jobs(1).await;
    assert_eq!(changes.try_recv().unwrap().kind, ChangeKind::Passed(digest(&guest("probe-unknown"))));

    assert_eq!(node.run("progress", NEEDS_CLOCK).await.attempt.outcome, succeeded("null"));
    for _ in 0..100 {
        node.run("progress", r#"{"done": 1, "total": 1}"#).await;
    }
    assert!(matches!(node.run("progress", NEEDS_CLOCK).await.attempt.outcome, Outcome::Failed { .. }));
    node.scan().await;
    assert!(changes.is_empty());
}

#[tokio::test]
async fn a_node_that_adopts_a_pass_still_tries_each_task() {
    let (old, new) = (guest("probe-wasip1"), guest("probe-unknown"));
    let first = Node::start().await;
    first.push(&old).await;
    first.push(&new).await;
    first.run_jobs(100).await;
    let later = Node::with("accept_pushed = true", Some(&first)).await;
    later.assert_serves(&new, None).await;
    for _ in 0..3 {
        assert_eq!(later.run("progress", NEEDS_CLOCK).await.digest, digest(&old));
    }
    later.assert_serves(&old, None).await;
}

#[tokio::test]
async fn a_version_that_passed_in_a_history_without_task_scores_has_no_task_on_probation() {
    let mut node = upgraded(&guest("probe-wasip1"), &guest("probe-unknown")).await;
    node.run_jobs(100).await;
    let path = node.config.loader.state_dir.join("node-..%2Fn/p/history-1.json");
    let mut history: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    history["versions"][1].as_object_mut().unwrap().remove("task_scores").unwrap();
    std::fs::write(&path, history.to_string()).unwrap();
    node.restart().await;
    let report = node.scan().await.unwrap();
    assert_eq!((report.kept.len(), report.probation, report.task_probation), (2, None, None));
}

#[tokio::test]
async fn jobs_that_fail_on_both_cause_no_rollback() {
    let (old, new) = (flawed(1, "errs"), flawed(2, "traps"));
    let node = upgraded(&old, &new).await;
    assert_eq!(node.run_jobs(10).await, digest(&new));
    assert!(node.run("main", "0").await.other_run_error.unwrap().contains("the database is down"));
    for _ in 0..10 {
        assert!(matches!(node.run("main", "{").await.attempt.outcome, Outcome::Fatal(_)));
    }
    node.assert_serves(&new, Some(&old)).await;
}

#[tokio::test]
async fn of_two_failures_the_one_that_retries_counts() {
    let (errs, undecoding) = (flawed(1, "errs"), flawed(2, "decodes nothing"));
    for (old, new) in [(&errs, &undecoding), (&undecoding, &errs)] {
        assert_eq!(upgraded(old, new).await.run_jobs(1).await, digest(&errs));
    }
}

#[tokio::test]
async fn a_deliberate_fatal_or_snooze_is_settled_as_it_is() {
    for new in [flawed(2, "fatal"), flawed(2, "snoozes")] {
        let node = upgraded(&flawed(1, "none"), &new).await;
        assert_eq!(node.run_jobs(5).await, digest(&new));
        node.assert_serves(&new, Some(&flawed(1, "none"))).await;
    }
}

#[tokio::test]
async fn a_version_that_cannot_decode_its_payloads_is_rolled_back() {
    let node = upgraded(&flawed(1, "none"), &flawed(2, "decodes nothing")).await;
    assert_eq!(node.run_jobs(3).await, digest(&flawed(1, "none")));
    node.assert_serves(&flawed(1, "none"), None).await;
}

#[tokio::test]
async fn a_version_whose_jobs_cannot_run_twice_is_rolled_back_by_the_jobs_that_follow() {
    let (old, new) = (flawed(1, "none"), flawed(2, "errs"));
    let node = Node::with("[plugin.p]\ndirs = [{ host = 'out', guest = '/out', write = true }]", None).await;
    node.drop_in(&old).await;
    node.drop_in(&new).await;
    for version in [&new, &old, &new, &old, &new, &old] {
        node.assert_serves(&new, Some(&old)).await;
        let call = Arc::new(Call { max_attempts: 1, ..call("main", "0") });
        let served = node.registry.find(&call.spec.task).unwrap().run(&call).await;
        assert_eq!((served.digest, served.other_run_error), (digest(version), None));
    }
    node.assert_serves(&old, None).await;
}

#[tokio::test]
async fn a_version_that_cannot_read_a_job_does_not_end_one_that_the_other_would_retry() {
    for flaws in [["decodes nothing", "errs"], ["errs", "decodes nothing"]] {
        let (old, new) = (flawed(1, flaws[0]), flawed(2, flaws[1]));
        let node = Node::with("[plugin.p]\ndirs = [{ host = 'out', guest = '/out', write = true }]", None).await;
        node.drop_in(&old).await;
        node.drop_in(&new).await;
        node.assert_serves(&new, Some(&old)).await;
        // After the job with one attempt, the next starts on the fallback.
        for (max_attempts, last_version, attempt) in [(3, &old, 2), (1, &new, 1), (3, &new, 2)] {
            let call = Arc::new(Call { max_attempts, ..call("main", "0") });
            let served = node.registry.find(&call.spec.task).unwrap().run(&call).await;
            assert!(max_attempts == 1 || matches!(served.attempt.outcome, Outcome::Failed { .. }), "{flaws:?}");
            assert_eq!((served.digest, call.attempt()), (digest(last_version), attempt));
        }
    }
}

#[tokio::test]
async fn a_job_that_times_out_has_its_whole_time_again() {
    let node = upgraded(&flawed(1, "none"), &flawed(2, "hangs")).await;
    let call = Arc::new(Call { timeout: Duration::from_secs(1), ..call("main", "0") });
    let served = node.registry.find(&call.spec.task).unwrap().run(&call).await;
    assert_eq!(served.attempt.outcome, succeeded("1"));
    assert!(served.other_run_error.unwrap().contains("timed out"));
}

#[tokio::test]
async fn a_task_that_only_the_new_version_has_fails_by_itself() {
    let node = upgraded(&version(1), &guest("probe-unknown")).await;
    for _ in 0..5 {
        let served = node.run("panic", r#""no""#).await;
        assert!(served.attempt.outcome.error().is_some() && served.other_run_error.is_none());
    }
    node.assert_serves(&guest("probe-unknown"), Some(&version(1))).await;
}

#[tokio::test]
async fn the_fallback_is_the_last_version_that_did_well() {
    let node = upgraded(&version(1), &version(2)).await;
    node.run_jobs(1).await;
    for number in 3..10 {
        node.drop_in(&broken(number)).await;
        node.assert_serves(&broken(number), Some(&version(2))).await;
    }
    node.run_jobs(3).await;
    assert_eq!(node.scan().await.unwrap().digest, Some(digest(&version(2))));
}

#[tokio::test]
async fn without_auto_rollback_a_job_runs_once() {
    let node = Node::with("auto_rollback = false", None).await;
    node.drop_in(&version(1)).await;
    node.drop_in(&broken(2)).await;
    assert_eq!(node.run_jobs(5).await, digest(&broken(2)));
    assert_eq!(node.scan().await.unwrap().previous, Some(digest(&version(1))));
}
