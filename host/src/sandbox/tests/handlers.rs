use serde_json::{Value, json};

use super::*;
use crate::config::Isolation;

const TARGETS: [&str; 3] = ["probe-unknown", "probe-wasip1", "probe-wasip2"];

#[tokio::test]
async fn every_target_carries_every_kind_of_payload() {
    let bytes: Vec<u8> = (0..=255).collect();
    for target in TARGETS {
        let plugin = load(target).await;
        assert!(plugin.tasks().contains(&"p.echo".parse().unwrap()));
        assert_eq!(run(&plugin, "echo", &bytes).await, succeeded(&bytes));
        assert_eq!(run(&plugin, "bincode", b"\x07\x02hi").await, succeeded(b"\x02hi\x07"));
        assert_eq!(run(&plugin, "main", "").await, succeeded(r#""main""#));
    }
}

#[tokio::test]
async fn every_target_reports_every_outcome() {
    let delay = Duration::from_millis(1500);
    for target in TARGETS {
        let plugin = load(target).await;
        assert_failed(run(&plugin, "fail", "2").await, "attempt 1 failed");
        assert_failed(run(&plugin, "panic", r#""out of cheese""#).await, "out of cheese");
        assert_fatal(run(&plugin, "fatal", r#""no such user""#).await, "no such user");
        assert_fatal(run(&plugin, "fail", "{").await, "does not decode");
        assert_eq!(run(&plugin, "snooze", r#"{"ms": 1500}"#).await, Outcome::Snoozed(delay));
        let retry = Outcome::Failed { error: "not yet".into(), retry_after: Some(delay) };
        assert_eq!(run(&plugin, "retry_after", "1500").await, retry);
    }
}

#[tokio::test]
async fn a_handler_sees_its_job() {
    let mut call = Call { attempt: 2.into(), ..call("info", "") };
    call.spec.options.group = Some("club-12".parse().unwrap());
    call.spec.options.headers.insert("k".into(), "v".into());
    let Outcome::Succeeded(info) = load("probe-unknown").await.run(call.into()).await.outcome else { panic!() };
    let expected = json!({
        "id": "job-1", "task": "p.info", "queue": "default", "attempt": 2, "max_attempts": 3,
        "group": "club-12", "tenant": null, "headers": {"k": "v"},
    });
    assert_eq!(serde_json::from_slice::<Value>(&info).unwrap(), expected);
}

#[tokio::test]
async fn each_job_gets_its_own_log_lines_and_standard_output() {
    for target in ["probe-wasip1", "probe-wasip2"] {
        let plugin = load(target).await;
        assert_eq!(logged(&plugin, "print", r#""hello""#).await, ["hello", "hello"]);
        assert_eq!(logged(&plugin, "log", "2").await, ["line 1", "line 2"]);
    }
}

#[tokio::test]
async fn a_warm_instance_serves_until_it_traps() {
    let plugin = load("probe-unknown").await;
    assert_eq!(run(&plugin, "count", "").await, succeeded("1"));
    run(&plugin, "fail", "2").await;
    assert_eq!(run(&plugin, "count", "").await, succeeded("2"));
    run(&plugin, "panic", r#""""#).await;
    assert_eq!(run(&plugin, "count", "").await, succeeded("1"));
}

#[tokio::test]
async fn fresh_isolation_gives_each_job_a_new_instance() {
    let config = PluginConfig { isolation: Isolation::Fresh, ..PluginConfig::default() };
    let plugin = try_load(guest("probe-unknown"), config).await.unwrap();
    for _ in 0..2 {
        assert_eq!(run(&plugin, "count", "").await, succeeded("1"));
    }
}

#[tokio::test]
async fn dropping_a_run_discards_its_instance() {
    let plugin = load("probe-unknown").await;
    run(&plugin, "count", "").await;
    assert!(tokio::time::timeout(SHORT_WAIT, run(&plugin, "spin", "")).await.is_err());
    assert_eq!(run(&plugin, "count", "").await, succeeded("1"));
}
