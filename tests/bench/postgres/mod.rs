//! The PostgreSQL store beside graphile-worker and pg-boss, on one server with its default settings.

mod endurance;
mod latency;
mod peers;

use std::process::Command;
use std::time::Instant;

use thallo_queue::job::JobBuilder;

pub use self::endurance::{behind_open_transaction, steady_load};
pub use self::latency::run as latency;
use self::peers::Peer;
use crate::Bench;
use crate::harness::{PostgresServer, Site};
use crate::measure::output;
use crate::thallo::{self, addition};

const KEEP_ALL: &str = "keep_finished = { count = 1000000000 }";
const GROUPS: u64 = 1000;

/// Leaves the server with nothing of an earlier run.
fn empty(server: &PostgresServer) {
    server.query("DROP SCHEMA IF EXISTS thallo, graphile_worker, pgboss CASCADE; CHECKPOINT");
}

/// A node's folder for an empty store. `partition` has keys for the table `[partition.default]`.
fn site(server: &PostgresServer, partition: &str) -> Site {
    empty(server);
    let site = Site::at(&server.url());
    site.configure(&format!("[partition.default]\n{partition}"));
    site.plugin("math", "math");
    site.plugin("probe", "probe-wasip1");
    site.ok(&["store", "migrate"]);
    // This fills the cache of compiled code.
    site.ok(&["check"]);
    site
}

/// The rate of a worker, from the start of its process to its exit.
fn drain_rate(server: &PostgresServer, jobs: u64, worker: &mut Command) -> f64 {
    server.query("ANALYZE; CHECKPOINT");
    let start = Instant::now();
    output(worker);
    jobs as f64 / start.elapsed().as_secs_f64()
}

/// Gives the rates of storing and of running the jobs, and the site.
fn thallo_rates(
    server: &PostgresServer,
    partition: &str,
    jobs: u64,
    job: impl Fn(u64) -> JobBuilder,
) -> ([f64; 2], Site) {
    let site = site(server, partition);
    let stored = jobs as f64 / thallo::enqueue(&site, jobs, job).as_secs_f64();
    ([stored, drain_rate(server, jobs, &mut site.command(&["run", "--until-idle"]))], site)
}

fn rates_with_results(server: &PostgresServer, jobs: u64, job: impl Fn(u64) -> JobBuilder) -> [f64; 2] {
    let (rates, site) = thallo_rates(server, KEEP_ALL, jobs, job);
    thallo::check_sums(&site, jobs);
    rates
}

fn rate_without_results(server: &PostgresServer, jobs: u64) -> f64 {
    let ([_, rate], site) = thallo_rates(server, "keep_finished = { count = 0 }", jobs, |n| addition(n, ""));
    assert_eq!(
        site.status()["queues"][0]["succeeded"].as_u64().unwrap_or(0),
        0,
        "deleting the jobs is part of the time"
    );
    rate
}

pub fn drain(bench: &Bench) {
    let (server, jobs) = (PostgresServer::with(""), bench.options.jobs);
    println!("PostgreSQL {}", server.query("SHOW server_version"));
    let peer = |name, step, queues, settings| Peer::at_its_best(bench, &server, (name, step), queues, settings);
    let graphile = peer("graphile-worker", "drain", 0, &[500, 2000, 10_000, 25_000]);
    let named_queues = peer("graphile-worker", "drain", GROUPS, &[100, 250, 500]);
    let boss = peer("pg-boss", "drain", 0, &[1000, 5000, 10_000]);
    let boss_with_results = peer("pg-boss", "drain-with-results", 0, &[1000]);
    let names = [
        "drain, Thallo, results kept",
        "drain, Thallo, jobs deleted",
        "drain, graphile-worker",
        "drain, pg-boss",
        "drain, pg-boss, results kept",
        "1,000 groups, Thallo",
        "1,000 named queues, graphile-worker",
        "bulk enqueue, Thallo",
        "bulk enqueue, graphile-worker",
        "bulk enqueue, pg-boss",
    ];
    let [kept, deleted, graphile, boss, _, groups, named_queues, ..] = bench.report(names, || {
        let [stored, kept] = rates_with_results(&server, jobs, |n| addition(n, ""));
        let ([graphile_stored, graphile], [boss_stored, boss]) = (graphile.rates(jobs), boss.rates(jobs));
        let (deleted, [_, boss_kept]) = (rate_without_results(&server, jobs), boss_with_results.rates(jobs));
        let [_, groups] = rates_with_results(&server, jobs / 2, |n| addition(n, "").group(&(n % GROUPS).to_string()));
        let [_, named_queues] = named_queues.rates(jobs / 2);
        [kept, deleted, graphile, boss, boss_kept, groups, named_queues, stored, graphile_stored, boss_stored]
    });
    let faster = graphile.max(boss);
    println!("against the faster peer: {:.1} with results kept, {:.1} without", kept / faster, deleted / faster);
    println!("groups, against named queues: {:.1}", groups / named_queues);
}
