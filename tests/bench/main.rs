//! `make bench`: Thallo beside its peers on Redis and on PostgreSQL, and Thallo's own costs.
//! docs/performance.md has the method.

mod bullmq;
mod chart;
mod compare;
mod costs;
mod enqueue;
mod growth;
#[path = "../e2e/harness/mod.rs"]
mod harness;
mod measure;
mod postgres;
mod scale;
mod sources;
mod tenants;
mod thallo;
mod workflows;

use clap::{Parser, ValueEnum};

use self::harness::RedisServer;

/// Measures Thallo beside BullMQ, graphile-worker and pg-boss.
#[derive(Parser)]
struct Options {
    /// The workloads to run [default: all]
    workloads: Vec<Workload>,
    /// Jobs in a drain. Slower workloads take a share of that.
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1000..))]
    jobs: u64,
    /// Runs of each runner, of which the median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Redis's setting of that name
    #[arg(long, default_value = "yes", value_parser = ["yes", "no"])]
    appendonly: String,
    /// Leave the peers out, for a quick look at a change
    #[arg(long)]
    alone: bool,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Workload {
    Drain,
    Groups,
    Hot,
    Fresh,
    Embedded,
    Payloads,
    Latency,
    Enqueue,
    Http,
    Markdown,
    Languages,
    Debugging,
    Idle,
    Scale,
    Growth,
    Tenants,
    TenantsOnOtherStores,
    Workflows,
    Waiting,
    Schedules,
    Sources,
    Postgres,
    PostgresLatency,
    PostgresOpenTransaction,
    PostgresSteady,
}

struct Bench {
    options: Options,
    redis: RedisServer,
}

impl Bench {
    fn has(&self, workload: Workload) -> bool {
        self.options.workloads.is_empty() || self.options.workloads.contains(&workload)
    }

    /// Calls `run` once for each of the runs, and prints each figure's median and all of its values.
    fn report<const N: usize>(&self, names: [&str; N], mut run: impl FnMut() -> [f64; N]) -> [f64; N] {
        let runs: Vec<_> = (0..self.options.runs).map(|_| run()).collect();
        std::array::from_fn(|index| {
            let values: Vec<_> = runs.iter().map(|run| run[index]).collect();
            println!("{}: {}", names[index], measure::format_runs(&values));
            measure::median(&values)
        })
    }
}

fn main() {
    let options = Options::parse();
    // Automatic rewrites of the append-only file are off, because they would slow some runs and not others.
    let settings = ["--appendfsync", "everysec", "--auto-aof-rewrite-percentage", "0"];
    let redis = RedisServer::start(&[&["--appendonly", &options.appendonly], &settings[..]].concat());
    let (version, cores) = (measure::info::<String>(&redis, "redis_version"), std::thread::available_parallelism());
    println!("{} cores, Redis {version} with appendonly {}, {}", cores.unwrap(), options.appendonly, bullmq::version());

    let bench = Bench { options, redis };
    compare::run(&bench);
    let others: [(_, fn(&Bench)); 18] = [
        (Workload::Enqueue, enqueue::run),
        (Workload::Http, costs::http),
        (Workload::Markdown, costs::markdown),
        (Workload::Languages, costs::languages),
        (Workload::Debugging, costs::debugging),
        (Workload::Idle, costs::idle),
        (Workload::Scale, scale::run),
        (Workload::Growth, growth::run),
        (Workload::Tenants, tenants::run),
        (Workload::TenantsOnOtherStores, tenants::on_other_stores),
        (Workload::Workflows, workflows::calls),
        (Workload::Waiting, workflows::waiting),
        (Workload::Schedules, workflows::schedules),
        (Workload::Sources, sources::run),
        (Workload::Postgres, postgres::drain),
        (Workload::PostgresLatency, postgres::latency),
        (Workload::PostgresOpenTransaction, postgres::behind_open_transaction),
        (Workload::PostgresSteady, postgres::steady_load),
    ];
    others.into_iter().filter(|(workload, _)| bench.has(*workload)).for_each(|(_, run)| run(&bench));
}
