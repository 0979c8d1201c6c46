//! A handler that quotes its secrets.

use super::*;
use crate::harness::Process;

const KEY: &str = "sk-live-4242";
const PASSWORD: &str = "hunter2";

#[test]
fn a_secret_is_masked_in_logs_errors_and_events_and_stays_in_results() {
    let mut site = Site::new(Store::Sqlite);
    site.plugin("probe", "probe-wasip2");
    site.configure(
        "[loader]\nauto_rollback = false\n[plugin.probe]\nenv = { AUTH = 'Bearer ${KEY}', REGION = 'europe' }\n\
         sql.main = 'postgres://app:hunter2@db.invalid/shop'",
    );
    site.env.extend([("KEY", KEY.into()), ("THALLO_LOG", "info,thallo=debug".into())]);
    let (node, api) = site.serve("a");
    let events = Process::start(&mut site.command(&["events", "--json"]));
    let run = |task: &str, payload: &str| {
        let job = json!({"task": format!("probe.{task}"), "payload": payload, "max_attempts": 1});
        api.post("/v1/jobs?wait=2m", job).json(200)
    };
    until("events are followed", || run("main", "")["state"] == "succeeded" && !events.stdout().is_empty());

    let (quote, masked) = (format!("{KEY} or {PASSWORD} in europe"), "*** or *** in europe");
    for (task, field) in [("fatal", "error"), ("panic", "error"), ("print", "log")] {
        let mut job = run(task, &quote);
        assert_has(&job[field], masked);
        assert_eq!(job["payload"].take(), quote);
        assert!(!job.to_string().contains(KEY), "{job}");

        let ran = site.run(&["exec", "plugins/probe.wasm", task, "--payload", &json!(quote).to_string()]);
        assert!(ran.stderr.contains(masked) && !ran.stderr.contains(KEY), "{ran:?}");
    }
    assert_eq!(run("env", "AUTH")["result"], format!("Bearer {KEY}"));
    until("the events have come", || events.stdout().contains("probe.env"));
    for shown in [events.stdout(), node.stop().stderr] {
        assert!(shown.contains(masked) && !shown.contains(KEY) && !shown.contains(PASSWORD), "{shown}");
    }
}

#[test]
fn a_value_is_a_secret_by_its_name_or_by_coming_from_a_variable() {
    let mut site = Site::new(Store::Sqlite);
    site.plugin("probe", "probe-wasip2");
    site.configure(
        "[plugin.probe.env]\nAPI_KEY = 'literal'\nSTAGE = '${STAGE}'\nHOOK = '${HOOK}'\nACCOUNT = '${JSON}'",
    );
    let account = json!({"client_secret": "inner", "type": "service"}).to_string();
    site.env.extend([("STAGE", "prod".into()), ("HOOK", "a1b2c3d4".into()), ("JSON", account)]);
    let ran =
        site.run(&["exec", "plugins/probe.wasm", "fatal", "--payload", r#""literal a1b2c3d4 inner product service""#]);
    assert!(ran.stderr.contains("*** *** *** product service"), "{ran:?}");
}
