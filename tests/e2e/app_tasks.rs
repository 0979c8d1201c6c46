//! The node's side of app tasks, against an application that answers as each test tells it to.
//! tests/packages has the real receivers.

use std::io::Read;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use base64::prelude::*;
use ring::hmac;
use serde_json::{Value, json};

use crate::harness::*;

const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

fn configure(site: &Site, url: &str, rest: &str) {
    site.configure(&format!("[plugin.billing]\napp = {{ url = \"{url}/thallo?a=b\", secret = \"{SECRET}\" }}\n{rest}"));
}

fn body(request: &WebRequest) -> Value {
    serde_json::from_slice(&request.body).unwrap()
}

fn answer(mut fields: Value) -> WebReply {
    fields["version"] = 1.into();
    WebReply::new(200, fields.to_string())
}

/// Starts an application that answers each job with the status and the body that the job's payload holds.
fn scripted_app() -> WebServer {
    WebServer::start(|request| {
        let (status, body): (u16, Value) =
            serde_json::from_str(body(request)["payload_text"].as_str().unwrap()).unwrap();
        WebReply::new(status, body.as_str().map_or_else(|| body.to_string(), Into::into)).header("location", "/")
    })
}

fn each_delivery_is_signed_and_carries_the_jobs_exact_bytes(store: Store) {
    let app = WebServer::start(|request| match body(request) {
        sent if sent["job"]["attempt"] == 1 => answer(json!({"outcome": "retry", "error": "again", "after_ms": 0})),
        sent => answer(json!({
            "outcome": "succeeded", "result_text": sent["payload_text"], "result_base64": sent["payload_base64"],
            "log": [{"level": "warn", "message": format!("I know {SECRET}")}],
        })),
    });
    let site = Site::new(store);
    configure(&site, &app.url(), "");
    let _node = site.node("a");
    let text = "{\"id\": 9007199254740993,\n \"a\":[ ]}";
    let exact = json!({"task": "billing.charge", "payload_text": text, "group": "g", "headers": {"k": "v"}});
    let [exact, bytes] = [exact, json!({"task": "billing", "payload_base64": "/wA="})].map(|job| site.enqueue(job));
    assert_eq!(site.await_state(&bytes, "succeeded")["result_base64"], "/wA=");
    let job = site.await_state(&exact, "succeeded");
    assert_eq!((&job["attempt"], &job["failures"][0]["error"]), (&json!(2), &json!("again")));
    assert_eq!(job["log"][0]["message"], "I know ***");

    let requests = app.requests();
    let sent = requests.iter().map(body).find(|sent| sent["job"]["id"] == exact).unwrap();
    let expected = json!({"id": exact, "task": "billing.charge", "queue": "default", "attempt": 1, "max_attempts": 25,
        "group": "g", "tenant": null, "headers": {"k": "v"}, "parent": null, "awaited": null});
    assert_eq!(sent, json!({"version": 1, "job": expected, "payload_text": text}));
    let key = hmac::Key::new(hmac::HMAC_SHA256, &BASE64_STANDARD.decode(&SECRET["whsec_".len()..]).unwrap());
    let mut ids = std::collections::BTreeSet::new();
    for request in &requests {
        let [id, time, signature] =
            ["id", "timestamp", "signature"].map(|it| request.header(&format!("webhook-{it}")).unwrap());
        let signature = BASE64_STANDARD.decode(signature.strip_prefix("v1,").unwrap()).unwrap();
        hmac::verify(&key, &[format!("{id}.{time}.").as_bytes(), &request.body].concat(), &signature).unwrap();
        assert_eq!((&*request.method, &*request.path), ("POST", "/thallo?a=b"));
        ids.insert(id);
    }
    assert_eq!(ids.len(), 4);
}

