//! A partition on a store of its own.

use super::servers::*;
use crate::cluster::helpers::*;
use crate::harness::{RedisServer, Site, Store, until};

fn bulk_at(url: &str) -> String {
    format!("[partition.default]\n[partition.bulk]\nstore = {{ url = {url:?} }}\n")
}

/// A site that knows the main store, and nothing else.
fn producer_for(site: &Site) -> Site {
    Site::at(&site.url.replace("sqlite:", &format!("sqlite:{}", site.path("").display())))
}

fn default_namespace(store: Store) -> &'static str {
    if store == Store::Postgres { "thallo" } else { "thallo.bulk" }
}

fn producers_and_operators_find_it_unaided(store: Store) {
    let (site, own) = (site(store, ""), RedisServer::start(&[]));
    let url = match store {
        Store::Sqlite => "sqlite:bulk.db".into(),
        Store::Redis => own.url(),
        // A producer sends the main store's password to the same server only.
        Store::Postgres => {
            site.postgres.as_ref().unwrap().query("CREATE DATABASE bulk");
            site.url.replace("/postgres", "/bulk")
        }
    };
    site.configure(&bulk_at(&url));
    let early = site.enqueue(with(pace(1, 0), "queue", "bulk"));
    let node = site.node("a");
    let producer = producer_for(&site);
    producer.await_state(&early, "succeeded");

    let long = producer.enqueue(with(endless(), "queue", "bulk"));
    await_next_step(&node, &long);
    assert!(find(&producer.status()["queues"], "name", "bulk")["store"].is_string());
    let exclusive_id = producer.enqueue(with(pace(1, 0), "exclusive", "cluster"));
    until("the barrier waits for it", || producer.status()["barriers"][0]["waiting_for"][0]["id"] == long);
    producer.ok(&["job", "cancel", &long]);
    producer.await_state(&exclusive_id, "succeeded");

    site.write("own.toml", format!("[store]\nurl = {url:?}\nnamespace = {:?}", default_namespace(store)));
    let kept: Vec<_> = site.jobs(&["--config", "own.toml"]).iter().map(|job| job["id"].clone()).collect();
    assert_eq!(kept, [long]);
}

on_every_store!(producers_and_operators_find_it_unaided);

#[test]
fn its_outage_holds_up_no_other_partition_and_a_lost_nodes_jobs_return_there() {
    let mut own = RedisServer::start(&["--appendonly", "yes"]);
    let site = site(Store::Redis, &[LEASE, &bulk_at(&own.url())].concat());
    let nodes = [site.node("a")];
    let long = site.enqueue(with(endless(), "queue", "bulk"));
    assert_goes_on(&nodes, &long);
    own.kill();
    await_pool(&site, "a", "bulk", "held", "suspended");
    served_by(&site, "default");
    assert!(site.ok(&["status"]).contains("Queue bulk is not counted"));
    own.restart();
    assert_goes_on(&nodes, &long);

    let b = site.node("b");
    drop(nodes);
    await_next_step(&b, &long);
}

