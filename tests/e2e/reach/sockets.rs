//! The `tcp` grant, on a running node.

use std::io::Read;
use std::net::TcpListener;

use super::*;
use crate::harness::{RedisServer, free_port};

#[test]
fn a_socket_ends_with_its_job_and_loses_nothing_that_was_written() {
    for store in Store::ALL {
        let (site, server) = (Site::new(store), TcpListener::bind("127.0.0.1:0").unwrap());
        let port = server.local_addr().unwrap().port();
        site.plugin("reach", "reach");
        site.configure(&format!("[plugin.reach]\ntcp = ['127.0.0.1:{port}']"));
        let _node = site.node("a");
        let heard = |mut socket: std::net::TcpStream| {
            let mut text = String::new();
            socket.read_to_string(&mut text).map(|_| text).unwrap()
        };

        let text = "x".repeat(100_000);
        site.await_state(&site.enqueue(job("talk", json!([port, text, false]))), "succeeded");
        assert!(heard(server.accept().unwrap().0) == text);

        let id = site.enqueue(job("talk", json!([port, "", true])));
        let socket = server.accept().unwrap().0;
        site.ok(&["job", "cancel", &id]);
        assert_eq!(heard(socket), "");
        site.await_state(&id, "cancelled");

        let late = json!({"task": "reach.talk", "payload": [port, "", true], "max_attempts": 1, "timeout": "300ms"});
        assert_has(&site.await_state(&site.enqueue(late), "dead")["error"], "timed out");
    }
}

#[test]
fn no_socket_reaches_the_api_or_a_store_that_only_sentinel_names() {
    let (primary, other, api) = (RedisServer::start(&[]), RedisServer::start(&[]), free_port());
    let sentinel = RedisServer::sentinel(&format!("sentinel monitor jobs 127.0.0.1 {} 1\n", primary.port()));
    let site = Site::at(&format!("redis+sentinel://127.0.0.1:{}", sentinel.port()));
    let ports = [other.port(), primary.port(), sentinel.port(), api];
    let granted = ports.map(|port| format!("127.0.0.1:{port}"));
    site.plugin("reach", "reach");
    site.configure(&format!("master = 'jobs'\nallow_data_loss = true\n[plugin.reach]\ntcp = {granted:?}"));
    let _node = site.node_with("a", &["--listen", &granted[3]]);

    let [allowed, denied @ ..] = ports.map(|port| site.enqueue(job("talk", json!([port, "PING\r\n", true]))));
    assert_eq!(site.await_state(&allowed, "succeeded")["result"], "+PONG");
    for (id, cause) in denied.iter().zip(["holds a store", "holds a store", "the node's own API"]) {
        assert_has(&site.await_state(id, "dead")["error"], cause);
    }
}
