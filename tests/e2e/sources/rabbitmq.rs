//! RabbitMQ, with `pika` as the outside client.

use std::fs;

use serde_json::json;

use super::{echoed, echoes, paced, site_for, spans};
use crate::harness::{Feed, Kind, Process, RabbitServer, Server, Signal, Site, Store, python, skip, until};

/// Starts a script that has a confirming `channel`, the `queue`'s name, and `send(body, id)`.
fn pika(url: &str, queue: &str, script: &str) -> Process {
    let prelude = "import json, pika, sys, time
url, queue = sys.argv[1:]
def connect():
    global channel
    channel = pika.BlockingConnection(pika.URLParameters(url)).channel()
    channel.confirm_delivery()
def send(body, id=None):
    channel.basic_publish('', queue, body, pika.BasicProperties(delivery_mode=2, message_id=id), mandatory=True)
connect()
";
    Process::start(python().args(["-uc", &format!("{prelude}{script}"), url, queue]))
}

#[track_caller]
fn run_pika(feed: &Feed, script: &str) -> String {
    let ran = pika(&feed.url, &feed.queue, script).finish();
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    ran.stdout
}

/// A feed whose queue somebody else has declared.
fn declared(arguments: &str) -> Feed {
    let feed = Feed::new(Kind::Rabbitmq).unwrap();
    run_pika(&feed, &format!("channel.queue_declare(queue, durable=True, arguments={arguments})"));
    feed
}

#[test]
fn existing_queues_are_used_as_they_are_and_message_ids_deduplicate() {
    for arguments in ["{'x-max-length': 999, 'x-max-priority': 3}", "{'x-queue-type': 'quorum'}"] {
        let feed = declared(arguments);
        let site = site_for(Store::Sqlite, &feed, ", task = 'probe.echo', ack = 'finished', ahead = 4", "");
        run_pika(&feed, "for n in [*range(50), 7, 8]: send(str(n), f'm{n}')");
        site.drain();
        assert_eq!((echoed(&site), feed.left()), ((0..50).collect(), 0));
        assert_eq!(site.job(&format!("{}:m7", feed.queue))["result"], 7);
    }
}

#[test]
fn a_new_queue_is_durable_and_its_messages_persistent() {
    let feed = Feed::new(Kind::Rabbitmq).unwrap();
    let site = Site::new(Store::Sqlite);
    site.ok(&["enqueue", "probe.main", "--id", "j", "--queue", &feed.queue, "--source", &feed.url]);
    let script = "channel.queue_declare(queue, durable=True)
_, properties, body = channel.basic_get(queue)
print(properties.delivery_mode, json.loads(body)['id'])";
    assert_eq!(run_pika(&feed, script), "2 j\n");
    assert!(!site.path("thallo.db").exists());
}

#[test]
fn a_message_that_the_broker_does_not_confirm_is_an_error() {
    let feed = declared("{'x-max-length': 1, 'x-overflow': 'reject-publish'}");
    feed.push(["fits"]);
    let error = crate::harness::block_on(async { feed.open().await.publish(&["more".into()]).await.unwrap_err() });
    assert!(error.to_string().contains("is it full"), "{error}");
}

#[test]
fn amqps_verifies_both_sides() {
    let mut feed = Feed::new(Kind::Rabbitmq).unwrap();
    let Server::Rabbitmq(server) = feed.server else { unreachable!() };
    feed.push(echoes([1]));
    feed.url = server.tls_url();
    let site = site_for(Store::Sqlite, &feed, "", "");
    for name in ["ca.crt", "client.crt", "client.key"] {
        fs::copy(server.dir().join(name), site.path(name)).unwrap();
    }
    site.configure(&feed.partition(", tls = { ca = 'ca.crt', cert = 'client.crt', key = 'client.key' }"));
    let _node = site.node("a");
    site.await_count("succeeded", 1);

    for (settings, cause) in [("", "UnknownIssuer"), (", tls = { ca = 'ca.crt' }", "amqps://")] {
        site.configure(&feed.partition(settings));
        let check = site.run(&["check"]);
        assert!(check.code == Some(1) && check.stdout.contains(cause), "{check:?}");
    }
}

