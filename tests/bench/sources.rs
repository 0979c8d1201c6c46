//! Each source's backlog, run as jobs by a node and read by a bare consumer that only acknowledges.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::{Feed, Kind, RedisServer, block_on};
use crate::{median, thallo};

pub const NAME: &str = "sources";

pub fn compare(binary: &Path, redis: &RedisServer, jobs: u64, runs: u8) {
    for kind in [Kind::Rabbitmq, Kind::Disque, Kind::List, Kind::Postgres, Kind::Mysql, Kind::Sqlite] {
        let Some(feed) = Feed::new(kind) else { continue };
        println!("\n{NAME}, {kind:?}: {jobs} jobs");
        let fill = || feed.push((0..jobs).map(|n| json!({"task": "math.add", "payload": {"a": n, "b": 1}})));
        let (mut ours, mut bare) = (Vec::new(), Vec::new());
        for run in 1..=runs {
            let partition = feed.partition("");
            ours.push(thallo::run(binary, redis, &partition, "", jobs, |_| fill()));
            fill();
            bare.push(block_on(consume(&feed, jobs)));
            println!("  run {run}: Thallo {:.0} jobs/s, bare {:.0}", ours[ours.len() - 1], bare[bare.len() - 1]);
        }
        let (ours, bare) = (median(ours), median(bare));
        println!(
            "  median: Thallo {ours:.0} jobs/s, a bare consumer {bare:.0} messages/s\n  ratio: {:.2}",
            ours / bare
        );
    }
}

/// Gives messages a second.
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
