//! RabbitMQ, with `pika` as the outside client.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::{echoed, echoes, paced, site_for, spans};
use crate::harness::{Feed, Kind, Process, RabbitServer, Server, Signal, Site, Store, python, until};

/// Starts a script that has a confirming `channel`, the `queue`'s name, and `send(body, id)`.
pub fn pika(url: &str, queue: &str, script: &str) -> Process {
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
pub fn run_pika(feed: &Feed, script: &str) -> String {
    let ran = pika(&feed.url, &feed.queue, script).finish();
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    ran.stdout
}

/// A feed whose queue somebody else has declared.
pub fn declared(arguments: &str) -> Feed {
    let feed = Feed::new(Kind::Rabbitmq);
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
        assert_eq!((echoed(&site), feed.remaining()), ((0..50).collect(), 0));
        assert_eq!(site.job(&format!("{}:m7", feed.queue))["result"], 7);
    }
}

#[test]
fn different_messages_with_one_message_id_are_different_jobs_in_their_order() {
    for settings in ["", ", ahead = 1", ", ack = 'finished'"] {
        let feed = declared("{}");
        let site = site_for(Store::Sqlite, &feed, &format!(", task = 'probe.echo'{settings}"), "concurrency = 1");
        run_pika(&feed, "for n in [1, 2, 3, 2, 1]: send(str(n), 'same')");
        site.drain();
        run_pika(&feed, "for n in [3, 4]: send(str(n), 'same')");
        site.drain();
        let results: Vec<_> = site.jobs(&[]).into_iter().rev().map(|job| job["result"].clone()).collect();
        assert_eq!((json!(results), feed.remaining()), (json!([1, 2, 3, 4]), 0), "{settings}");
    }
}

#[test]
fn messages_with_one_message_id_that_differ_only_in_their_delay_are_different_jobs() {
    let feed = declared("{}");
    let site = site_for(Store::Sqlite, &feed, "", "");
    for delay in ["1h", "2h", "1h"] {
        run_pika(&feed, &format!("send(json.dumps({{'task': 'probe', 'delay': '{delay}'}}), 'same')"));
        site.drain();
    }
    assert_eq!((site.count("scheduled"), feed.remaining()), (2, 0));
}

#[test]
fn no_property_or_header_stops_the_feeder() {
    let script = r"
import datetime, decimal
noise = bytes(range(240, 256))
nested = {}
for _ in range(15): nested = {'in': [nested]}
texts = 'correlation_id reply_to type app_id cluster_id content_type content_encoding message_id'.split()
odd = [{name: noise} for name in texts] + [
    {'message_id': noise[::-1], 'correlation_id': noise, 'priority': 255, 'timestamp': 2**64 - 1, 'expiration': '999999'},
    {'message_id': 'a\0b'},
    {'headers': {noise: noise, 'decimal': decimal.Decimal('1.5'), 'time': datetime.datetime.now(), 'none': None}},
    {'headers': nested},
    {'message_id': 'last', 'headers': {'longer than a frame': 'x' * 100_000}},
]
for n in range(100): send(str(n))
for n, properties in enumerate(odd, 100):
    channel.basic_publish('', queue, str(n), pika.BasicProperties(**properties))
channel.exchange_declare(queue, 'fanout')
channel.queue_bind(queue, queue)
channel.basic_publish(queue, noise, str(100 + len(odd)))
for n in range(101 + len(odd), 201): send(str(n))";
    for arguments in ["{}", "{'x-queue-type': 'quorum', 'x-delivery-limit': 0}"] {
        let mut feed = declared(arguments);
        run_pika(&feed, script);
        feed.url += "?frame_max=8192";
        let site = site_for(Store::Sqlite, &feed, ", task = 'probe.echo'", "");
        assert!(!site.drain().contains("cannot feed"));
        assert_eq!((echoed(&site), feed.remaining()), ((0..201).collect(), 0));
        assert_eq!(site.job(&format!("{}:last", feed.queue))["result"], 112);
    }
}

#[test]
fn a_refused_login_names_its_cause_and_no_password() {
    let mut feed = Feed::new(Kind::Rabbitmq);
    let (site, url) = (Site::new(Store::Sqlite), feed.url.clone());
    let Server::Rabbitmq(server) = feed.server else { unreachable!() };
    for (url, code, said) in [
        (url.replace("hunter2", "hunter22"), 1, "ACCESS_REFUSED"),
        (format!("{url}elsewhere"), 1, "vhost elsewhere not found"),
        (server.tls_url().replace("amqps:", "amqp:"), 1, "whether it needs amqps://"),
        (format!("{url}%2f?auth_mechanism=amqplain"), 0, "answers"),
    ] {
        feed.url = url;
        site.configure(&feed.partition(""));
        let check = site.run(&["check"]);
        assert!(check.code == Some(code) && check.stdout.contains(said), "{check:?}");
        assert!(!check.stdout.contains("hunter2"), "{check:?}");
    }
}

#[test]
fn the_feeder_goes_on_after_its_queue_is_deleted_and_made_again() {
    let feed = declared("{'x-queue-type': 'quorum'}");
    let site = site_for(Store::Sqlite, &feed, ", task = 'probe.echo', ack = 'finished'", "");
    let mut node = site.node("a");
    run_pika(&feed, "send('1')");
    site.await_count("succeeded", 1);
    run_pika(&feed, "channel.queue_delete(queue)");
    node.await_log("its owner has a minute");
    run_pika(
        &feed,
        "channel.queue_declare(queue, durable=True, arguments={'x-queue-type': 'quorum', 'x-max-length': 9})",
    );
    node.await_log("feeds again");
    run_pika(&feed, "send('2')");
    site.await_count("succeeded", 2);
    assert!(!node.stop().stderr.contains("held too long"));
}

