//! The example `webhook`.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::*;
use crate::harness::{WebReply, WebServer};

fn each_customer_gets_its_events_in_order_and_no_sooner_than_it_asks(store: Store) {
    let tries = Arc::new(Mutex::new(Vec::new()));
    let seen = tries.clone();
    let server = WebServer::start(move |request| {
        let (mut seen, event) = (seen.lock().unwrap(), String::from_utf8_lossy(&request.body));
        let what = format!("{} {event}", request.path);
        let is_first = seen.iter().all(|(earlier, _)| *earlier != what);
        seen.push((what.clone(), Instant::now()));
        match &*what {
            "/busy 2" if is_first => WebReply::new(429, "").header("Retry-After", "2"),
            "/busy 3" if is_first => WebReply::new(500, ""),
            "/away 1" => WebReply::new(503, "").header("Retry-After", "3600"),
            "/gone 1" => WebReply::new(410, ""),
            _ => WebReply::new(204, ""),
        }
    });
    let site = Site::new(store);
    site.plugin("webhook", "webhook");
    let retries = "[partition.default]\nbackoff = { initial = '10ms', max = '10ms' }";
    site.configure(&format!("[plugin.webhook]\nhttp = ['{}']\n{retries}", server.url()));
    let delivery = |customer, event| {
        let payload = json!({"url": format!("{}/{customer}", server.url()), "event": event});
        json!({"task": "webhook.deliver", "group": customer, "payload": payload, "id": format!("{customer}-{event}")})
    };
    site.enqueue_all((1..=4).flat_map(|event| ["away", "busy", "gone"].map(|customer| delivery(customer, event))));
    let nodes = [site.node("a"), site.node("b")];
    site.await_count("succeeded", 7);
    site.await_state("away-1", "retrying");

    let tries = tries.lock().unwrap();
    let of = |customer| tries.iter().filter_map(|(what, _)| what.strip_prefix(customer)).collect::<String>();
    assert_eq!([of("/away "), of("/busy "), of("/gone ")], ["1", "122334", "1234"]);
    let asked: Vec<_> = tries.iter().filter(|(what, _)| what == "/busy 2").map(|(_, at)| *at).collect();
    assert!(asked[1] - asked[0] > Duration::from_millis(1900));
    assert_eq!(site.job("gone-1")["state"], "dead");
    assert_eq!(server.requests().iter().filter(|it| it.header("idempotency-key") == Some("busy-2")).count(), 2);
    nodes.into_iter().for_each(|node| drop(node.stop()));
}

on_every_store!(each_customer_gets_its_events_in_order_and_no_sooner_than_it_asks);
