//! Tenants take turns, within limits that hold over all nodes.

use super::*;

/// A job whose result is the times, in microseconds, at which its handler began and ended.
fn timed(tenant: &str, ms: u64) -> Value {
    json!({"task": "probe.pace", "payload": {"steps": 1, "ms": ms}, "tenant": tenant})
}

/// The runs of a tenant's succeeded jobs, by their starts.
fn runs(site: &Site, tenant: &str) -> Vec<[u64; 2]> {
    let jobs = site.jobs(&["--state", "succeeded", "--tenant", tenant]);
    let mut runs: Vec<[u64; 2]> =
        jobs.iter().map(|job| serde_json::from_value(job["result"].clone()).unwrap()).collect();
    runs.sort_unstable();
    runs
}

fn tenant(site: &Site, name: &str) -> Value {
    site.json(&["tenant", "list", "default", "--tenant", name]).pop().unwrap_or_default()
}

fn a_small_tenant_does_not_wait_for_a_flood_and_weights_share_the_rest(store: Store) {
    let site = site_with_probe(store, "[partition.default]\nconcurrency = 1");
    site.enqueue_all(["light", "heavy"].iter().flat_map(|tenant| vec![timed(tenant, 15); 3000]));
    site.ok(&["tenant", "limit", "default", "heavy", "--weight", "3"]);
    let _node = site.node("a");
    until("both have had many turns", || site.count("succeeded") >= 40);
    site.await_state(&site.enqueue(with(timed("small", 0), json!({"priority": -9}))), "succeeded");
    site.ok(&["queue", "pause", "default"]);
    site.await_count("running", 0);
    let [light, heavy] = ["light", "heavy"].map(|tenant| runs(&site, tenant).len());
    assert!(heavy < 3000 && heavy.abs_diff(3 * light) <= 6, "{light} and {heavy}");
}

fn concurrency_holds_over_two_nodes_and_a_dead_nodes_slots_come_back(store: Store) {
    let site = site_with_probe(store, &format!("{SHORT_LEASE}[partition.default]\nper_tenant = {{ concurrency = 2 }}"));
    make_work_slow(&site);
    let victim = site.node("victim");
    site.enqueue_all(vec![with(work(), json!({"tenant": "t"})); 2]);
    site.await_count("running", 2);
    let waiting = site.enqueue_all(vec![timed("t", 20); 40]);
    make_work_quick(&site);
    let _nodes = [site.node("a"), site.node("b")];
    site.await_state(&site.enqueue(timed("other", 0)), "succeeded");
    await_waiting_for(&site, &waiting[0], "tenant_concurrency");
    victim.kill();
    site.await_count("succeeded", 43);
    let jobs = site.jobs(&["--tenant", "t", "--task", "probe"]);
    let times: Vec<[u64; 2]> = jobs.iter().map(|job| serde_json::from_value(job["result"].clone()).unwrap()).collect();
    let at_once = |[start, _]: &[u64; 2]| times.iter().filter(|[began, ended]| began <= start && start < ended).count();
    assert!(times.iter().all(|run| at_once(run) <= 2), "{times:?}");
}

fn a_rate_counts_costs_and_until_idle_waits_for_it(store: Store) {
    let site = site_with_probe(store, "[partition.default]\nper_tenant = { rate = \"100/s\" }");
    site.enqueue(timed("paused", 0));
    site.ok(&["tenant", "pause", "default", "paused"]);
    let began = jiff::Timestamp::now();
    site.enqueue_all(vec![with(timed("t", 0), json!({"cost": 30})); 5]);
    site.drain();
    assert_eq!([site.count("succeeded"), site.count("ready")], [5, 1]);
    // The fifth may start once four have been paid for, less the slack of a rate.
    assert!(runs(&site, "t")[4][0] >= began.as_microsecond() as u64 + 1_170_000);
}

