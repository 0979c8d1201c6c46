//! Runs Thallo's side of the benchmark.

use std::time::{Duration, Instant, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use thallo_queue::client::Client;
use thallo_queue::job::{JobBuilder, NewJob};

use crate::harness::{RedisServer, Site, block_on};
use crate::measure::{self, BATCH, Drain, Fill, output};

#[derive(Serialize, Deserialize)]
pub struct Pair<Text> {
    a: u64,
    b: u64,
    #[serde(default, skip_serializing_if = "Option::is_none", skip_deserializing)]
    pad: Option<Text>,
}

#[derive(Deserialize)]
pub struct SucceededJob<Payload, Output> {
    pub payload: Payload,
    pub result: Output,
}

/// Job N of a backlog of additions.
pub fn addition(a: u64, pad: &str) -> JobBuilder {
    NewJob::builder("math.add").payload(&Pair { a, b: 1, pad: (!pad.is_empty()).then_some(pad) })
}

/// An empty store and a node's folder. The node has the default settings, except that it keeps every result.
pub struct Setup<'a> {
    redis: &'a RedisServer,
    pub site: Site,
}

impl<'a> Setup<'a> {
    /// Uses Redis as the store. `rest` is appended to the table `[partition.default]`.
    pub fn new(redis: &'a RedisServer, rest: &str) -> Self {
        Self::with(redis, site_on(redis), "[partition.default]\n", rest)
    }

    pub fn embedded(redis: &'a RedisServer, rest: &str) -> Self {
        let mut site = Site::at("");
        site.url = format!("sqlite:{}", site.path("thallo.db").display());
        Self::with(redis, site, "[partition.default]\n", rest)
    }

    pub fn with(redis: &'a RedisServer, site: Site, partition: &str, rest: &str) -> Self {
        measure::flush_redis(redis);
        site.configure(&format!("{partition}keep_finished = {{ count = 1000000000 }}\n{rest}"));
        site.plugin("math", "math");
        Self { redis, site }
    }

    /// Enqueues `jobs` jobs. The measured time includes building each job.
    pub fn fill(&self, jobs: u64, job: impl Fn(u64) -> JobBuilder) -> Fill {
        measure::fill(self.redis, jobs, || enqueue(&self.site, jobs, job))
    }

    pub fn drain(&self, jobs: u64) -> Drain {
        // This fills the cache of compiled code.
        output(&mut self.site.command(&["check"]));
        measure::drain(self.redis, jobs, &mut self.site.command(&["run", "--until-idle"]))
    }

    pub fn results<Payload: DeserializeOwned, Output: DeserializeOwned>(&self) -> Vec<SucceededJob<Payload, Output>> {
        results(&self.site)
    }

    pub fn check_sums(&self, jobs: u64) {
        check_sums(&self.site, jobs);
    }

    /// Stores additions, runs them, and checks the results.
    pub fn additions(&self, jobs: u64, job: impl Fn(u64) -> JobBuilder) -> (Fill, Drain) {
        let costs = (self.fill(jobs, job), self.drain(jobs));
        self.check_sums(jobs);
        costs
    }
}

/// Enqueues `jobs` jobs, and gives the time that it took to build and store them.
pub fn enqueue(site: &Site, jobs: u64, job: impl Fn(u64) -> JobBuilder) -> Duration {
    block_on(async {
        let (client, start) = (Client::connect(&*site.url).await.unwrap(), Instant::now());
        for first in (0..jobs).step_by(BATCH as usize) {
            client.enqueue_all((first..jobs.min(first + BATCH)).map(|n| job(n).build().unwrap())).await.unwrap();
        }
        start.elapsed()
    })
}

/// The jobs that have succeeded, newest first.
fn results<Payload: DeserializeOwned, Output: DeserializeOwned>(site: &Site) -> Vec<SucceededJob<Payload, Output>> {
    let listed = output(&mut site.command(&["job", "list", "--state", "succeeded", "--all", "--json"]));
    listed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn check_sums(site: &Site, jobs: u64) {
    let results = results::<Pair<()>, u64>(site).into_iter();
    measure::check_sums(results.map(|job| (job.payload.a, job.result)).collect(), jobs);
}

#[derive(Serialize, Deserialize)]
struct TimedPayload {
    steps: u8,
    ms: u8,
    sent: u64,
}

/// The microseconds from each of a client's enqueues to its handler's start, in the order of sending.
pub fn latencies(site: &Site, jobs: u64, pause: Duration) -> Vec<f64> {
    // The producer has one thread, as the peers' do. With a multi-threaded runtime, each request would first have to
    // wake a worker thread, which would add to the latency.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let send = async {
        let client = Client::connect(&*site.url).await.unwrap();
        for _ in 0..jobs {
            tokio::time::sleep(pause).await;
            let stamp = TimedPayload { steps: 0, ms: 0, sent: UNIX_EPOCH.elapsed().unwrap().as_micros() as u64 };
            client.enqueue(NewJob::builder("probe.pace").payload(&stamp).build().unwrap()).await.unwrap();
        }
    };
    latencies_of(site, jobs, || runtime.block_on(send))
}

/// Like [`latencies`], for the jobs of `probe.pace` that `send` enqueues.
pub fn latencies_of(site: &Site, jobs: u64, send: impl FnOnce()) -> Vec<f64> {
    site.plugin("probe", "probe-wasip1");
    let mut node = site.node("a");
    node.await_log("this node leads");
    send();
    site.await_count("succeeded", jobs);
    node.stop();
    let results = results::<TimedPayload, [u64; 2]>(site);
    results.iter().rev().map(|job| (job.result[0] - job.payload.sent) as f64).collect()
}

/// Makes a site with `allow_data_loss`, because the benchmark's Redis may run with `--appendonly no`.
pub fn site_on(redis: &RedisServer) -> Site {
    Site::at(&format!("{}?allow_data_loss=true", redis.url()))
}
