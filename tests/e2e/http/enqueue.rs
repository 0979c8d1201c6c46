//! `POST /v1/jobs`, and waiting for results.

use std::io::Write;

use super::*;

fn every_waiting_caller_gets_its_exact_result_though_no_finished_job_is_kept(store: Store) {
    let (_site, _node, api) = serving_node(store, "[partition.default]\nkeep_finished = { count = 0 }");
    std::thread::scope(|scope| {
        for caller in 0..8 {
            let api = &api;
            scope.spawn(move || {
                for round in 0..10 {
                    let payload = format!(r#"{{"id":9007199254740993,"a":[ ],"n":{}}}"#, caller * 100 + round);
                    let answer =
                        api.post("/v1/jobs?wait=2m", format!(r#"{{"task":"probe.echo","payload":{payload}}}"#));
                    assert_eq!(answer.json(200)["state"], "succeeded");
                    assert!(answer.body.contains(&format!(r#""result":{payload}"#)), "{}", answer.body);
                }
            });
        }
    });
    let both = api.post("/v1/jobs?wait=2m", json!([{"task": "probe.fatal", "payload": "no"}, {"task": "probe"}]));
    assert_eq!(column(&both.json(200), "state"), ["dead", "succeeded"]);
}

on_every_store!(every_waiting_caller_gets_its_exact_result_though_no_finished_job_is_kept);

#[test]
fn each_job_gets_a_receipt_and_a_known_one_is_a_duplicate() {
    let (site, _node, api) = serving_node(Store::Sqlite, "");
    let job = json!({"task": "probe", "id": "a/b ?"});
    assert_eq!(
        api.post("/v1/jobs", format!("\u{feff}{job}\r\n")).json(202),
        json!({"id": "a/b ?", "duplicate": false})
    );
    let receipts = api.post("/v1/jobs", json!([{"task": "probe", "id": "new", "queue": "z"}, job])).json(202);
    assert_eq!(receipts, json!([{"id": "new", "duplicate": false}, {"id": "a/b ?", "duplicate": true}]));
    assert_eq!(api.post("/v1/jobs", "[]").json(202), json!([]));
    let shown = api.get("/v1/jobs/a%2Fb%20%3F?wait=2m").json(200);
    assert_eq!(shown["result"], "main");
    assert_eq!(shown, site.job("a/b ?"));
}

#[test]
fn a_wait_that_runs_out_or_outlasts_the_node_still_gives_the_id() {
    let (_site, node, api) = serving_node(Store::Sqlite, "");
    let later = |id| json!({"task": "probe", "id": id, "delay": "1h"});
    assert_eq!(api.post("/v1/jobs?wait=20ms", later("a")).json(202)["id"], "a");
    assert_eq!(api.get("/v1/jobs/a?wait=20ms").json(202)["state"], "scheduled");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| api.post("/v1/jobs?wait=5m", later("b")));
        await_count(&api, "scheduled", 2);
        node.stop();
        assert_eq!(waiting.join().unwrap().json(202)["id"], "b");
    });
}

#[test]
fn a_bad_request_names_its_cause_and_stores_nothing() {
    let (site, _node, api) = serving_node(Store::Sqlite, "[limits]\npayload = \"1KiB\"");
    let good = json!({"task": "probe"});
    for (path, body, cause) in [
        ("", json!([good, {"task": "probe", "qeue": "a"}]).to_string(), "index 1"),
        ("", json!({"task": "probe", "qeue": "a"}).to_string(), "did you mean `queue`?"),
        ("", json!({"task": "probe", "payload": "x".repeat(2000)}).to_string(), "`limits.payload`"),
        ("", format!("[{good},"), "EOF"),
        ("", String::new(), "expected a job"),
        ("?wiat=1s", good.to_string(), "did you mean `wait`?"),
        ("?wait=30", good.to_string(), "not a duration"),
        ("?wait=1h", good.to_string(), "limit of 5m"),
    ] {
        api.post(&format!("/v1/jobs{path}"), body).refuses(400, "invalid", cause);
    }
    api.post("/v1/jobs", json!(vec![&good; 10_001])).refuses(413, "too_large", "limit of 10000");
    api.post("/v1/jobs?wait=1s", json!(vec![&good; 101])).refuses(413, "too_large", "at most 100");
    Response::read(api.open("POST", "/v1/jobs", 17 << 20)).refuses(413, "too_large", "limit of 16777216");
    let mut latin = api.open("POST", "/v1/jobs", 1);
    latin.write_all(b"\xe9").unwrap();
    Response::read(latin).refuses(400, "invalid", "not UTF-8");
    api.get("/v1/jobs/none").refuses(404, "not_found", "no job none");
    api.get("/v1/nothing").refuses(404, "not_found", "/openapi.json");
    api.send("PUT", "/v1/jobs", "").refuses(405, "method_not_allowed", "Allow");
    assert_eq!(site.jobs(&[]), [] as [Value; 0]);
}

#[test]
fn a_requests_trace_context_goes_to_jobs_that_have_none() {
    const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let (_site, _node, api) = serving_node(Store::Sqlite, "");
    let jobs = json!([{"task": "probe.info"}, {"task": "probe.info", "headers": {"traceparent": "own"}}]);
    let seen = |parent| {
        let traced = api.with(&format!("traceparent: {parent}")).with("tracestate: a=b");
        let ended = traced.post("/v1/jobs?wait=2m", &jobs).json(200);
        [ended[0]["headers"].clone(), ended[1]["headers"].clone()]
    };
    assert_eq!(seen(PARENT), [json!({"traceparent": PARENT, "tracestate": "a=b"}), json!({"traceparent": "own"})]);
    assert_eq!(seen("nonsense")[0], json!({}));
}
