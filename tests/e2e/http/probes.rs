//! `/healthz` and `/readyz`

use super::*;

#[track_caller]
fn await_readiness(api: &Api, text: &str) {
    until(&format!("/readyz says {text:?}"), || {
        let answer = api.get("/readyz");
        answer.body.contains(text) && answer.status == if text == "ok\n" { 200 } else { 503 }
    });
    assert_eq!(api.get("/healthz").status, 200);
}

#[test]
fn a_node_is_alive_but_not_ready_while_its_store_is_away() {
    let redis = RedisServer::start(&[]);
    let proxy = Proxy::to(redis.port());
    let site = Site::at(&format!("redis://127.0.0.1:{}", proxy.port()));
    site.configure(SHORT_LEASE);
    let (_node, api) = site.serve("a");
    await_readiness(&api, "ok\n");
    proxy.set(Flow::Cut);
    await_readiness(&api, "lease");
    api.get("/v1/status").refuses(503, "store_unavailable", "redis://");
    let metrics = api.get("/metrics").body;
    assert!(metrics.contains("thallo_store_up 0\n") && metrics.contains("thallo_ready 0\n"), "{metrics}");
    proxy.set(Flow::Open);
    await_readiness(&api, "ok\n");
}

#[test]
fn a_node_is_not_ready_while_it_is_drained_or_stopping() {
    let (_site, node, api) = serving_node(Store::Sqlite, "[node]\ndrain = \"1h\"");
    api.post("/v1/nodes/a/drain", "").json(200);
    await_readiness(&api, "drained");
    api.post("/v1/nodes/a/resume", "").json(200);
    await_readiness(&api, "ok\n");
    api.post(
        "/v1/jobs",
        json!({"task": "probe.progress", "payload": {"done": 1, "total": 2, "sleep_ms": 600_000}, "id": "slow"}),
    );
    until("the job runs", || api.get("/v1/jobs/slow").json(200)["progress"]["done"] == 1);
    api.post("/v1/nodes/a/stop", "").json(200);
    await_readiness(&api, "stopping");
    node.stop();
}