#[test]
fn its_password_is_not_published_and_the_main_stores_goes_to_no_other_server() {
    let (main, open) = (server(&[]), RedisServer::start(&[]));
    let other = RedisServer::start(&["--requirepass", "hunter2-other"]);
    let url = |credentials: &str, server| format!("redis://{credentials}{}", hosts([server]));
    let stores =
        [("same", url("thallo:hunter2@", &main)), ("open", open.url()), ("other", url(":hunter2-other@", &other))];
    let config: String =
        stores.iter().map(|(name, url)| format!("[partition.{name}.store]\nurl = {url:?}\n")).collect();
    let site = with_probe(Site::at(&url("thallo:hunter2@", &main)), &config);
    let node = site.node("a");
    assert_eq!(served_by(&site, "other"), "a");

    let through_spool = site.ok(&["enqueue", "probe", "--queue", "other", "--spool", "spool.db"]);
    site.await_state(through_spool.trim(), "succeeded");

    let producer = producer_for(&site);
    for queue in ["same", "open"] {
        site.await_state(&producer.enqueue(with(pace(1, 0), "queue", queue)), "succeeded");
    }
    assert_refused(&producer, &["enqueue", "probe", "--queue", "other"], "`store` table");
    producer.ok(&["status"]);
    let operator = Site::at(&main.url());
    operator.configure(CREDENTIALS);
    assert_refused(&operator, &["status", "--store", &other.url()], "NOAUTH");
    let mut admin = redis::Client::open(url(":hunter2-other@", &other)).unwrap();
    let failed_logins: Vec<redis::Value> = redis::cmd("ACL").arg("LOG").query(&mut admin).unwrap();
    assert_eq!(failed_logins, []);

    let cluster = main.query::<Vec<u8>>(&["HGET", "{thallo}:meta", "board"]);
    let shown =
        [String::from_utf8_lossy(&cluster).into(), site.status().to_string(), site.ok(&["check"]), node.stop().stderr];
    assert!(shown[0].contains(&open.url()) && !shown.concat().contains(PASSWORD), "{shown:?}");
}

#[test]
fn a_queue_does_not_move_off_its_store_while_that_has_jobs_of_it() {
    let site = site(Store::Sqlite, &bulk_at("sqlite:bulk.db"));
    let _node = site.node("a");
    site.ok(&["queue", "pause", "bulk"]);
    let left = site.enqueue(with(pace(1, 0), "queue", "bulk"));
    let assign = ["partition", "assign", "default", "--add", "bulk"];
    assert_refused(&site, &assign, "1 unfinished");
    site.ok(&["queue", "resume", "bulk"]);
    site.await_state(&left, "succeeded");
    site.ok(&assign);
    until("producers are told", || find(&site.status()["queues"], "name", "bulk")["store"].is_null());
    served_by(&site, "bulk");
}

#[test]
fn a_queue_does_not_move_while_its_then_job_waits() {
    let site = site(Store::Sqlite, &bulk_at("sqlite:bulk.db"));
    site.plugin("fx", "effects");
    let _node = site.node("a");
    let follow_ups = r#"[{"task": "fx.count", "count": 1, "payload": "n", "queue": "default", "delay_ms": 3600000}]"#;
    let then: String =
        serde_json::from_str(&site.ok(&["enqueue", "fx.fan_out", follow_ups, "--queue", "bulk", "--wait"])).unwrap();
    assert_refused(&site, &["partition", "assign", "default", "--add", "bulk"], "cannot move");
    until("the follow-up has arrived", || site.jobs(&["--task", "fx.count"]).len() == 1);
    site.ok(&["job", "cancel", "--task", "fx.count"]);
    site.await_state(&then, "succeeded");
}

#[test]
fn a_node_refuses_another_store_for_a_queue_until_its_jobs_are_given_up() {
    let site = site(Store::Sqlite, &bulk_at("sqlite:bulk.db"));
    site.drain();
    let left = site.enqueue(with(with(pace(1, 0), "queue", "bulk"), "delay", "1h"));
    site.configure(&bulk_at("sqlite:other.db"));
    assert_refused(&site, &["run"], "thallo store detach bulk");
    assert_eq!(site.job(&left)["state"], "scheduled");

    // A copy of the store is the same store.
    let original = rusqlite::Connection::open(site.path("bulk.db")).unwrap();
    original.execute("VACUUM INTO ?", [site.path("copy.db").to_str()]).unwrap();
    site.configure(&bulk_at("sqlite:copy.db"));
    site.drain();
    assert_eq!(site.job(&left)["state"], "scheduled");

    site.configure(&bulk_at("sqlite:other.db"));
    site.ok(&["store", "detach", "bulk"]);
    let _node = site.node("a");
    served_by(&site, "bulk");
}
