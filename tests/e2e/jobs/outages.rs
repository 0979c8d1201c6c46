//! Work goes on unaided when Redis, or the way to it, fails.

use super::*;

/// Enqueues enough jobs to keep two slots busy for a second, and waits until some job has succeeded.
fn load(site: &Site) {
    site.enqueue_all(vec![json!({"task": "probe.sleep", "payload": 5}); 400]);
    until("jobs flow", || site.count("succeeded") > 0);
}

const TWO_SLOTS: &str = "[partition.default]\nconcurrency = 2";

#[test]
fn work_goes_on_through_script_flush_and_a_restart() {
    let mut site = Site::on(RedisServer::start(&["--appendonly", "yes", "--appendfsync", "always"]));
    site.configure(TWO_SLOTS);
    site.plugin("probe", "probe-wasip1");
    let node = site.node("a");
    load(&site);
    site.redis.as_ref().unwrap().query::<()>(&["SCRIPT", "FLUSH"]);
    await_first_attempt_successes(&site, 400);
    load(&site);
    site.redis.as_mut().unwrap().restart();
    await_first_attempt_successes(&site, 800);
    node.stop();
}

fn work_goes_on_after(flow: Flow) {
    let site = site_with_probe(Store::Redis, &format!("{SHORT_LEASE}{TWO_SLOTS}"));
    let proxy = Proxy::to(site.redis.as_ref().unwrap().port());
    let mut node = site.node_with("a", &["--store", &format!("redis://127.0.0.1:{}", proxy.port())]);
    load(&site);
    proxy.set(flow);
    load(&site);
    node.await_log("a heartbeat failed");
    proxy.set(Flow::Open);
    await_first_attempt_successes(&site, 800);
    node.stop();
}

#[test]
fn work_goes_on_after_a_proxy_swallowed_traffic_on_open_sockets() {
    work_goes_on_after(Flow::Blackholed);
}

#[test]
fn work_goes_on_after_replies_were_lost() {
    work_goes_on_after(Flow::RepliesLost);
}
