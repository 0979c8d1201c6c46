//! Who runs a schedule, or a partition with `run_on = "leader"`, that the leader lacks.

use serde_json::{Value, json};
use thallo_core::time::Timestamp;

use super::helpers::*;
use crate::harness::{Signal, Site, Store, until};

const BILLING: &str = "[partition.billing]\nrun_on = \"leader\"\n";
const BEAT: &str =
    "[schedule.beat]\ncron = \"* * * * * *\"\noverlap = \"allow\"\njob = { task = \"probe\", queue = \"beat\" }\n";

fn billing(job: Value) -> Value {
    with(job, "queue", "billing")
}

/// The seconds of the ticks that have jobs, in order.
fn ticks(site: &Site) -> Vec<i64> {
    let second = |job: &Value| job["headers"]["scheduled_for"].as_str().unwrap().parse::<Timestamp>().unwrap().0 / 1000;
    let mut ticks: Vec<_> = site.jobs(&["--queue", "beat"]).iter().map(second).collect();
    ticks.sort();
    ticks
}

/// Waits until the node `name` runs the schedule, and has made the job of a tick that has yet to come.
fn await_tick_on(site: &Site, name: &str) {
    let runs_there = |it: &Value| it["node"] == name && it["active"] == true;
    until(&format!("{name} runs the schedule"), || site.json(&["schedule", "list"]).iter().any(runs_there));
    let now = Timestamp::now().0 / 1000;
    until("another tick has its job", || ticks(site).last() > Some(&now));
}

fn one_node_runs_what_the_leader_lacks_and_another_takes_over_when_it_dies(store: Store) {
    let site = site(store, LEASE);
    let _leader = site.node("a");
    let term = await_leader(&site, "a");
    site.configure(&[LEASE, BILLING, BEAT].concat());
    let mut b = site.node("b");
    b.await_log("this node runs partition billing, which the leader lacks");
    b.await_log("this node runs schedule beat, which the leader lacks");
    let c = site.node("c");
    await_pool(&site, "c", "billing", "held", "standby");
    let job = site.enqueue(billing(endless()));
    await_next_step(&b, &job);
    await_tick_on(&site, "b");

    b.kill();
    await_next_step(&c, &job);
    await_tick_on(&site, "c");
    let ticks = ticks(&site);
    assert!(ticks.windows(2).all(|pair| pair[1] == pair[0] + 1), "a tick was lost or doubled: {ticks:?}");
    assert_eq!(await_leader(&site, "a"), term);
}

fn a_holder_finishes_its_jobs_before_a_leader_that_has_the_duty_takes_it(store: Store) {
    let site = site(store, "[node]\nlease = \"1m\"\n");
    let a = site.node("a");
    await_leader(&site, "a");
    site.configure(&format!("[node]\nlease = \"1m\"\n{BILLING}{BEAT}"));
    let b = site.node("b");
    let running = site.enqueue(billing(endless()));
    await_next_step(&b, &running);

    a.signal(Signal::HUP);
    await_tick_on(&site, "a");
    await_pool(&site, "b", "billing", "held", "standby");
    let waiting = site.enqueue(billing(pace(1, 0)));
    await_next_step(&b, &running);
    assert_eq!(
        (&pool(&site, "a", "billing")["held"], &site.job(&waiting)["state"]),
        (&json!("standby"), &json!("ready"))
    );
    site.ok(&["job", "cancel", &running]);
    assert_eq!(site.await_state(&waiting, "succeeded")["node"], "a");

    // The leader loses both again in a reload.
    site.configure("[node]\nlease = \"1m\"\n");
    a.signal(Signal::HUP);
    await_tick_on(&site, "b");
    await_pool(&site, "b", "billing", "held", Value::Null);
    assert_eq!(served_by(&site, "billing"), "b");
}

fn a_holder_keeps_its_duty_through_an_election_and_hands_it_on_when_it_drains(store: Store) {
    let site = site(store, "[node]\nlease = \"1m\"\nprefer_leader = true\n");
    let a = site.node("a");
    await_leader(&site, "a");
    let _next_leader = site.node("b");
    site.configure(&format!("[node]\nlease = \"1m\"\n{BILLING}"));
    let _holder = site.node("c");
    assert_eq!(served_by(&site, "billing"), "c");
    let _standby = site.node("d");

    a.stop();
    await_leader(&site, "b");
    assert_eq!(served_by(&site, "billing"), "c");
    site.ok(&["node", "drain", "c"]);
    assert_eq!(served_by(&site, "billing"), "d");
}

fn a_schedule_is_remembered_while_its_node_is_away_and_forgotten_once_that_lacks_it(store: Store) {
    let site = site(store, "");
    let leader = site.node("a");
    await_leader(&site, "a");
    site.configure(BEAT);
    let b = site.node("b");
    await_tick_on(&site, "b");
    b.stop();
    site.configure("");
    assert_eq!(site.json(&["schedule", "list"]), Vec::<Value>::new());

    // The leader was up all along, but it lacks the schedule, so these ticks are missed and make one job.
    let (stopped, before) = (Timestamp::now().0 / 1000, ticks(&site).len());
    until("three ticks have been missed", || Timestamp::now().0 / 1000 >= stopped + 3);
    site.configure(BEAT);
    let restarted = Timestamp::now().0 / 1000;
    let b = site.node("b");
    await_tick_on(&site, "b");
    assert_eq!(ticks(&site)[before..].iter().filter(|tick| **tick <= restarted).count(), 1);

    site.configure("");
    b.signal(Signal::HUP);
    until("no node has the schedule", || site.json(&["schedule", "list"]).is_empty());
    // With no node running, the list shows every state that is stored.
    leader.stop();
    b.stop();
    assert_eq!(site.json(&["schedule", "list"]), Vec::<Value>::new());
}

on_every_store!(
    one_node_runs_what_the_leader_lacks_and_another_takes_over_when_it_dies,
    a_holder_finishes_its_jobs_before_a_leader_that_has_the_duty_takes_it,
    a_holder_keeps_its_duty_through_an_election_and_hands_it_on_when_it_drains,
    a_schedule_is_remembered_while_its_node_is_away_and_forgotten_once_that_lacks_it,
);
