//! Finished jobs go as `keep_finished` says, and dead ones as `keep_dead` says.

use super::*;

fn the_newest_of_each_queue_are_kept_and_so_are_the_dead(store: Store) {
    let site = site_with_probe(
        store,
        "[partition.default]\nqueues = [\"a\", \"b\"]\nconcurrency = 1\nkeep_finished = { count = 3 }",
    );
    site.enqueue(json!({"id": "dead", "task": "probe.fatal", "payload": "no", "queue": "a"}));
    let job = |queue: &'static str| {
        (1..=9).map(move |n| json!({"id": format!("{queue}{n}"), "task": "probe", "queue": queue}))
    };
    site.enqueue_all(job("a").chain(job("b")));
    let _node = site.node("a");
    site.await_count("ready", 0);
    until("the rest are gone", || site.count("running") == 0 && site.count("succeeded") == 6);
    let mut kept: Vec<_> = site.jobs(&[]).iter().map(|job| job["id"].as_str().unwrap().to_owned()).collect();
    kept.sort();
    assert_eq!(kept, ["a7", "a8", "a9", "b7", "b8", "b9", "dead"]);
}

fn an_idle_node_deletes_jobs_as_they_age(store: Store) {
    let site = site_with_probe(store, "[partition.default]\nkeep_finished = { age = \"1s\" }");
    site.enqueue_all([json!({"task": "probe"}), json!({"task": "probe.fatal", "payload": "no"})]);
    let _node = site.node("a");
    until("only the dead job is left", || site.jobs(&[]).iter().map(|job| &job["state"]).eq(["dead"].iter()));
}

fn a_wait_gets_its_result_though_nothing_is_kept(store: Store) {
    let site = site_with_probe(store, "[partition.default]\nkeep_finished = { count = 0 }");
    let waiter = site.start(&["enqueue", "probe", "--wait"]);
    until("it has stored its job", || waiter.log().contains("no live node"));
    site.freeze(&waiter);
    site.enqueue(json!({"task": "probe"}));
    site.drain();
    waiter.signal(Signal::CONT);
    assert_eq!(waiter.finish().stdout, "\"main\"\n");
}

fn keep_dead_deletes_the_oldest_dead_jobs_but_none_that_halts_a_group(store: Store) {
    let site =
        site_with_probe(store, "[partition.default]\nconcurrency = 1\non_dead = 'halt'\nkeep_dead = { count = 2 }");
    let fatal = |id| json!({"id": id, "task": "probe.fatal", "payload": "no", "group": (id == 0).then_some("g")});
    site.enqueue_all((0..6).map(fatal));
    let _node = site.node("a");
    site.await_state("5", "dead");
    until("the rest are gone", || site.jobs(&[]).len() == 3);
    assert_eq!(site.jobs(&[]).iter().map(|job| &job["id"]).collect::<Vec<_>>(), ["5", "4", "0"]);
}

on_every_store!(
    keep_dead_deletes_the_oldest_dead_jobs_but_none_that_halts_a_group,
    the_newest_of_each_queue_are_kept_and_so_are_the_dead,
    an_idle_node_deletes_jobs_as_they_age,
    a_wait_gets_its_result_though_nothing_is_kept,
);
