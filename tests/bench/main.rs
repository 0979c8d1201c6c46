//! `make bench`: Thallo and BullMQ take turns at each workload, on one Redis. docs/performance.md has the method.

mod bullmq;
#[path = "../e2e/harness/mod.rs"]
mod harness;
mod sources;
mod thallo;
mod workload;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use clap::{Parser, builder::PossibleValuesParser};

use self::harness::RedisServer;
use self::workload::{WORKLOADS, Workload};

/// Measures Thallo beside BullMQ.
#[derive(Parser)]
struct Options {
    /// The workloads to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(WORKLOADS.iter().map(|workload| workload.name).chain([sources::NAME])))]
    workloads: Vec<String>,
    /// The `thallo` to measure [default: the one built with the benchmark]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Jobs in each run
    #[arg(long, default_value_t = 200_000, value_parser = clap::value_parser!(u64).range(1..))]
    jobs: u64,
    /// Runs of each runner, of which the median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Redis's setting of that name
    #[arg(long, default_value = "yes", value_parser = ["yes", "no"])]
    appendonly: String,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

/// BullMQ's best concurrency is found on runs of at most this many jobs.
const TRIAL_JOBS: u64 = 50_000;

fn main() {
    let options = Options::parse();
    // Cargo starts a benchmark in its package's folder, and people name files from the project's.
    let binary = harness::root().join(options.binary.as_deref().unwrap_or(env!("CARGO_BIN_EXE_thallo").as_ref()));
    // A rewrite in the background would fall on some runs and not on others.
    let redis = RedisServer::start(&["--appendonly", &options.appendonly, "--auto-aof-rewrite-percentage", "0"]);
    let version: String = redis.query::<redis::InfoDict>(&["INFO", "server"]).get("redis_version").unwrap();
    let cores = std::thread::available_parallelism().unwrap();
    println!("{cores} cores, Redis {version} with appendonly {}, {}", options.appendonly, bullmq::version());

    let chosen = |name: &str| options.workloads.is_empty() || options.workloads.iter().any(|it| it == name);
    for workload in WORKLOADS.iter().filter(|workload| chosen(workload.name)) {
        println!("\n{}: {} jobs", workload.name, options.jobs);
        let concurrency = best_concurrency(&redis, workload, options.jobs.min(TRIAL_JOBS));
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for run in 1..=options.runs {
            ours.push(thallo::drain(&binary, &redis, workload, options.jobs));
            theirs.push(bullmq::drain(&redis, concurrency, options.jobs));
            println!("  run {run}: Thallo {:.0} jobs/s, BullMQ {:.0}", ours[ours.len() - 1], theirs[theirs.len() - 1]);
        }
        let (ours, theirs) = (median(ours), median(theirs));
        println!("  median: Thallo {ours:.0} jobs/s, BullMQ {theirs:.0} at concurrency {concurrency}");
        println!("  ratio: {:.1}", ours / theirs);
    }
    if chosen(sources::NAME) {
        sources::compare(&binary, &redis, options.jobs, options.runs);
    }
}

fn best_concurrency(redis: &RedisServer, workload: &Workload, jobs: u64) -> u32 {
    let trials = workload.bullmq_concurrency.iter().map(|&concurrency| {
        let rate = bullmq::drain(redis, concurrency, jobs);
        println!("  trial: BullMQ {rate:.0} jobs/s at concurrency {concurrency}");
        (rate, concurrency)
    });
    trials.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1
}

fn median(mut rates: Vec<f64>) -> f64 {
    rates.sort_by(f64::total_cmp);
    (rates[(rates.len() - 1) / 2] + rates[rates.len() / 2]) / 2.0
}

/// Jobs a second, from the start of a worker's process to its exit. Both runners are timed by this.
fn rate(jobs: u64, worker: &mut Command) -> f64 {
    let start = Instant::now();
    output(worker);
    jobs as f64 / start.elapsed().as_secs_f64()
}

/// The stdout of a command that must succeed.
fn output(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Checks each run alike: job N adds N and 1, and every job's result is kept.
fn check(mut results: Vec<(u64, u64)>, jobs: u64) {
    results.sort_unstable();
    assert!(results.into_iter().eq((0..jobs).map(|a| (a, a + 1))), "a result is missing or wrong");
}