/// A proxy that makes the broker pass for 4.3, which no package has. Gives its port, and a function that
/// cancels the latest connection's consumer, as that version does on a timeout.
fn as_version_4_3(broker: u16) -> (u16, impl Fn()) {
    const CANCEL: &[u8] = b"\x01\0\x01\0\0\0\x07\0\x3c\0\x1e\x011\x01\xce";
    const VERSION: &[u8] = b"\x07versionS";
    let relay_frames = |mut from: TcpStream, to: &Mutex<TcpStream>| -> std::io::Result<()> {
        loop {
            let mut frame = vec![0; 7];
            from.read_exact(&mut frame)?;
            frame.resize(8 + u32::from_be_bytes(frame[3..].try_into().unwrap()) as usize, 0);
            from.read_exact(&mut frame[7..])?;
            if let Some(at) = frame.windows(VERSION.len()).position(|bytes| bytes == VERSION) {
                frame[at + VERSION.len() + 4..][..3].copy_from_slice(b"4.3");
            }
            to.lock().unwrap().write_all(&frame)?;
        }
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, (connected, clients)) = (listener.local_addr().unwrap().port(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = TcpStream::connect(("127.0.0.1", broker)).unwrap();
            let (replies, to_client) = (server.try_clone().unwrap(), Arc::new(Mutex::new(client.try_clone().unwrap())));
            connected.send(to_client.clone()).unwrap();
            std::thread::spawn(move || relay_frames(replies, &to_client));
            std::thread::spawn(move || (std::io::copy(&mut client, &mut server), server.shutdown(Shutdown::Both)));
        }
    });
    (port, move || clients.try_iter().last().unwrap().lock().unwrap().write_all(CANCEL).unwrap())
}

#[test]
fn the_feeder_goes_on_with_a_shorter_hold_after_a_timeout_cancels_its_consumer() {
    let mut feed = declared("{'x-queue-type': 'quorum'}");
    let (direct, broker) = (feed.url.clone(), feed.port().unwrap());
    let (proxy, cancel) = as_version_4_3(broker);
    feed.url = direct.replace(&format!(":{broker}"), &format!(":{proxy}"));
    let site = site_for(Store::Sqlite, &feed, ", ack = 'finished'", "");
    feed.url = direct;
    feed.push([paced("slow", 600_000, json!({}))]);
    let mut node = site.node("a");
    until("the message is held", || feed.status(&site)["held"] == 1);

    cancel();
    node.await_log("`hold` is now");
    feed.push(echoes(0..50));
    site.await_count("succeeded", 50);
    until("the message has come again, and is released", || {
        let shown = feed.status(&site);
        shown["duplicates"] == 1 && shown["held"] == 0 && shown["error"].is_null()
    });
    assert_eq!(site.jobs(&[]).len(), 51);
}

#[test]
fn a_new_queue_is_durable_and_its_messages_persistent() {
    let feed = Feed::new(Kind::Rabbitmq);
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
    let mut feed = Feed::new(Kind::Rabbitmq);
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

/// Older brokers have no `x-consumer-timeout` for one queue.
mod needs_rabbitmq_4 {
    use super::*;

    #[test]
    #[ignore = "needs RabbitMQ 4"]
    fn a_job_that_outlasts_the_consumer_timeout_ends_with_no_loop() {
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
                let shown = feed.status(&site);
                let deliveries =
                    shown["taken"].as_u64().zip(shown["duplicates"].as_u64()).map(|(new, known)| new + known);
                deliveries > Some(holds.into()) && shown["held"] == 0 && shown["error"].is_null()
            });
            assert_eq!(site.jobs(&[]).len(), jobs);
            site.ok(&["job", "cancel", "--queue", &feed.queue]);
            node.stop();
            assert_eq!(feed.remaining(), 0);
        }
    }

    /// The queue drops a message at its second delivery, and takes one back after five seconds.
    #[test]
    #[ignore = "needs RabbitMQ 4"]
    fn a_backlog_behind_a_slow_job_is_not_left_to_time_out() {
        let feed = declared("{'x-queue-type': 'quorum', 'x-delivery-limit': 0, 'x-consumer-timeout': 5000}");
        let site = site_for(Store::Sqlite, &feed, ", ahead = 5", "concurrency = 1");
        feed.push([paced("slow", 7000, json!({}))]);
        feed.push(echoes(0..100));
        assert!(!site.drain().contains("cannot feed"));
        assert_eq!(echoed(&site), (0..100).collect::<Vec<_>>());
    }
}

#[test]
fn no_message_overtakes_those_that_a_frozen_feeder_was_sent() {
    let mut feed = Feed::new(Kind::Rabbitmq);
    feed.url += "?heartbeat=2";
    let site = site_for(Store::Redis, &feed, ", ahead = 5", "");
    let a = site.node("a");
    until("it is a consumer", || !feed.status(&site)["dry_at"].is_null());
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
    until("the broker has saved its queue", || server.has_saved_quorum_queue("quorum"));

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
