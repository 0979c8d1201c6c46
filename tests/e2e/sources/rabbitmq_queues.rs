//! Each kind of RabbitMQ queue that users declare. One node feeds all kinds at once, each in a partition of its own.

use serde_json::json;

use super::rabbitmq::{pika, run_pika};
use super::{echoed, echoes, paced, site_for};
use crate::harness::{Feed, Kind, Process, Site, Store, until};

/// The arguments of `queue_declare`. A quorum queue with this limit drops a message that it has to deliver twice.
const KINDS: [&str; 8] = [
    "",
    "auto_delete=True",
    "arguments={'x-expires': 3000}",
    "arguments={'x-max-priority': 5}",
    "arguments={'x-single-active-consumer': True}",
    "arguments={'x-queue-type': 'quorum', 'x-delivery-limit': 0}",
    "arguments={'x-queue-type': 'quorum', 'x-delivery-limit': 0, 'x-expires': 3000}",
    "arguments={'x-queue-type': 'quorum', 'x-delivery-limit': 0, 'x-single-active-consumer': True}",
];

/// Declares the queues, and starts a node that consumes from each. `settings` go in each `source`.
fn feed_from(kinds: &[&str], settings: &str) -> (Vec<Feed>, Site, Process) {
    let feeds: Vec<_> = kinds.iter().map(|_| Feed::new(Kind::Rabbitmq)).collect();
    let site = Site::new(Store::Sqlite);
    site.plugin("probe", "probe-wasip1");
    site.configure(&feeds.iter().map(|feed| feed.partition(settings) + "concurrency = 1\n").collect::<String>());
    let declare = |(feed, kind): (&Feed, &&str)| {
        let keep = if kind.contains("x-expires") { "channel.basic_consume(queue, print)" } else { "" };
        format!("queue = {:?}\nchannel.queue_declare(queue, durable=True, {kind})\n{keep}\n", feed.queue)
    };
    // The script's consumers keep the queues from expiring until the node is there.
    let script =
        feeds.iter().zip(kinds).map(declare).collect::<String>() + "print('declared')\nchannel.start_consuming()";
    let keeper = pika(&feeds[0].url, "", &script);
    until("the queues are declared", || keeper.stdout().contains("declared"));
    let node = site.node("a");
    until("the node has each queue", || sources(&site).len() == feeds.len());
    keeper.kill();
    until("it consumes from each", || sources(&site).iter().all(|source| !source["dry_at"].is_null()));
    (feeds, site, node)
}

/// Another program's consumer, which prints each message that it gets and acknowledges none.
fn other_consumer(feed: &Feed) -> Process {
    let script = "channel.basic_qos(prefetch_count=1)
channel.basic_consume(queue, lambda *delivery: print('got', delivery[3]))
print('consuming')
channel.start_consuming()";
    let consumer = pika(&feed.url, &feed.queue, script);
    until("it consumes", || consumer.stdout().contains("consuming"));
    consumer
}

fn sources(site: &Site) -> Vec<serde_json::Value> {
    site.status()["nodes"][0]["sources"].as_array().unwrap().clone()
}

#[test]
fn a_backlog_waits_in_each_kind_of_queue_with_no_side_effect() {
    assert_backlog_waits(&KINDS, KINDS[4]);
}

/// In older brokers, a quorum queue ignores the priorities of its consumers.
mod needs_rabbitmq_4 {
    use super::*;

    #[test]
    #[ignore = "needs RabbitMQ 4"]
    fn a_backlog_waits_in_a_quorum_queue_whose_other_consumer_stands_by() {
        assert_backlog_waits(&[], KINDS[7]);
    }
}

