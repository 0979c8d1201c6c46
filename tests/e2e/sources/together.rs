//! One node serves the store itself and several kinds of source, while each server and the node crash in turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use thallo_queue::client::{Client, Publisher};
use thallo_queue::job::NewJob;

use super::echoed;
use crate::harness::{DisqueServer, PostgresServer, RabbitServer, RedisServer, SHORT_LEASE, Site, block_on, until};

const JOBS: u64 = 10_000;
const STEP: u64 = 50;
const PERSISTENT: &[&str] = &["--appendonly", "yes", "--appendfsync", "always"];

/// Sends `JOBS` jobs, numbered from `first`, and retries each step until it is accepted. It pauses whenever it has sent
/// as many as `allowed` says.
async fn produce(publisher: Publisher, queue: &str, first: u64, allowed: &AtomicU64, sent: &AtomicU64) {
    for start in (0..JOBS).step_by(STEP as usize) {
        let job = |n| NewJob::builder("probe.echo").queue(queue).payload(&(first + n)).build().unwrap();
        let jobs: Vec<_> = (start..start + STEP).map(job).collect();
        while allowed.load(Relaxed) <= start || publisher.enqueue_all(jobs.clone()).await.is_err() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        sent.fetch_add(STEP, Relaxed);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[test]
fn no_accepted_job_is_lost() {
    crash_each_in_turn(None);
}

#[test]
#[ignore = "needs a disque-server on PATH"]
fn no_accepted_job_is_lost_with_disque_among_the_sources() {
    crash_each_in_turn(Some(DisqueServer::start()));
}

fn crash_each_in_turn(mut disque: Option<DisqueServer>) {
    let mut rabbitmq = RabbitServer::start();
    let (mut list, mut postgres) = (RedisServer::start(PERSISTENT), PostgresServer::start());
    let mut store = RedisServer::start(PERSISTENT);
    let site = Site::at(&store.url());
    site.plugin("probe", "probe-wasip1");
    postgres.query(&site.ok(&["outbox", "schema", "postgres"]));

    let mut sources = vec![("rabbitmq", rabbitmq.url()), ("list", list.url()), ("outbox", postgres.url())];
    sources.extend(disque.as_ref().map(|disque| ("disque", disque.url())));
    let partition = |(name, url): &(&str, String)| format!("[partition.{name}]\nsource = {{ url = {url:?} }}\n");
    site.configure(&format!("{SHORT_LEASE}[partition.default]\n{}", sources.iter().map(partition).collect::<String>()));
    let mut publishers = vec![("default", block_on(Client::connect(&*site.url)).unwrap().publisher().clone())];
    publishers.extend(sources.iter().map(|(name, url)| (*name, Publisher::new(&**url).unwrap())));
    let (count, mut node) = (publishers.len() as u64, Some(site.node("a")));

    let (allowed, sent) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
    let start = |((queue, publisher), index)| {
        let (allowed, sent) = (allowed.clone(), sent.clone());
        std::thread::spawn(move || block_on(produce(publisher, queue, index * JOBS, &allowed, &sent)))
    };
    let producers: Vec<_> = publishers.into_iter().zip(0..).map(start).collect();
    let mut crashes: Vec<Box<dyn FnOnce() + '_>> = vec![
        Box::new(|| rabbitmq.restart()),
        Box::new(|| list.restart()),
        Box::new(|| postgres.restart()),
        Box::new(|| store.restart()),
        Box::new(|| {
            node.take().unwrap().kill();
            node = Some(site.node("a"));
        }),
    ];
    if let Some(disque) = &mut disque {
        crashes.insert(1, Box::new(|| disque.restart()));
    }
    let rounds = crashes.len() as u64;
    for (crash, round) in crashes.into_iter().zip(1..) {
        // Each crash comes a third of the way into its round, with every producer at work.
        allowed.store(JOBS * round / rounds, Relaxed);
        until("the round is under way", || sent.load(Relaxed) >= count * JOBS * (3 * round - 2) / (3 * rounds));
        crash();
        until("the round's jobs have run", || site.count("succeeded") >= count * (JOBS * round / rounds));
    }
    producers.into_iter().for_each(|producer| producer.join().unwrap());
    node.unwrap().stop();
    site.drain();
    assert!(echoed(&site).into_iter().eq(0..count * JOBS), "a job is lost, or was stored twice");
}
