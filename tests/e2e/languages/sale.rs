//! plugins/sale

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{SHORT_LEASE, Site, Store, until};

const BUYERS: u64 = 50_000;
const ITEMS: usize = 100;

fn exactly_100_of_50_000_buyers_win_though_nodes_are_killed(store: Store) {
    let site = Site::new(store);
    site.configure(SHORT_LEASE);
    site.plugin("sale", "sale");
    let mut nodes = Vec::from(["a", "b", "c"].map(|name| site.node(name)));
    site.ok(&["enqueue", "sale.stock", &ITEMS.to_string(), "--wait"]);
    site.ok(&["queue", "pause", "default"]);
    site.enqueue_all((0..BUYERS).map(|buyer| json!({"task": "sale.buy", "payload": buyer.to_string()})));
    site.ok(&["queue", "resume", "default"]);

    // The first node dies as the buyers begin to fight over the items, and the second a fifth of the way in.
    for tenth in 0..10 {
        until("the sale has gone on", || site.count("succeeded") >= 2 + BUYERS * tenth / 10);
        if matches!(tenth, 0 | 2) {
            nodes.remove(0).kill();
        }
    }
    site.await_count("succeeded", BUYERS + 1);

    let mut expected = BTreeMap::from([("left".to_owned(), json!(0))]);
    let told = site.jobs(&["--task", "sale.buy"]).into_iter().filter(|job| job["result"] == true);
    expected.extend(told.map(|job| (format!("winner/{}", job["payload"].as_str().unwrap()), job["id"].clone())));
    assert_eq!(expected.len(), ITEMS + 1);
    let entry = |entry: Value| (entry["key"].as_str().unwrap().to_owned(), entry["value"].clone());
    let state = site.json(&["state", "list", "sale"]);
    assert_eq!(state.into_iter().map(entry).collect::<BTreeMap<_, _>>(), expected);
}

long_on_every_store!(exactly_100_of_50_000_buyers_win_though_nodes_are_killed, Redis);
