//! The example `sync`, with the configuration of its guide, against an API that limits each customer.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::json;

use crate::harness::*;

const PAGES: u64 = 4;
const PER_PAGE: u64 = 30;

/// It answers each customer's second request with a 429. One of `acme`'s contacts has no address.
fn start_api() -> WebServer {
    let requests = Mutex::new(HashMap::<String, u32>::new());
    WebServer::start(move |request| {
        let customer = request.header("x-customer").unwrap();
        if *requests.lock().unwrap().entry(customer.into()).and_modify(|count| *count += 1).or_insert(1) == 2 {
            return WebReply::new(429, "").header("retry-after", "1");
        }
        let page: u64 = request.path.strip_prefix("/contacts?page=").unwrap().parse().unwrap();
        let email = |id| (customer != "acme" || id != 40).then(|| format!("{id}@{customer}.example"));
        let contacts: Vec<_> =
            (page * PER_PAGE..(page + 1) * PER_PAGE).map(|id| json!({"id": id, "email": email(id)})).collect();
        WebReply::new(200, json!({"contacts": contacts, "next": (page < PAGES).then_some(page + 1)}).to_string())
    })
}

fn every_contact_is_stored_and_a_bad_one_fails_alone(store: Store) {
    let (api, site) = (start_api(), Site::new(store));
    let guide = std::fs::read_to_string(root().join("docs/guides/tenants.md")).unwrap();
    let block = |language| guide.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    site.configure(&block("toml").replace("https://api.example.com", &api.url()));
    site.plugin("sync", "sync");
    let database = rusqlite::Connection::open(site.path("contacts.db")).unwrap();
    database.execute_batch(block("sql")).unwrap();
    let customers = ["acme", "globex", "initech"];
    site.enqueue_all(customers.map(|customer| json!({"task": "sync.fetch", "queue": "api", "tenant": customer})));
    let _node = site.node("a");
    site.await_count("succeeded", 3 * PAGES * (1 + PER_PAGE) - 1);
    site.await_count("dead", 1);

    let rows: u64 = database.query_row("SELECT count(*) FROM contacts", [], |row| row.get::<_, u32>(0)).unwrap().into();
    assert_eq!([rows, api.requests().len() as u64], [3 * PAGES * PER_PAGE - 1, 3 * (PAGES + 1)]);
    assert_eq!(site.jobs(&["--state", "dead", "--tenant", "acme"])[0]["payload"]["id"], 40);
    assert!(site.jobs(&["--state", "succeeded"]).iter().all(|job| job["attempt"] == 1));
}

on_every_store!(every_contact_is_stored_and_a_bad_one_fails_alone);