fn follow_ups_commit_with_the_answer_and_keep_to_the_grant(store: Store) {
    let (app, site) = (scripted_app(), Site::new(store));
    configure(&site, &app.url(), "enqueue = [\"probe.echo\"]");
    site.plugin("probe", "probe-wasip2");
    let _node = site.node("a");
    let succeed = |mut fields: Value| {
        (fields["version"], fields["outcome"]) = (1.into(), "succeeded".into());
        json!([200, fields])
    };
    let run = |fields| site.enqueue(json!({"task": "billing.a", "payload": succeed(fields), "max_attempts": 1}));
    let own = json!({"task": ".b", "id": "own", "payload": succeed(json!({"result": [1]}))});
    let then = json!({"task": ".c", "payload": succeed(json!({}))});
    let parent = run(json!({"follow_ups": [own, {"task": "probe.echo", "id": "other", "payload": 7}], "then": then}));
    let then = site.await_state(&parent, "succeeded")["follow_ups"]["then"].clone();
    site.await_state(then.as_str().unwrap(), "succeeded");
    assert_eq!([&site.job("own")["result"], &site.job("other")["result"]], [&json!([1]), &json!(7)]);
    let last = body(app.requests().last().unwrap())["job"].clone();
    assert_eq!((&last["parent"], &last["awaited"]["succeeded"]), (&json!(parent), &json!(2)));

    for (second, cause) in [
        (json!({"task": "probe.info"}), "`plugin.billing.enqueue`"),
        (json!({"task": ".b", "qeue": "a"}), "did you mean `queue`?"),
        (json!({"payload": 1}), "it has no `task`"),
    ] {
        let dead = site.await_state(&run(json!({"follow_ups": [{"task": ".b"}, second]})), "dead");
        assert!(dead["error"].as_str().unwrap().contains(cause), "{dead}");
    }
    assert_eq!(site.jobs(&[]).len(), 7);
}

