//! A Redis list.

use std::time::Duration;

use super::{echoed, echoes, site_for};
use crate::harness::{Feed, Kind, Store, block_on};

#[test]
fn bytes_that_are_not_text_are_kept_in_a_dead_job() {
    let feed = Feed::new(Kind::List).unwrap();
    let site = site_for(Store::Sqlite, &feed, "", "");
    redis::cmd("LPUSH").arg(&feed.queue).arg(b"\xff\0").exec(&mut feed.redis().connection()).unwrap();
    site.drain();
    let dead = site.jobs(&["--state", "dead"]).remove(0);
    assert_eq!(dead["payload_base64"], "/wA=");
    assert!(dead["error"].as_str().unwrap().contains("utf-8"), "{dead}");
}

#[test]
fn what_a_late_feeder_takes_still_reaches_the_new_one_in_order() {
    let feed = Feed::new(Kind::List).unwrap();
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
    let feed = Feed::new(Kind::List).unwrap();
    let site = site_for(Store::Sqlite, &feed, "", "");
    feed.push(echoes(0..100));
    feed.redis().query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    site.drain();
    assert_eq!(echoed(&site).len(), 100);
}
