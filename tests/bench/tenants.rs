//! What tenants cost, and how long a small one waits beside a flood.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use thallo_queue::client::Client;
use thallo_queue::job::{JobBuilder, NewJob};

use crate::harness::{PostgresServer, Site, block_on, until};
use crate::measure::quantile;
use crate::thallo::{Setup, addition};
use crate::{Bench, bullmq};

/// Each claim checks and counts both, though they are wide enough not to set the pace.
const LIMITS: &str = "per_tenant = { concurrency = 5, rate = \"1000/s\" }\n";
const SMALL_JOBS: u64 = 20;
const SMALL_JOBS_PAUSE: Duration = Duration::from_millis(10);

pub fn run(bench: &Bench) {
    let jobs = bench.options.jobs;
    shares(bench, "Redis", jobs, |rest| Setup::new(&bench.redis, rest));
    let flood = jobs / 2;
    bench.report([&format!("a small tenant beside {flood} jobs, p50 ms"), "  the longest"], || {
        in_milliseconds(&waits_beside_flood(&Setup::new(&bench.redis, ""), flood))
    });
    if !bench.options.alone {
        bench.report(["the same in BullMQ, p50 ms", "  the longest"], || {
            in_milliseconds(&bullmq::waits_beside_flood(&bench.redis, flood, SMALL_JOBS))
        });
    }
}

pub fn on_other_stores(bench: &Bench) {
    let jobs = bench.options.jobs / 5;
    shares(bench, "the embedded store", jobs, |rest| Setup::embedded(&bench.redis, rest));
    shares(bench, "PostgreSQL", jobs, |rest| {
        Setup::with(&bench.redis, Site::on_postgres(PostgresServer::start()), "[partition.default]\n", rest)
    });
}

/// Prints the rates of drains and enqueues with tenants, as shares of the plain ones in the same run.
fn shares<'a>(bench: &Bench, store: &str, jobs: u64, setup: impl Fn(&str) -> Setup<'a>) {
    let (drain, enqueue) = (format!("plain on {store}, jobs/s"), format!("plain enqueue on {store}, jobs/s"));
    let (limited, single) = ("  10,000 tenants with limits", "  a tenant for each job");
    bench.report([&*drain, limited, single, &*enqueue, limited, single], || {
        let rates = |rest, job: &dyn Fn(u64) -> JobBuilder| {
            let (fill, drain) = setup(rest).additions(jobs, job);
            [drain.rate, fill.rate]
        };
        let plain = rates("", &|n| addition(n, ""));
        let limited = rates(LIMITS, &|n| addition(n, "").tenant(&format!("customer-{}", n % 10_000)));
        let single = rates("", &|n| addition(n, "").tenant(&format!("customer-{n}")));
        let [drains, enqueues] = [0, 1].map(|n| [plain[n], limited[n] / plain[n], single[n] / plain[n]]);
        [drains[0], drains[1], drains[2], enqueues[0], enqueues[1], enqueues[2]]
    });
}

fn in_milliseconds(micros: &[f64]) -> [f64; 2] {
    [0.5, 1.0].map(|share| quantile(micros, share) / 1000.0)
}

/// The microseconds from each enqueue of a small tenant to its handler's start, while a node works through a flood.
fn waits_beside_flood(setup: &Setup<'_>, flood: u64) -> Vec<f64> {
    let site = &setup.site;
    site.plugin("probe", "probe-wasip1");
    setup.fill(flood, |n| addition(n, "").tenant("flood"));
    let node = site.node("a");
    until("the node is at work", || site.count("succeeded") > 0);
    block_on(async {
        let client = Client::connect(&*site.url).await.unwrap();
        for _ in 0..SMALL_JOBS {
            tokio::time::sleep(SMALL_JOBS_PAUSE).await;
            let payload = json!({"steps": 0, "ms": 0, "sent": UNIX_EPOCH.elapsed().unwrap().as_micros() as u64});
            let job = NewJob::builder("probe.pace").payload(&payload).tenant("small");
            client.enqueue(job.build().unwrap()).await.unwrap();
        }
    });
    assert!(site.count("ready") > SMALL_JOBS, "the flood ended too soon: raise --jobs");
    site.await_count("succeeded", flood + SMALL_JOBS);
    node.stop();
    let wait = |job: serde_json::Value| job["result"][0].as_f64().unwrap() - job["payload"]["sent"].as_f64().unwrap();
    site.jobs(&["--tenant", "small"]).into_iter().map(wait).collect()
}