#[test]
fn any_other_response_spends_an_attempt_and_the_error_says_what_came() {
    let (app, site) = (scripted_app(), Site::new(Store::Sqlite));
    configure(&site, &app.url(), "[partition.default]\nmax_attempts = 2\nbackoff = { initial = \"1ms\" }");
    let _node = site.node("a");
    let cases = [
        (json!([500, "no\n database"]), 2, "answered 500: no database"),
        (json!([504, ""]), 2, "answered 504"),
        (json!([401, "bad signature"]), 2, "the same `app.secret`"),
        (json!([307, ""]), 2, "a redirect is not followed"),
        (json!([204, ""]), 2, "answered 204"),
        (json!([200, "<html>"]), 2, "<html>; that is not a receiver's answer"),
        (json!([200, {"ok": true}]), 2, "it has no `version`"),
        (json!([200, {"version": 2, "outcome": "succeeded"}]), 2, "version 2 of the protocol"),
        (json!([200, {"version": 1, "outcome": "snooze"}]), 2, "no `after_ms`"),
        (json!([200, {"version": 1, "outcome": "succeeded", "result": 1, "result_text": "1"}]), 2, "more than one of"),
        (json!([200, r#"{"version": 1, "outcome": "fatal", "error": "cut \ud83d"}"#]), 1, r"cut \ud83d"),
    ];
    let ids = site.enqueue_all(cases.iter().map(|(payload, ..)| json!({"task": "billing.a", "payload": payload})));
    for (id, (_, attempts, cause)) in ids.iter().zip(&cases) {
        let job = site.await_state(id, "dead");
        assert!(job["attempt"] == *attempts && job["error"].as_str().unwrap().contains(cause), "{job}");
    }
    assert_eq!(app.requests().len(), 2 * cases.len() - 1);
}

#[test]
fn a_connection_that_closes_or_stays_silent_after_the_request_spends_an_attempt() {
    let (listener, site) = (TcpListener::bind("127.0.0.1:0").unwrap(), Site::new(Store::Sqlite));
    configure(&site, &format!("http://{}", listener.local_addr().unwrap()), "");
    let _node = site.node("a");
    let reset = site.enqueue(json!({"task": "billing.a", "max_attempts": 1}));
    listener.accept().unwrap().0.read_exact(&mut [0; 4]).unwrap();
    assert!(site.await_state(&reset, "dead")["error"].as_str().unwrap().starts_with("HTTP to http://127.0.0.1"));
    let silent = site.enqueue(json!({"task": "billing.a", "max_attempts": 1, "timeout": "3s"}));
    assert!(site.await_state(&silent, "dead")["error"].as_str().unwrap().contains("timed out"));
}

#[test]
fn a_429_with_retry_after_holds_the_tenant_and_an_outage_does_not_stop_an_expiry() {
    let app = WebServer::start(|request| match body(request)["job"]["tenant"].as_str() {
        Some("limited") => WebReply::new(429, "").header("retry-after", "600"),
        Some("asks") => answer(json!({"outcome": "throttle", "after_ms": 600_000})),
        Some("down") => WebReply::new(503, "").header("retry-after", "600"),
        _ => answer(json!({"outcome": "succeeded"})),
    });
    let site = Site::new(Store::Sqlite);
    configure(&site, &app.url(), "");
    let _node = site.node("a");
    for tenant in ["limited", "asks"] {
        let job = json!({"task": "billing.a", "tenant": tenant});
        site.await_state(&site.enqueue(job.clone()), "scheduled");
        assert_eq!(site.job(&site.enqueue(job))["waiting_for"]["reason"], "throttle");
    }
    let expiring = site.enqueue(json!({"task": "billing.a", "tenant": "down", "expires_in": "3s"}));
    site.await_state(&site.enqueue(json!({"task": "billing.a", "tenant": "free"})), "succeeded");
    site.await_state(&expiring, "cancelled");
    assert_eq!(app.requests().len(), 4);
}

fn an_application_that_is_down_or_busy_costs_no_attempt_and_keeps_a_groups_order(store: Store) {
    let statuses = std::sync::Mutex::new(vec![503, 502, 429]);
    let app = WebServer::start(move |_| match statuses.lock().unwrap().pop() {
        Some(status) => WebReply::new(status, "").header("retry-after", "1"),
        None => answer(json!({"outcome": "succeeded"})),
    });
    let site = Site::new(store);
    configure(&site, &format!("http://127.0.0.1:{}", free_port()), "");
    let node = site.node("a");
    let ids = site.enqueue_all((0..3).map(|_| json!({"task": "billing.a", "group": "g", "max_attempts": 1})));
    until("the first job has waited twice", || site.job(&ids[0])["log"].as_array().is_some_and(|log| log.len() > 1));
    assert!(site.job(&ids[0])["log"][0]["message"].as_str().unwrap().contains("spends no attempt"));

    configure(&site, &app.url(), "");
    node.signal(Signal::HUP);
    for id in &ids {
        assert_eq!(site.await_state(id, "succeeded")["attempt"], 1);
    }
    let order: Vec<_> = app.requests().iter().map(|request| body(request)["job"]["id"].clone()).collect();
    assert_eq!(order, [0, 0, 0, 0, 1, 2].map(|index| json!(ids[index])));
}

fn a_job_waits_for_an_hour_in_all_and_an_operators_retry_gives_it_another(store: Store) {
    let [is_down, asks_for_a_day] = [true, false].map(|flag| Arc::new(AtomicBool::new(flag)));
    let (down, for_a_day) = (is_down.clone(), asks_for_a_day.clone());
    let app = WebServer::start(move |_| match (down.load(SeqCst), for_a_day.load(SeqCst)) {
        (true, false) => WebReply::new(503, ""),
        (true, true) => WebReply::new(503, "back tomorrow").header("retry-after", "86400"),
        (false, _) => answer(json!({"outcome": "snooze", "after_ms": 500})),
    });
    let clock = Clock::new();
    let site = clock.site(store);
    configure(&site, &app.url(), "");
    let _node = site.node("a");
    let id = site.enqueue(json!({"task": "billing.a", "max_attempts": 1}));
    let await_deliveries = |more| {
        let wanted = app.requests().len() + more;
        until("the job is delivered again", || app.requests().len() >= wanted);
    };
    // The time between two outages does not count.
    await_deliveries(1);
    is_down.store(false, SeqCst);
    await_deliveries(3);
    clock.set(7200);
    await_deliveries(3);
    is_down.store(true, SeqCst);
    await_deliveries(3);

    // Nor does time in which the job did not run for another reason, such as a backlog.
    clock.set(2 * 7200);
    await_deliveries(3);

    asks_for_a_day.store(true, SeqCst);
    until("the job waits out the rest of its hour", || site.job(&id)["log"].to_string().contains("back tomorrow"));
    asks_for_a_day.store(false, SeqCst);
    clock.set(2 * 7200 + 3600);
    assert!(site.await_state(&id, "dead")["error"].as_str().unwrap().contains("for an hour"));
    site.ok(&["job", "retry", &id]);
    await_deliveries(3);
}

fn a_task_that_the_application_lacks_is_parked_until_it_has_it(store: Store) {
    let has_new = Arc::new(AtomicBool::new(false));
    let deployed = has_new.clone();
    let app = WebServer::start(move |request| match body(request)["job"]["task"].as_str().unwrap() {
        "billing.old" => answer(json!({"outcome": "succeeded"})),
        "billing.new" if deployed.load(SeqCst) => answer(json!({"outcome": "succeeded"})),
        _ => answer(json!({"outcome": "unknown_task"})),
    });
    let site = Site::new(store);
    let node = site.node("a");
    // These are parked before the node has heard of the application. The first task sorts first, and never comes.
    site.enqueue_all((0..1500).map(|_| json!({"task": "billing.absent"})));
    let [old, new] = ["billing.old", "billing.new"].map(|task| site.enqueue(json!({"task": task, "max_attempts": 1})));
    site.await_count("parked", 1502);
    configure(&site, &app.url(), "");
    node.signal(Signal::HUP);
    site.await_state(&old, "succeeded");
    let why = format!("node a: the application at {} has no task billing.new", app.url());
    until("the new task is parked by the application", || site.job(&new)["error"] == why);

    let exclusive_id = site.enqueue(json!({"task": "billing.new", "exclusive": "cluster"}));
    site.await_state(&exclusive_id, "parked");
    has_new.store(true, SeqCst);
    assert_eq!(site.await_state(&new, "succeeded")["attempt"], 1);
    site.await_state(&exclusive_id, "succeeded");
    site.await_count("parked", 1500);
}

#[test]
fn an_app_is_listed_and_paused_as_any_plugin_and_takes_no_file() {
    let (app, site) = (WebServer::start(|_| answer(json!({"outcome": "succeeded"}))), Site::new(Store::Sqlite));
    configure(&site, &app.url(), "[loader]\naccept_pushed = true");
    let (mut node, api) = site.serve("a");
    assert!(site.ok(&["plugin", "list"]).contains(&format!("app at {}", app.url())));
    assert!(site.ok(&["check"]).contains(&format!("its tasks run at {}\n", app.url())));
    site.ok(&["plugin", "pause", "billing"]);
    let id = site.enqueue(json!({"task": "billing.a"}));
    site.await_state(&id, "parked");
    site.ok(&["plugin", "resume", "billing"]);
    site.await_state(&id, "succeeded");

    let conflict = "cannot also have a billing.wasm";
    api.send("PUT", "/v1/plugins/billing", "").refuses(400, "invalid", conflict);
    site.plugin("billing", "math");
    node.await_log(conflict);
    let ran = site.run(&["enqueue", "billing.add", "--wait"]);
    assert!(ran.code == Some(0) && !ran.stderr.contains("no live node"), "{ran:?}");
    for args in [&["run"][..], &["check"], &["plugin", "push", "plugins/billing.wasm"]] {
        let ran = site.run(args);
        assert!(ran.code != Some(0) && (ran.stdout + &ran.stderr).contains(conflict), "{args:?}");
    }

    site.configure("");
    node.signal(Signal::HUP);
    node.await_log("the configuration is reloaded");
    assert_eq!(site.ok(&["enqueue", "billing.add", r#"{"a": 2, "b": 3}"#, "--wait"]), "5\n");
    assert!(!node.log().contains(SECRET) && !node.log().contains("a=b"));
}

#[test]
fn a_bad_app_table_is_refused_and_its_secret_is_not_shown() {
    let site = Site::new(Store::Sqlite);
    for (table, cause) in [
        (r#"app = { url = "http://a.invalid", secret = "hunter2" }"#, "at least 16 bytes"),
        (r#"app = { url = "http://a.invalid", secret = "whsec_hunter2 hunter2 hunter2" }"#, "must be base64"),
        (r#"app = { url = "http://a.invalid" }"#, "missing field `secret`"),
        (r#"app = { url = "a.invalid/hunter2", secret = "hunter2hunter2hunter2" }"#, "expected a URL"),
        (r#"app = { url = "http://a:hunter2@a.invalid", secret = "hunter2hunter2hunter2" }"#, "no credentials"),
        ("app = { url = \"http://a.invalid\", secret = \"hunter2hunter2hunter2\" }\nhttp = [\"public\"]", "no effect"),
    ] {
        site.configure(&format!("[plugin.billing]\n{table}"));
        let ran = site.run(&["check"]);
        assert!(ran.code == Some(2) && ran.stderr.contains(cause) && !ran.stderr.contains("hunter2"), "{ran:?}");
    }
}

on_every_store!(
    each_delivery_is_signed_and_carries_the_jobs_exact_bytes,
    follow_ups_commit_with_the_answer_and_keep_to_the_grant,
    an_application_that_is_down_or_busy_costs_no_attempt_and_keeps_a_groups_order,
    a_job_waits_for_an_hour_in_all_and_an_operators_retry_gives_it_another,
    a_task_that_the_application_lacks_is_parked_until_it_has_it,
);
