//! A node that starts before its store, as under Compose and Kubernetes.

use super::servers::*;
use crate::cluster::helpers::*;
use crate::harness::{Api, Flow, Process, Proxy, RedisServer, Site, Store, until};

/// Starts a node, and waits until it has said why it waits.
#[track_caller]
fn waiting_node(site: &Site, why: &str) -> Process {
    let mut node = site.start(&["run", "--name", "a", "--listen", "127.0.0.1:0"]);
    let api = Api::of(&mut node);
    node.await_log("waiting for the store");
    node.await_log(why);
    assert_eq!((api.get("/healthz").status, api.get("/readyz").status), (200, 503));
    node
}

/// Returns a proxy to the server that is cut for now, and its URL. Unlike a port with no listener, the proxy's port
/// cannot be taken by another test.
fn cut_proxy_to(server: &RedisServer) -> (Proxy, String) {
    let proxy = Proxy::to(server.port());
    proxy.set(Flow::Cut);
    let url = format!("redis://127.0.0.1:{}", proxy.port());
    (proxy, url)
}

#[test]
fn a_node_waits_for_its_store_and_obeys_sigterm_meanwhile() {
    let mut redis = RedisServer::start(&[]);
    let site = with_probe(Site::at(&redis.url()), "");
    let port = crash(&mut redis);
    waiting_node(&site, "refused").stop();

    let mut node = waiting_node(&site, "refused");
    drop(port);
    redis.restart();
    node.await_log(" ready ");
    assert_eq!(served_by(&site, "default"), "a");
}

#[test]
fn what_waiting_cannot_cure_ends_a_node_that_waits() {
    let redis = server(&[]);
    let (proxy, url) = cut_proxy_to(&redis);
    let site = Site::at(&url);
    site.configure(&CREDENTIALS.replace(PASSWORD, "wrong"));
    let node = waiting_node(&site, &url);
    proxy.set(Flow::Open);
    let ran = node.finish();
    assert!(ran.code == Some(1) && ran.stderr.contains("WRONGPASS"), "{ran:?}");

    let sentinel = RedisServer::sentinel(&format!("sentinel monitor jobs 127.0.0.1 {} 1", redis.port()));
    let host = hosts([&redis]);
    for (url, cause) in [
        (format!("redis://{host}/99"), "out of range"),
        (format!("redis+cluster://{host}"), "not a Redis Cluster"),
        (format!("redis+sentinel://{host}"), "not a Sentinel"),
        (sentinel.url(), "redis+sentinel://"),
    ] {
        let site = Site::at(&url);
        site.configure("master = \"jobs\"");
        assert_refused(&site, &["run"], cause);
    }
}

#[test]
fn a_server_that_is_no_redis_or_has_no_auth_ends_a_node_and_shows_no_password() {
    let redis = RedisServer::start(&["--rename-command", "AUTH", ""]);
    let ran = Site::at(&format!("redis://:{PASSWORD}@{}", hosts([&redis]))).run(&["run"]);
    assert!(ran.code != Some(0) && ran.stderr.contains("AUTH") && !ran.stderr.contains(PASSWORD), "{ran:?}");

    let web = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let site = Site::at(&format!("redis://{}", web.local_addr().unwrap()));
    std::thread::spawn(move || {
        for mut stream in web.incoming().flatten() {
            let _ = std::io::Read::read(&mut stream, &mut [0; 1024]);
            let _ = std::io::Write::write_all(&mut stream, b"HTTP/1.1 400 Bad Request\r\n\r\n");
            let _ = std::io::copy(&mut stream, &mut std::io::sink());
        }
    });
    assert_refused(&site, &["run"], "the reply is not Redis's");
}

#[test]
fn a_node_waits_for_a_name_to_resolve() {
    // No resolver is asked for a label this long, and none could answer.
    waiting_node(&Site::at(&format!("redis://{}.invalid", "a".repeat(64))), "lookup").stop();
}

#[test]
fn a_node_waits_while_redis_loads_its_data() {
    let mut redis = RedisServer::start(&["--loading-process-events-interval-bytes", "1024"]);
    let site = with_probe(Site::at(&redis.url()), "");
    redis.query::<()>(&["EVAL", "for n = 1, 50000 do redis.call('SET', n, redis.sha1hex(n)) end", "0"]);
    redis.query::<()>(&["BGREWRITEAOF"]);
    await_info(&redis, "aof_rewrites:1\r\n");
    await_info(&redis, "aof_rewrite_in_progress:0");
    redis.begin_loading(&["--key-load-delay", "2000"]);
    let mut node = waiting_node(&site, "loading");
    redis.query::<()>(&["CONFIG", "SET", "key-load-delay", "0"]);
    node.await_log(" ready ");
}

#[test]
fn a_node_waits_until_sentinel_knows_its_primary() {
    let primary = server(&[]);
    let sentinel = RedisServer::sentinel(&format!("sentinel monitor other 127.0.0.1 {} 1", primary.port()));
    let site = with_probe(Site::at(&format!("redis+sentinel://{}", hosts([&sentinel]))), "master = \"jobs\"");
    let _node = waiting_node(&site, "no primary named");
    sentinel.query::<()>(&["SENTINEL", "MONITOR", "jobs", "127.0.0.1", &primary.port().to_string(), "1"]);
    assert_eq!(served_by(&site, "default"), "a");
}

#[test]
fn a_node_waits_for_a_partitions_store() {
    let own = server(&[]);
    let (proxy, url) = cut_proxy_to(&own);
    let site = site(Store::Sqlite, &format!("[partition.bulk.store]\nurl = {url:?}"));
    let mut node = waiting_node(&site, "the store of partition bulk");
    proxy.set(Flow::Open);
    node.await_log(" ready ");
    served_by(&site, "bulk");
    until("the job is in that store", || own.query::<bool>(&["EXISTS", "{thallo.bulk}:index"]));
}
