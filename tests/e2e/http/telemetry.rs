//! Metrics, the charts' history, alert rules and logs.

use std::fs::{self, File};
use std::process::Command;

use super::*;

#[track_caller]
fn promtool(command: &mut Command) {
    let ran = Process::start(command).finish();
    assert_eq!(ran.code, Some(0), "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn metrics_count_attempts_under_bounded_labels_and_pass_promtool() {
    let (site, _node, api) = serving_node(Store::Sqlite, "[partition.default]\nbackoff = { initial = \"1ms\" }");
    let strange = (0..210).map(|number| json!({"task": "probe", "queue": format!("q\"\\{number}")}));
    api.post("/v1/jobs", Value::from_iter(strange.chain([json!({"task": "made.up"})]))).json(202);
    let jobs = json!([{"task": "probe.fail", "payload": 3}, {"task": "probe.fatal", "payload": "no"}]);
    api.post("/v1/jobs?wait=2m", jobs).json(200);
    await_count(&api, "parked", 1);

    let metrics = api.get("/metrics").body;
    for line in [
        r#"thallo_attempts_total{partition="default",task="probe.fail",outcome="failed"} 2"#,
        r#"thallo_attempts_total{partition="default",task="probe.fail",outcome="succeeded"} 1"#,
        r#"thallo_attempts_total{partition="default",task="probe.fatal",outcome="dead"} 1"#,
        r#"thallo_run_seconds_count{partition="default",task="probe.fail"} 3"#,
        r#"thallo_wait_seconds_count{partition="default"} 2"#,
        r#"thallo_queue_jobs{queue="default",state="dead"} 1"#,
        r#"thallo_queue_jobs{queue="",state="ready"} 11"#,
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not among the metrics");
    }
    assert!(!metrics.contains("made.up"));
    site.write("metrics.txt", &metrics);
    promtool(Command::new("promtool").args(["check", "metrics"]).stdin(File::open(site.path("metrics.txt")).unwrap()));

    let rules = fs::read_to_string(root().join("config/alerts.yml")).unwrap();
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let names: Vec<_> = words.filter(|word| word.starts_with("thallo_")).collect();
    assert!(!names.is_empty(), "the alerts read no metric");
    for name in names {
        let family = name.trim_end_matches("_bucket");
        assert!(metrics.contains(&format!("# TYPE {family} ")), "an alert reads {name}, which no node has");
    }
}

#[test]
fn the_sample_alerts_fire_when_they_should() {
    promtool(Command::new("promtool").args(["check", "rules"]).arg(root().join("config/alerts.yml")));
    promtool(Command::new("promtool").args(["test", "rules"]).arg(root().join("tests/e2e/http/alerts.yml")));
}

#[test]
fn a_delay_does_not_count_as_waiting() {
    let (site, _node, api) = serving_node(Store::Sqlite, "");
    let id = site.enqueue(json!({"task": "probe", "delay": "1s"}));
    let job = api.get(&format!("/v1/jobs/{id}?wait=2m")).json(200);
    let at = |field: &str| job[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond();
    let waited = (at("started_at") - at("enqueued_at") - 1000).max(0) as f64 / 1000.0;
    let metrics = api.get("/metrics").body;
    let sum = metrics.lines().find_map(|line| line.strip_prefix(r#"thallo_wait_seconds_sum{partition="default"} "#));
    assert_eq!(sum.unwrap().parse(), Ok(waited));
}

#[test]
fn one_nodes_history_shows_what_another_node_ran() {
    let (site, _node, api) = serving_node(Store::Redis, "[node]\nheartbeat = \"200ms\"");
    api.post("/v1/nodes/a/drain", "").json(200);
    let _other = site.node("b");
    let ended = api.post("/v1/jobs?wait=2m", json!(vec![json!({"task": "probe.sleep", "payload": 30}); 20])).json(200);
    assert_eq!(column(&ended, "node"), ["b"; 20]);
    let point = eventually("the history shows the jobs", || {
        let points = api.get("/v1/history").json(200)["points"].as_array().unwrap().clone();
        points.into_iter().find(|point| point["succeeded"].as_f64() > Some(0.0))
    });
    assert!(point["run_p50"].as_f64() > Some(0.025), "{point}");
}

#[test]
fn json_logs_carry_the_job_its_task_and_its_attempt() {
    let mut site = Site::new(Store::Sqlite);
    site.plugin("probe", "probe-wasip2");
    let dead = site.enqueue(json!({"task": "probe.fatal", "payload": "a\n\"b\""}));
    let chatty = site.enqueue(json!({"task": "probe.log", "payload": 1}));
    site.env.extend([("THALLO_LOG_FORMAT", "json".into()), ("THALLO_LOG", "debug".into())]);
    let lines: Vec<Value> = site.drain().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let fields = |message: &str| {
        let line = lines.iter().find(|line| line["message"] == message).unwrap();
        json!([line["level"], line["id"], line["task"], line["attempt"], line["error"]])
    };
    assert_eq!(fields("a job is dead"), json!(["WARN", dead, "probe.fatal", 1, "a\n\"b\""]));
    assert_eq!(fields("line 1"), json!(["DEBUG", chatty, "probe.log", 1, null]));
    let failure: Value = serde_json::from_str(&site.run(&["job", "show", "none"]).stderr).unwrap();
    assert_eq!(failure["level"], "ERROR");
}
