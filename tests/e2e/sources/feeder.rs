//! Who feeds a queue, and when. None of this depends on the kind of source, so a list stands for all.

use serde_json::json;

use super::{echoed, echoes, paced, site_for, spans};
use crate::harness::{Feed, Kind, Process, RedisServer, Signal, Site, Store, eventually, until};

fn list() -> Feed {
    Feed::new(Kind::List)
}

/// The names of the nodes that feed any queue.
fn feeders(site: &Site) -> Vec<String> {
    let status = site.status();
    let feeding = status["nodes"].as_array().unwrap().iter().filter(|node| node["sources"] != json!([]));
    feeding.map(|node| node["name"].as_str().unwrap().into()).collect()
}

#[track_caller]
fn await_feeder(site: &Site, name: &str) {
    until(&format!("{name} alone feeds"), || feeders(site) == [name]);
}

/// Starts `a`, waits until it is the feeder, and then starts `b`.
fn two_nodes(site: &Site) -> [Process; 2] {
    let a = site.node("a");
    await_feeder(site, "a");
    [a, site.node("b")]
}

fn a_crash_between_storing_and_acknowledging_makes_no_second_job(store: Store) {
    let feed = list();
    let site = site_for(store, &feed, "", "keep_finished = { count = 0 }");
    feed.push(echoes(0..10));
    feed.redis().query::<()>(&["ACL", "SETUSER", "default", "-xdel"]);
    let node = site.node("a");
    let finished = || site.status()["nodes"][0]["pools"][0]["finished"].clone();
    until("the jobs have run and are deleted", || finished() == 10 && site.jobs(&[]).is_empty());
    node.kill();

    feed.redis().query::<()>(&["ACL", "SETUSER", "default", "+xdel"]);
    let _node = site.node("a");
    let shown = eventually("the messages came again", || Some(feed.status(&site)).filter(|it| it["duplicates"] == 10));
    assert_eq!((&shown["taken"], finished()), (&json!(0), json!(0)));
}

fn a_waiting_group_holds_up_no_other(store: Store) {
    let feed = list();
    let site = site_for(store, &feed, ", ahead = 5", "");
    feed.push([json!({"task": "absent.task", "group": "g"})]);
    feed.push((0..50).map(|_| json!({"task": "probe.main", "group": "g"})));
    feed.push(echoes([1]));
    site.drain();
    assert_eq!((echoed(&site), site.count("ready")), (vec![1], 50));
}

on_every_store!(a_crash_between_storing_and_acknowledging_makes_no_second_job, a_waiting_group_holds_up_no_other);

#[test]
fn the_seat_passes_on_when_its_holder_is_drained_frozen_or_stopped_and_order_holds() {
    let feed = list();
    let site = site_for(Store::Redis, &feed, ", ahead = 3", "");
    let [a, b] = two_nodes(&site);
    let mut rounds =
        (0..).map(|round| (0..20).map(move |n| paced(&format!("{round}-{n:02}"), 1, json!({"group": "g"}))));
    let mut hand_over = |cause: &mut dyn FnMut(), to| {
        feed.push(rounds.next().unwrap());
        cause();
        await_feeder(&site, to);
        feed.push(rounds.next().unwrap());
    };
    hand_over(&mut || _ = site.ok(&["node", "drain", "a"]), "b");
    site.ok(&["node", "resume", "a"]);
    hand_over(&mut || b.signal(Signal::STOP), "a");
    b.signal(Signal::CONT);
    hand_over(&mut || a.signal(Signal::TERM), "b");
    site.await_count("succeeded", 120);
    assert!(spans(&site).into_values().map(|[began, _]| began).is_sorted());
}

