//! A Redis list.

use std::time::Duration;

use thallo_core::store::IfMissing;
use thallo_queue::job::State;

use super::{echoed, echoes, site_for};
use crate::harness::{Feed, Flow, Kind, Proxy, RedisServer, Site, Store, block_on, root, until};

#[test]
fn bytes_that_are_not_text_are_kept_in_a_dead_job() {
    let feed = Feed::new(Kind::List);
    let site = site_for(Store::Sqlite, &feed, "", "");
    redis::cmd("LPUSH").arg(&feed.queue).arg(b"\xff\0").exec(&mut feed.redis().connection()).unwrap();
    site.drain();
    let dead = site.jobs(&["--state", "dead"]).remove(0);
    assert_eq!(dead["payload_base64"], "/wA=");
    assert!(dead["error"].as_str().unwrap().contains("utf-8"), "{dead}");
}

#[test]
fn every_byte_of_an_oversized_message_is_kept_in_dead_jobs() {
    let feed = Feed::new(Kind::List);
    let site = site_for(Store::Sqlite, &feed, "", "");
    let message = "0123456789".repeat(7 << 20);
    feed.push([&message]);
    feed.push(echoes([1]));
    site.drain();
    assert_eq!((echoed(&site), site.count("dead"), feed.remaining()), (vec![1], 2, 0));

    let parts = block_on(async {
        let config = format!("sqlite:{}", site.path("thallo.db").display()).as_str().into();
        let (store, queue) =
            (thallo_core::store::Store::open(&config, IfMissing::Fail).await.unwrap(), feed.queue.parse().unwrap());
        let (mut ids, mut parts) = (store.list(&queue, State::Dead, None).await.unwrap().ids, Vec::new());
        ids.sort();
        for id in ids {
            parts.push(store.load(&queue, &[id]).await.unwrap().remove(0).unwrap().job.spec.payload.clone());
        }
        parts
    });
    assert!(parts.concat() == message.as_bytes());
}

#[test]
fn what_a_late_feeder_takes_still_reaches_the_new_one_in_order() {
    let feed = Feed::new(Kind::List);
    feed.push(["a", "b", "c"]);
    block_on(async {
        let (mut late, mut new) = (feed.take_over().await, feed.take_over().await);
        let first = new.receive(1, Duration::ZERO).await.unwrap();
        let stolen = late.receive(2, Duration::ZERO).await.unwrap();
        new.acknowledge(&[first[0].tag.clone()]).await.unwrap();
        late.acknowledge(&[stolen[0].tag.clone()]).await.unwrap();
        let rest = new.receive(10, Duration::ZERO).await.unwrap();
        assert_eq!(rest.iter().map(|message| &message.body).collect::<Vec<_>>(), ["b", "c"]);
    });
}

#[test]
fn a_full_redis_is_drained() {
    let feed = Feed::new(Kind::List);
    let site = site_for(Store::Sqlite, &feed, "", "");
    feed.push(echoes(0..100));
    feed.redis().query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(!site.drain().contains("cannot feed"));
    assert_eq!(echoed(&site).len(), 100);
}

#[test]
fn a_redis_that_would_lose_messages_is_sent_none_and_is_still_drained() {
    for (setting, value) in [("maxmemory-policy", "allkeys-lru"), ("appendonly", "no")] {
        let feed = Feed::new(Kind::List);
        let site = site_for(Store::Sqlite, &feed, "", "");
        feed.push(echoes([1]));
        feed.redis().query::<()>(&["CONFIG", "SET", setting, value]);
        let (enqueue, cause) = (["enqueue", "probe.echo", "2", "--source", &feed.queue], format!("{setting} {value}"));
        for ran in [site.run(&["check"]), site.run(&enqueue)] {
            let said = format!("{}{}", ran.stdout, ran.stderr);
            assert!(ran.code == Some(1) && said.contains(&cause) && said.contains("allow_data_loss"), "{ran:?}");
        }
        assert!(site.drain().contains(&cause));

        site.configure(&feed.partition(", allow_data_loss = true"));
        site.ok(&["check"]);
        site.ok(&enqueue);
        let url = format!("{}?allow_data_loss=true", feed.url);
        site.ok(&["enqueue", "probe.echo", "3", "--queue", &feed.queue, "--source", &url]);
        assert!(!site.drain().contains(&cause));
        assert_eq!(echoed(&site), [1, 2, 3]);
    }
}

#[test]
fn a_message_is_accepted_or_taken_only_once_a_replica_has_it() {
    let feed = Feed::new(Kind::List);
    feed.redis().query::<()>(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"]);
    let proxy = Proxy::to(feed.redis().port());
    let replica = RedisServer::start(&["--replicaof", "127.0.0.1", &proxy.port().to_string()]);
    until("the replica is online", || feed.redis().query::<String>(&["INFO", "replication"]).contains("state=online"));
    until("it confirms a message", || block_on(async { feed.open().await.publish(&["kept".into()]).await.is_ok() }));
    assert_eq!(replica.query::<String>(&["LINDEX", &feed.queue, "0"]), "kept");

    proxy.set(Flow::Blackholed);
    let error = block_on(async { feed.open().await.publish(&["unconfirmed".into()]).await.unwrap_err() });
    assert!(error.to_string().contains("too few replicas"), "{error}");

    // Neither the feeder that takes it nor the next one, which finds it taken, may go on before the replica knows.
    for _ in 0..2 {
        let error = block_on(async { feed.open().await.receive(10, Duration::ZERO).await.err().unwrap() });
        assert!(error.to_string().contains("too few replicas"), "{error}");
    }
    let mut alone = feed.config();
    alone.min_replicas = Some(0);
    let job = thallo_queue::job::NewJob::builder("a.b").queue(&feed.queue).build().unwrap();
    block_on(async { thallo_queue::client::Publisher::new(alone).unwrap().enqueue(job).await.unwrap() });
}

#[test]
fn the_manuals_user_can_publish_and_feed() {
    let (redis, site) = (RedisServer::start(&[]), Site::new(Store::Sqlite));
    let manual = std::fs::read_to_string(root().join("docs/reference/sources.md")).unwrap();
    let rule = manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    redis.query::<()>(&rule.split(' ').collect::<Vec<_>>());
    site.configure(&format!("[partition.mail]\nsource.url = 'redis://feeder:PASSWORD@127.0.0.1:{}'", redis.port()));
    site.plugin("probe", "probe-unknown");
    site.ok(&["enqueue", "probe", "--source", "mail"]);
    site.drain();
    assert_eq!((site.count("succeeded"), redis.query::<Vec<redis::Value>>(&["ACL", "LOG"])), (1, Vec::new()));
}
