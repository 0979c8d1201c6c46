//! The store's clock steps back or forward by an hour.

use std::time::Duration;

use serde_json::json;
use thallo_queue::client::Client;
use thallo_queue::job::{NewJob, State};

use super::helpers::*;
use crate::harness::{Clock, RedisServer, Store, block_on, until};

const HOUR: i64 = 3600;

fn a_dead_node_loses_its_jobs_and_the_lead_and_a_live_one_keeps_them(store: Store) {
    let clock = Clock::new();
    let site = with_probe(clock.site(store), LEASE);
    let first = site.node("a");
    let long = site.enqueue(endless());
    await_next_step(&first, &long);
    await_leader(&site, "a");
    let second = [site.node("b")];
    first.kill();
    clock.set(-HOUR);
    await_leader(&site, "b");
    assert_goes_on(&second, &long);

    let third = site.node("c");
    for offset in [HOUR, -2 * HOUR] {
        clock.set(offset);
        until("both nodes have renewed", || site.status()["nodes"].as_array().unwrap().len() == 2);
        assert_goes_on(&second, &long);
    }
    assert!(steps(&third, &long).is_empty() && !third.log().contains("is lost"));
    drop(second);
    clock.set(0);
    await_leader(&site, "c");
    await_next_step(&third, &long);

    third.kill();
    clock.set(-HOUR);
    assert_eq!(site.status()["nodes"], json!([]));
}

fn a_tenants_rate_does_not_wait_for_the_clock_to_catch_up(store: Store) {
    let clock = Clock::new();
    let site = with_probe(clock.site(store), "[partition.default]\nper_tenant = { rate = \"1/2s\" }\n");
    let _node = site.node("a");
    let ids = site.enqueue_all(vec![json!({"task": "probe", "tenant": "t"}); 4]);
    site.await_state(&ids[0], "succeeded");
    clock.set(-HOUR);
    site.await_count("succeeded", 4);
}

fn barriers_rates_and_retries_do_not_wait_for_the_clock_to_catch_up(store: Store) {
    let clock = Clock::new();
    let partitions = "[partition.default]\nexclusive_wait = \"2s\"\n[partition.paced]\nrate = \"2/s\"\n";
    let site = with_probe(clock.site(store), partitions);
    let _node = site.node("a");
    let enqueue_exclusive = || site.enqueue(with(pace(1, 0), "exclusive", "cluster"));
    site.await_state(&enqueue_exclusive(), "succeeded");
    served_by(&site, "paced");
    let retried = site.enqueue(json!({"task": "probe.retry_after", "payload": 600_000}));
    site.await_state(&retried, "retrying");

    clock.set(-HOUR);
    site.await_state(&enqueue_exclusive(), "succeeded");
    served_by(&site, "paced");
    site.await_state(&retried, "succeeded");

    let long = site.enqueue(endless());
    site.await_state(&long, "running");
    let waiting = enqueue_exclusive();
    until("a barrier is raised", || site.status()["barriers"][0]["job"] == waiting);
    clock.set(-2 * HOUR);
    // This job runs only if the barrier drops after `exclusive_wait`.
    served_by(&site, "default");
    site.ok(&["job", "cancel", &long]);
    site.await_state(&waiting, "succeeded");
}

on_every_store!(
    a_dead_node_loses_its_jobs_and_the_lead_and_a_live_one_keeps_them,
    a_tenants_rate_does_not_wait_for_the_clock_to_catch_up,
    barriers_rates_and_retries_do_not_wait_for_the_clock_to_catch_up,
);

#[test]
fn a_producer_that_stays_connected_follows_the_clock_of_a_partitions_store() {
    let clock = Clock::new();
    let own = RedisServer::start_with_env(clock.variables());
    let site = site(Store::Redis, &format!("[partition.bulk.store]\nurl = {:?}", own.url()));
    let _node = site.node("a");
    let client = block_on(Client::connect(&*site.url)).unwrap();
    let enqueue = |delay| {
        let job = NewJob::builder("probe").queue("bulk").delay(delay).build().unwrap();
        block_on(client.enqueue(job)).unwrap().id
    };
    enqueue(Duration::ZERO);
    clock.set(HOUR);
    enqueue(Duration::ZERO);

    clock.set(0);
    // The client reuses a reading of the store's clock for a second.
    std::thread::sleep(Duration::from_secs(1));
    let delayed = enqueue(Duration::from_millis(100));
    until("it has run", || block_on(client.job(&delayed)).unwrap().unwrap().state == State::Succeeded);
}