#[test]
fn a_partition_that_runs_on_the_leader_is_fed_by_it_into_its_own_store() {
    let (feed, own) = (list(), RedisServer::start(&[]));
    let site = site_for(Store::Sqlite, &feed, "", &format!("run_on = 'leader'\nstore = {{ url = {:?} }}", own.url()));
    let [a, _b] = two_nodes(&site);
    a.kill();
    feed.push(echoes(0..5));
    site.await_count("succeeded", 5);
    assert_eq!(feeders(&site), ["b"]);
    assert_eq!(own.query::<u64>(&["HLEN", &format!("{{thallo.{}}}:index", feed.queue)]), 5);
}

#[test]
fn a_paused_queue_is_not_fed_and_an_assigned_one_is() {
    let feed = list();
    let site = site_for(Store::Sqlite, &feed, "", "");
    site.drain();
    site.ok(&["queue", "pause", &feed.queue]);
    feed.push(echoes([1]));
    site.drain();
    let _node = site.node("a");
    feed.redis().query::<()>(&["LPUSH", "extra", &echoes([2]).next().unwrap().to_string()]);
    site.ok(&["partition", "assign", &feed.queue, "--add", "extra"]);
    site.await_count("succeeded", 1);
    until("the paused queue's message is counted", || feed.status(&site)["waiting"] == 1);
    assert_eq!((echoed(&site), site.count("ready")), (vec![2], 0));

    site.ok(&["partition", "assign", &feed.queue, "--remove", "extra"]);
    until("it is no longer fed", || site.status()["nodes"][0]["sources"].as_array().unwrap().len() == 1);
    site.ok(&["queue", "resume", &feed.queue]);
    site.await_count("succeeded", 2);
}

#[test]
fn until_idle_waits_for_another_nodes_feeder_and_not_for_a_source_that_is_down() {
    let mut feed = list();
    let site = site_for(Store::Sqlite, &feed, ", ahead = 2", "");
    let a = site.node("a");
    await_feeder(&site, "a");
    a.kill();
    feed.push(echoes(0..100));
    site.drain();
    assert_eq!(site.count("succeeded"), 100);

    let crate::harness::Server::List(redis) = &mut feed.server else { unreachable!() };
    redis.kill();
    assert!(site.drain().contains("cannot feed"));
}

#[test]
fn a_hold_ends_at_its_limit_and_a_trimmed_job_does_not_run_again() {
    let feed = list();
    let site = site_for(Store::Sqlite, &feed, ", ack = 'finished', hold = '3s'", "keep_finished = { count = 0 }");
    let _node = site.node("a");
    let later = |id: &str| json!({"id": id, "task": "probe.main", "delay": "1h", "unique": id});
    feed.push([later("deleted"), later("kept"), later("kept"), json!({"task": "probe.main", "unique": "kept"})]);
    until("the jobs are stored", || feed.status(&site)["duplicates"] == 2);
    site.ok(&["job", "delete", "deleted"]);
    until("no message is left", || {
        feed.redis().query::<u64>(&["XLEN", &format!("{{{}}}:thallo-taken.1", feed.queue)]) == 0
    });
    assert_eq!(site.jobs(&[]).iter().map(|job| &job["id"]).collect::<Vec<_>>(), ["kept"]);
}

#[test]
fn a_mistake_in_the_source_names_its_line_and_no_password() {
    let site = Site::new(Store::Sqlite);
    for (source, cause) in [
        ("'amqp://u:hunter2@h'", "expected a table"),
        ("{ url = 'kafka://u:hunter2@h' }", "expected amqp://"),
        ("{ url = 'postgres://h/db?pasword=hunter2' }", "a parameter that is unknown; did you mean `password`?"),
        ("{ url = 'amqp://u:hunter2@h', ack = 'finishd' }", "did you mean `finished`?"),
    ] {
        site.configure(&format!("[partition.a]\nsource = {source}"));
        let ran = site.run(&["status"]);
        assert_eq!(ran.code, Some(2));
        assert!(
            ran.stderr.contains("thallo.toml:4") && ran.stderr.contains(cause) && !ran.stderr.contains("hunter2"),
            "{ran:?}"
        );
    }
}
