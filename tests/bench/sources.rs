//! Each source's backlog, run as jobs by a node and read by a bare consumer that only acknowledges.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::Bench;
use crate::harness::{DisqueServer, Feed, Kind, block_on};
use crate::thallo::{Setup, site_on};

pub fn run(bench: &Bench) {
    let (redis, jobs) = (&bench.redis, bench.options.jobs / 10);
    for kind in [Kind::Rabbitmq, Kind::Disque, Kind::List, Kind::Postgres, Kind::Mysql, Kind::Sqlite] {
        if kind == Kind::Disque && !DisqueServer::is_installed() {
            println!("from Disque: not measured, because there is no disque-server on PATH");
            continue;
        }
        let feed = Feed::new(kind);
        let fill = || feed.push((0..jobs).map(|n| json!({"task": "math.add", "payload": {"a": n, "b": 1}})));
        bench.report([&format!("from {kind:?}, jobs/s"), "  a bare consumer", "  share"], || {
            let setup = Setup::with(redis, site_on(redis), &feed.partition(""), "");
            fill();
            let ours = setup.drain(jobs).rate;
            setup.check_sums(jobs);
            fill();
            let bare = block_on(consume(&feed, jobs));
            [ours, bare, ours / bare]
        });
    }
}

/// Receives and acknowledges `count` messages, and returns how many that was a second.
async fn consume(feed: &Feed, count: u64) -> f64 {
    let (start, mut left) = (Instant::now(), count);
    let mut source = feed.take_over().await;
    while left > 0 {
        let messages = source.receive(1000, Duration::from_secs(1)).await.unwrap();
        left -= messages.len() as u64;
        source.acknowledge(&messages.into_iter().map(|message| message.tag).collect::<Vec<_>>()).await.unwrap();
    }
    source.close().await;
    count as f64 / start.elapsed().as_secs_f64()
}