#[test]
fn a_job_that_outlasts_the_consumer_timeout_ends_with_no_loop() {
    let Server::Rabbitmq(server) = Feed::new(Kind::Rabbitmq).unwrap().server else { unreachable!() };
    if !server.has_timeouts_by_queue() {
        return skip("this RabbitMQ has no `consumer_timeout` for a single queue");
    }
    // With an id, the second delivery is known. Without one it is a second job, but there is no third.
    let cases = [("'slow'", ", ack = 'finished'", 1), ("None", ", ack = 'finished'", 2), ("None", "", 1)];
    let running = cases.map(|(id, settings, jobs)| {
        let feed = declared("{'x-consumer-timeout': 3000}");
        let site = site_for(Store::Sqlite, &feed, &format!(", task = 'probe.sleep'{settings}"), "");
        run_pika(&feed, &format!("send('600000', {id})"));
        (site.node("a"), site, feed, !settings.is_empty(), jobs)
    });
    for (mut node, site, feed, holds, jobs) in running {
        if holds {
            node.await_log("`hold` is now");
        }
        until("the message is released", || {
            let shown = feed.shown(&site);
            let deliveries = shown["taken"].as_u64().zip(shown["duplicates"].as_u64()).map(|(new, known)| new + known);
            deliveries > Some(holds.into()) && shown["held"] == 0 && shown["error"].is_null()
        });
        assert_eq!(site.jobs(&[]).len(), jobs);
        site.ok(&["job", "cancel", "--queue", &feed.queue]);
        node.stop();
        assert_eq!(feed.left(), 0);
    }
}

/// The queue drops a message at its second delivery, and takes one back after five seconds.
#[test]
fn a_backlog_behind_a_slow_job_is_not_left_to_time_out() {
    let feed = declared("{'x-queue-type': 'quorum', 'x-delivery-limit': 0, 'x-consumer-timeout': 5000}");
    let site = site_for(Store::Sqlite, &feed, ", ahead = 5", "concurrency = 1");
    feed.push([paced("slow", 7000, json!({}))]);
    feed.push(echoes(0..100));
    assert!(!site.drain().contains("cannot feed"));
    assert_eq!(echoed(&site), (0..100).collect::<Vec<_>>());
}

#[test]
fn no_message_overtakes_those_that_a_frozen_feeder_was_sent() {
    let mut feed = Feed::new(Kind::Rabbitmq).unwrap();
    feed.url += "?heartbeat=2";
    let site = site_for(Store::Redis, &feed, ", ahead = 5", "");
    let a = site.node("a");
    until("it is a consumer", || !feed.shown(&site)["dry_at"].is_null());
    let _b = site.node("b");
    a.signal(Signal::STOP);
    feed.push((0..30).map(|n| paced(&format!("{n:02}"), 1, json!({"group": "g"}))));
    site.await_count("succeeded", 30);
    assert!(spans(&site).into_values().is_sorted());
}

#[test]
fn a_crash_of_the_broker_under_load_loses_no_confirmed_message() {
    let (mut server, site) = (RabbitServer::start(), Site::new(Store::Sqlite));
    site.plugin("probe", "probe-wasip1");
    let source = format!("source = {{ url = {:?}, task = 'probe.echo', ack = 'finished' }}", server.url());
    site.configure(&format!("[partition.default]\nqueues = ['classic', 'quorum']\n{source}"));
    let stop = site.path("stop");
    let producers = [("classic", 0), ("quorum", 1)].map(|(queue, first)| {
        let script = format!(
            "import os
channel.queue_declare(queue, durable=True, arguments={{'x-queue-type': queue}})
n = {first}
while not os.path.exists({stop:?}):
    try:
        channel.is_open or connect()
        send(str(n), str(n))
        print(n)
        n += 2
    except (pika.exceptions.AMQPError, pika.adapters.utils.connection_workflow.AMQPConnectorException):
        time.sleep(0.2)
    time.sleep(0.005)"
        );
        pika(&server.url(), queue, &script)
    });
    let confirmed = || producers.each_ref().map(|producer| producer.stdout().lines().count());
    until("both queues are declared", || confirmed().iter().all(|count| *count > 0));
    let _node = site.node("a");
    until("jobs flow", || site.count("succeeded") > 200);

    server.restart();
    let before = confirmed();
    until("both producers are back", || confirmed().iter().zip(before).all(|(now, before)| *now > before + 50));
    fs::write(stop, "").unwrap();
    let sent = producers.map(|producer| producer.finish().stdout).concat();
    let mut sent: Vec<u64> = sent.lines().map(|line| line.parse().unwrap()).collect();
    sent.sort_unstable();
    site.await_count("succeeded", sent.len() as u64);
    assert_eq!(echoed(&site), sent);
}