fn a_throttle_holds_its_tenant_on_every_node_also_jobs_that_were_claimed(store: Store) {
    let site = site_with_probe(store, "[partition.default]\nconcurrency = 1");
    // These quick jobs make the node claim ahead.
    site.enqueue_all(vec![json!({"task": "probe", "tenant": "t"}); 3000]);
    let throttler = site.enqueue(json!({"task": "probe.throttle", "payload": 600_000, "tenant": "t"}));
    let held = site.enqueue_all(vec![json!({"task": "probe", "tenant": "t"}); 50]);
    let (_node, api) = site.serve("a");
    assert_eq!(site.await_state(&throttler, "scheduled")["attempt"], 0);
    let _other = site.node("b");
    site.await_state(&site.enqueue(json!({"task": "probe", "tenant": "u"})), "succeeded");
    site.await_count("running", 0);
    assert_eq!(await_waiting_for(&site, &held[0], "throttle")["until"], tenant(&site, "t")["throttled_until"]);
    assert_eq!([site.count("succeeded"), site.count("ready")], [3001, 50]);
    assert_eq!([metric(&api, "throttles_total", ""), metric(&api, "queue_tenant_jobs", "held")], [1.0, 50.0]);
}

fn operators_list_limit_and_pause_tenants_by_the_api_and_the_command_line(store: Store) {
    let site = site_with_probe(store, "[partition.default]\nper_tenant = { concurrency = 5 }");
    let (name, route) = ("a/b {c}", "/v1/queues/default/tenants/a%2Fb%20%7Bc%7D");
    let (node, api) = site.serve("a");
    assert!(api.post(&format!("{route}/pause"), "").json(200)["warning"].as_str().unwrap().contains("has no job"));
    api.post(&format!("{route}/limit"), json!({"rate": "60/m", "weight": 2})).json(200);
    site.ok(&["tenant", "pause", "default", "small", "--for", "1h"]);
    let ids = site.enqueue_all([name, name, "small"].map(|tenant| timed(tenant, 0)));
    let listed = api.get("/v1/tenants?limit=1").json(200);
    let expected = json!({
        "queue": "default", "tenant": name, "backlog": 2, "ready": 2, "running": 0, "concurrency": 5, "rate": "60/m",
        "weight": 2, "overridden": true, "paused": true, "paused_until": null, "throttled_until": null,
        "waiting_since": site.job(&ids[0])["enqueued_at"],
    });
    assert_eq!(listed, json!({"tenants": [expected], "total": 2}));
    assert!(site.ok(&["tenant", "list"]).lines().last().unwrap().contains("paused until 20"));
    for (body, cause) in [("{}", "give a `concurrency`"), (r#"{"rate": 5}"#, "not a rate"), (r#"{"weight": 0}"#, "")] {
        api.post(&format!("{route}/limit"), body).refuses(400, "invalid", cause);
    }

    // Pauses and limits are in the store, so they outlast the node.
    drop(node);
    let (_node, api) = site.serve("b");
    await_waiting_for(&site, &ids[0], "tenant_paused");
    site.ok(&["tenant", "limit", "default", name, "--reset"]);
    api.post(&format!("{route}/resume"), "").json(200);
    site.await_count("succeeded", 2);
    assert_eq!(api.post("/v1/bulk/cancel?tenant=small", "").json(200)["count"], 1);
    site.ok(&["tenant", "resume", "default", "small"]);
    until("no tenant is left", || site.json(&["tenant", "list"]).is_empty());
}

#[test]
fn a_reload_applies_new_limits_to_a_tenant_that_is_held() {
    let site = site_with_probe(Store::Sqlite, "[partition.default]\nper_tenant = { rate = \"1/h\" }");
    let node = site.node("a");
    await_waiting_for(&site, &site.enqueue_all(vec![timed("t", 0); 3])[2], "tenant_rate");
    site.configure("");
    node.signal(Signal::HUP);
    site.await_count("succeeded", 3);
}

on_every_store!(
    a_small_tenant_does_not_wait_for_a_flood_and_weights_share_the_rest,
    concurrency_holds_over_two_nodes_and_a_dead_nodes_slots_come_back,
    a_rate_counts_costs_and_until_idle_waits_for_it,
    a_throttle_holds_its_tenant_on_every_node_also_jobs_that_were_claimed,
    operators_list_limit_and_pause_tenants_by_the_api_and_the_command_line,
);
