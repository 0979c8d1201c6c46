//! Thallo beside BullMQ. In each round they take turns at every chosen workload.

use std::time::Duration;

use indexmap::IndexMap;

use crate::measure::{Drain, Fill, format_runs, median, quantile};
use crate::thallo::{self, Setup, addition};
use crate::{Bench, Workload, bullmq, chart};

const CONCURRENCIES: [u64; 5] = [10, 30, 100, 300, 1000];
const TRIAL_JOBS: u64 = 50_000;
const LATENCY_JOBS: u64 = 2200;
/// The first jobs of the latency workload warm the runner up, and are not counted.
const LATENCY_WARM_UP_JOBS: usize = 200;
/// The pause before each job of the latency workload, so that the runner is idle when the job arrives.
const LATENCY_PAUSE: Duration = Duration::from_millis(5);

/// Each figure's name and unit, with Thallo's and BullMQ's value in each round.
#[derive(Default)]
struct Table(IndexMap<(&'static str, &'static str), [Vec<f64>; 2]>);

const RATE: &str = "jobs/s";

impl Table {
    fn add(&mut self, name: &'static str, unit: &'static str, ours: f64, theirs: f64) {
        eprintln!("  {name}: {ours:.1} against {theirs:.1} {unit}");
        let [all_ours, all_theirs] = self.0.entry((name, unit)).or_default();
        all_ours.push(ours);
        all_theirs.push(theirs);
    }
}

pub fn run(bench: &Bench) {
    use Workload::*;
    if ![Drain, Groups, Hot, Fresh, Embedded, Payloads, Latency].into_iter().any(|workload| bench.has(workload)) {
        return;
    }
    let trial =
        |concurrency| (run_bullmq(bench, TRIAL_JOBS.min(bench.options.jobs), 0, concurrency).1.rate, concurrency);
    let (_, best) = CONCURRENCIES.map(trial).into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    println!("BullMQ's best concurrency is {best}");
    let mut table = Table::default();
    for number in 1..=bench.options.runs {
        eprintln!("round {number}");
        drain_workloads(bench, best, &mut table);
        other_workloads(bench, best, &mut table);
    }

    println!("\n| figure | unit | Thallo | BullMQ | times better |\n| --- | --- | --- | --- | --- |");
    let mut ratios = Vec::new();
    for ((name, unit), [ours, theirs]) in &table.0 {
        let ratio = if *unit == RATE { median(ours) / median(theirs) } else { median(theirs) / median(ours) };
        println!("| {name} | {unit} | {} | {} | {ratio:.1} |", format_runs(ours), format_runs(theirs));
        ratios.push((*name, ratio));
    }
    if !bench.options.alone {
        std::fs::write(crate::harness::root().join("target/performance.svg"), chart::draw(&ratios)).unwrap();
        println!("\nThe chart is in target/performance.svg.\n");
    }
}

fn run_bullmq(bench: &Bench, jobs: u64, padding: u64, concurrency: u64) -> (Fill, Drain) {
    if bench.options.alone { Default::default() } else { bullmq::additions(&bench.redis, jobs, padding, concurrency) }
}

/// Runs the workloads that are all compared with BullMQ's plain drain.
fn drain_workloads(bench: &Bench, concurrency: u64, table: &mut Table) {
    let (redis, jobs) = (&bench.redis, bench.options.jobs);
    let plain = |n| addition(n, "");
    let theirs = std::cell::LazyCell::new(|| run_bullmq(bench, jobs, 0, concurrency));
    if bench.has(Workload::Drain) {
        let (fill, drain) = Setup::new(redis, "").additions(jobs, plain);
        table.add("drain", RATE, drain.rate, theirs.1.rate);
        table.add("bulk enqueue", RATE, fill.rate, theirs.0.rate);
        table.add("the worker's peak memory", "MiB", drain.peak_mib, theirs.1.peak_mib);
        table.add("the worker's CPU for a job", "µs", drain.micros_per_job, theirs.1.micros_per_job);
        table.add("Redis memory for a waiting job", "bytes", fill.bytes_per_job, theirs.0.bytes_per_job);
        table.add("Redis CPU to run a job", "µs", drain.redis_micros_per_job, theirs.1.redis_micros_per_job);
    }
    if bench.has(Workload::Groups) {
        let (_, drain) = Setup::new(redis, "").additions(jobs, |n| plain(n).group(&(n % 1000).to_string()));
        table.add("1,000 ordered groups", RATE, drain.rate, theirs.1.rate);
    }
    if bench.has(Workload::Fresh) {
        let (_, drain) = Setup::new(redis, "[plugin.math]\nisolation = 'fresh'").additions(jobs / 4, plain);
        table.add("a fresh instance for each job", RATE, drain.rate, theirs.1.rate);
    }
    if bench.has(Workload::Embedded) {
        table.add("the embedded store", RATE, Setup::embedded(redis, "").additions(jobs, plain).1.rate, theirs.1.rate);
    }
}

fn other_workloads(bench: &Bench, concurrency: u64, table: &mut Table) {
    let (redis, jobs) = (&bench.redis, bench.options.jobs);
    if bench.has(Workload::Hot) {
        let (jobs, hot) = (jobs / 10, |n| addition(n, "").group("hot"));
        let theirs = run_bullmq(bench, jobs, 0, 1).1.rate;
        table.add("one hot group", RATE, Setup::new(redis, "").additions(jobs, hot).1.rate, theirs);
    }
    if bench.has(Workload::Payloads) {
        for (name, size, jobs) in [("1 KB payloads", 1000, jobs / 10), ("100 KB payloads", 100_000, jobs / 200)] {
            let pad = "x".repeat(size);
            let (_, drain) = Setup::new(redis, "").additions(jobs, |n| addition(n, &pad));
            let theirs = |concurrency| run_bullmq(bench, jobs, size as u64, concurrency).1.rate;
            table.add(name, RATE, drain.rate, theirs(concurrency).max(theirs(CONCURRENCIES[0])));
        }
    }
    if bench.has(Workload::Latency) {
        let (jobs, warm_up, pause) = (LATENCY_JOBS, LATENCY_WARM_UP_JOBS, LATENCY_PAUSE);
        let (ours, theirs) = (
            thallo::latencies(&Setup::new(redis, "").site, jobs, pause),
            bullmq::latencies(redis, jobs, pause, concurrency),
        );
        for (name, share) in [("enqueue to start, p50", 0.5), ("enqueue to start, p99", 0.99)] {
            table.add(name, "µs", quantile(&ours[warm_up..], share), quantile(&theirs[warm_up..], share));
        }
    }
}