/// Keeps a backlog waiting in a queue of each of `kinds`, and in one of `single_active_kind`. On that last queue
/// another consumer stands by, and the feeder must remain the active one.
fn assert_backlog_waits(kinds: &[&str], single_active_kind: &str) {
    const BACKLOG: u64 = 150;
    let (feeds, site, node) = feed_from(&[kinds, &[single_active_kind]].concat(), ", ahead = 3");
    let standing_by = other_consumer(&feeds[kinds.len()]);
    for (feed, index) in feeds.iter().zip(0..) {
        feed.push([paced(&feed.queue, 600_000, json!({}))]);
        feed.push(echoes(index * BACKLOG..(index + 1) * BACKLOG));
    }
    site.await_count("running", feeds.len() as u64);

    // Wait until a queue with a longer `x-expires` and no consumer has expired. By then the others would have too.
    let witness = Feed::new(Kind::Rabbitmq);
    let script = "channel.queue_declare(queue, durable=True, arguments={'x-expires': 6000})
try:
    while True:
        # The broker nacks a message that arrives just as the queue expires.
        try: send('')
        except pika.exceptions.NackError: pass
        channel.connection.sleep(0.1)
except pika.exceptions.UnroutableError: pass";
    run_pika(&witness, script);
    let waiting: Vec<_> = sources(&site).iter().map(|source| source["waiting"].as_u64().unwrap()).collect();
    assert!(waiting.len() == feeds.len() && waiting.iter().all(|count| *count > BACKLOG / 2), "{waiting:?}");

    site.ok(&["job", "cancel", "--task", "probe.pace"]);
    let all = feeds.len() as u64 * BACKLOG;
    site.await_count("succeeded", all);
    assert!(echoed(&site).into_iter().eq(0..all));
    assert!(!standing_by.stdout().contains("got"));
    assert!(!node.stop().stderr.contains("cannot feed"));
}

#[test]
fn many_windows_of_messages_are_held_in_each_kind_of_queue_and_beside_another_consumer() {
    let (feeds, site, _node) =
        feed_from(&[&KINDS[..], &[KINDS[0], KINDS[5]]].concat(), ", ack = 'finished', ahead = 4");
    let _others: Vec<_> = feeds[KINDS.len()..].iter().map(other_consumer).collect();
    // These jobs are parked until their plugin is there. Each of the other consumers takes one message.
    for (index, feed) in feeds.iter().enumerate() {
        feed.push(vec![json!({"task": "late.main"}); 30 + usize::from(index >= KINDS.len())]);
    }
    until("all are held", || sources(&site).iter().all(|source| source["held"] == 30));
    site.plugin("late", "probe-wasip1");
    until("none is held", || sources(&site).iter().all(|source| source["held"] == 0 && source["waiting"] == 0));
    assert_eq!(site.count("succeeded"), 30 * feeds.len() as u64);
}

#[test]
fn a_feeder_that_stops_under_load_has_no_message_delivered_twice() {
    let feed = Feed::new(Kind::Rabbitmq);
    run_pika(&feed, &format!("channel.queue_declare(queue, durable=True, {})", KINDS[5]));
    let site = site_for(Store::Sqlite, &feed, ", ahead = 20", "");
    feed.push(echoes(0..3000));
    for _ in 0..3 {
        let (node, before) = (site.node("a"), site.count("succeeded"));
        until("jobs flow", || site.count("succeeded") > before.min(2999));
        node.stop();
    }
    site.drain();
    assert!(echoed(&site).into_iter().eq(0..3000));
}

#[test]
fn a_stream_and_another_connections_exclusive_queue_are_refused() {
    let kinds = [
        ("durable=True, arguments={'x-queue-type': 'stream'}", "is a stream"),
        ("exclusive=True", "cannot obtain exclusive access"),
    ];
    for (kind, refusal) in kinds {
        let feed = Feed::new(Kind::Rabbitmq);
        let script = format!("channel.queue_declare(queue, {kind})\nprint('declared')\nchannel.connection.sleep(600)");
        let owner = pika(&feed.url, &feed.queue, &script);
        until("it is declared", || owner.stdout().contains("declared"));
        let site = site_for(Store::Sqlite, &feed, "", "");
        let check = site.run(&["check"]);
        assert!(check.code == Some(1) && check.stdout.contains(refusal), "{check:?}");
        assert!(site.drain().contains(refusal));
    }
}

#[test]
fn check_leaves_an_auto_delete_queue_as_it_is() {
    let feed = Feed::new(Kind::Rabbitmq);
    run_pika(&feed, "channel.queue_declare(queue, durable=True, auto_delete=True)\nsend('kept')");
    let site = site_for(Store::Sqlite, &feed, "", "");
    for _ in 0..2 {
        assert!(site.ok(&["check"]).contains("has 1 messages"));
    }
}
