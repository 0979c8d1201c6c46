//! Minutes of load on default settings: the rate behind an open transaction, and the size of the tables without one.

use std::time::{Duration, Instant};

use thallo_queue::client::Client;

use crate::Bench;
use crate::harness::{PostgresServer, block_on};
use crate::thallo::addition;

const MINUTES: u64 = 10;
/// A producer sends this many jobs at a time. They are few, so that the queue's own rows change often.
const BATCH: u64 = 100;
const PRODUCERS: u64 = 4;
const STEADY_RATE: u64 = 5000;

const SIZE_MIB: &str = "SELECT sum(pg_total_relation_size(oid))::bigint >> 20 FROM pg_class
    WHERE relnamespace = 'thallo'::regnamespace AND relkind = 'r'";

/// Runs a node for [`MINUTES`], and gives the rate of each minute. Each producer waits for the last job of its batch
/// before it sends the next, and takes at least `period` for each.
fn rates(server: &PostgresServer, period: Duration, holds_transaction: bool) -> Vec<f64> {
    let site = super::site(server, "");
    let _node = site.node("a");
    let snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()";
    let _transaction = holds_transaction.then(|| server.begin(snapshot));
    let produce = async |client: &Client, end: Instant| {
        let (mut jobs, mut pace) = (0, tokio::time::interval(period));
        while Instant::now() < end {
            pace.tick().await;
            let receipts = client.enqueue_all((0..BATCH).map(|n| addition(n, "").build().unwrap())).await.unwrap();
            client.wait(&receipts.last().unwrap().id).await.unwrap();
            jobs += BATCH;
        }
        jobs
    };
    block_on(async {
        let (client, mut rates) = (Client::connect(&*site.url).await.unwrap(), Vec::new());
        for minute in 1..=MINUTES {
            let start = Instant::now();
            let producers = (0..PRODUCERS).map(|_| produce(&client, start + Duration::from_secs(60)));
            let jobs: u64 = futures_util::future::join_all(producers).await.iter().sum();
            let rate = *rates.push_mut(jobs as f64 / start.elapsed().as_secs_f64());
            println!("minute {minute}: {rate:.0} jobs/s, {} MiB of tables", server.query(SIZE_MIB));
        }
        rates
    })
}

pub fn behind_open_transaction(_: &Bench) {
    let rates = rates(&PostgresServer::with(""), Duration::from_nanos(1), true);
    println!("the last minute's share of the first's: {:.2}", rates[rates.len() - 1] / rates[0]);
}

pub fn steady_load(_: &Bench) {
    rates(&PostgresServer::with(""), Duration::from_millis(1000 * BATCH * PRODUCERS / STEADY_RATE), false);
}
