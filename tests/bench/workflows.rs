//! Calls beside BullMQ's flows, and what waiting jobs and run-time schedules cost.

use std::time::{Duration, Instant};

use serde_json::json;
use thallo_core::time::Timestamp;
use thallo_queue::client::Client;
use thallo_queue::job::NewJob;

use crate::harness::{Api, PostgresServer, Process, RedisServer, Site, block_on, until};
use crate::measure::{self, cpu_seconds};
use crate::thallo::Setup;
use crate::{Bench, bullmq};

/// As in `bullmq.cjs`. Only the last round counts, since the others warm the runner up.
const ROUNDS: usize = 3;
const IDLE_TIME: Duration = Duration::from_secs(10);

/// A workload's name, its task, its step in `bullmq.cjs`, the children of one parent, and the parents that run at once.
const SHAPES: [(&str, &str, &str, u64, u64); 3] = [
    ("a fan-out of 10,000", "flow.fan_out", "fanOut", 10_000, 1),
    ("100 chains of 100 calls at once", "flow.chain", "chain", 100, 100),
    ("one chain of 100 calls", "flow.chain", "chain", 100, 1),
];

fn on_each_store(bench: &Bench) -> [(&'static str, Setup<'_>); 3] {
    let postgres = Setup::with(&bench.redis, Site::on_postgres(PostgresServer::start()), "[partition.default]\n", "");
    let all = [
        ("Redis", Setup::new(&bench.redis, "")),
        ("the embedded store", Setup::embedded(&bench.redis, "")),
        ("PostgreSQL", postgres),
    ];
    all.iter().for_each(|(_, setup)| setup.site.plugin("flow", "workflow"));
    all
}

pub fn calls(bench: &Bench) {
    for (name, task, step, children, parents) in SHAPES {
        let rate = |took: Duration| (children * parents) as f64 / took.as_secs_f64();
        let theirs = |concurrency| {
            if bench.options.alone { 0.0 } else { rate(bullmq::flows(&bench.redis, step, parents, concurrency)) }
        };
        let trials = [1, 10, 100, 1000].map(|concurrency| (theirs(concurrency), concurrency));
        let (_, best) = trials.into_iter().max_by(|one, other| one.0.total_cmp(&other.0)).unwrap();
        let (first, peer) = (format!("{name} on Redis, children/s"), format!("  in BullMQ at concurrency {best}"));
        bench.report(
            [&*first, "  on the embedded store", "  on PostgreSQL", &*peer, "  times BullMQ's rate on Redis"],
            || {
                let [redis, embedded, postgres] =
                    on_each_store(bench).map(|(_, setup)| rate(run_parents(&setup.site, task, children, parents)));
                let theirs = theirs(best);
                [redis, embedded, postgres, theirs, redis / theirs]
            },
        );
    }
}

/// The time from enqueuing the parents to having all their results.
fn run_parents(site: &Site, task: &str, children: u64, parents: u64) -> Duration {
    let node = site.node("a");
    let took = block_on(async {
        let (client, mut took) = (Client::connect(&*site.url).await.unwrap(), Duration::ZERO);
        for _ in 0..ROUNDS {
            let (start, job) = (Instant::now(), |_| NewJob::builder(task).payload(&children).build().unwrap());
            for receipt in client.enqueue_all((0..parents).map(job)).await.unwrap() {
                let result = client.wait(&receipt.id).await.unwrap().unwrap().history.result.unwrap();
                assert_eq!(result, (children * (children - 1)).to_string());
            }
            took = start.elapsed();
        }
        took
    });
    node.stop();
    took
}

/// The share of a core in percent that a node and Redis use together, Redis's commands a second, and the node's peak MiB.
fn idle_costs(redis: &RedisServer, node: &Process) -> [f64; 3] {
    let used = || {
        [
            100.0 * (cpu_seconds(node.pid()) + measure::redis_seconds(redis)),
            measure::info(redis, "total_commands_processed"),
        ]
    };
    let before = used();
    std::thread::sleep(IDLE_TIME);
    let [cpu, commands] = std::array::from_fn(|index| (used()[index] - before[index]) / IDLE_TIME.as_secs_f64());
    [cpu, commands, measure::peak_mib(node.pid()).unwrap()]
}

pub fn waiting(bench: &Bench) {
    let (redis, jobs) = (&bench.redis, bench.options.jobs);
    let (commands, memory) = ("  Redis's commands a second", "  the node's peak MiB");
    let many = format!("with {jobs} waiting jobs");
    let names = [
        "an idle node, % of a core",
        commands,
        memory,
        &many,
        commands,
        memory,
        "  Redis's bytes for each",
        "  waits begun a second",
    ];
    bench.report(names, || {
        let setup = Setup::new(redis, "");
        setup.site.plugin("flow", "workflow");
        let node = setup.site.node("a");
        let [cpu, commands, memory] = idle_costs(redis, &node);
        node.stop();
        let before: f64 = measure::info(redis, "used_memory");
        // Half of them have a timeout.
        setup.fill(jobs, |number| NewJob::builder("flow.receive").payload(&[(number % 2 == 0).then_some(86_400_000)]));
        let (start, node) = (Instant::now(), setup.site.node("a"));
        setup.site.await_count("waiting", jobs);
        let rate = jobs as f64 / start.elapsed().as_secs_f64();
        let [cpu_after, commands_after, memory_after] = idle_costs(redis, &node);
        let bytes = (measure::info::<f64>(redis, "used_memory") - before) / jobs as f64;
        [cpu, commands, memory, cpu_after, commands_after, memory_after, bytes, rate]
    });
}

pub fn schedules(bench: &Bench) {
    let count = bench.options.jobs / 10;
    for (store, setup) in on_each_store(bench) {
        let (site, (node, api)) = (&setup.site, setup.site.serve("a"));
        // A first round, with a pattern that is never due meanwhile, shows how long the real one will take.
        let took = set_schedules(&api, count, "0 0 29 2 *");
        let due = Timestamp((Timestamp::now() + took * 3 / 2 + IDLE_TIME + Duration::from_secs(2)).0 / 1000 * 1000);
        let second = due.0 / 1000;
        set_schedules(&api, count, &format!("{} {} {} * * *", second % 60, second / 60 % 60, second / 3600 % 24));
        let [cpu, commands, _] = idle_costs(&bench.redis, &node);
        assert!(Timestamp::now() < due, "setting the schedules took too long");
        std::thread::sleep(due - Timestamp::now());
        until("all have fired", || site.count("ready") == count);
        let (fired, peak) = (Timestamp::now() - due, measure::peak_mib(node.pid()).unwrap());
        println!(
            "{count} schedules on {store}: {:.0} set a second; idle, {cpu:.1}% of a core and {commands:.0} commands to Redis a second; \
             all fired in {fired:.1?}; the node's peak was {peak:.0} MiB",
            count as f64 / took.as_secs_f64()
        );
    }
}

/// Sets them from eight threads, and gives the time that it took.
fn set_schedules(api: &Api, count: u64, cron: &str) -> Duration {
    let start = Instant::now();
    let set = |number: u64| {
        let schedule = json!({"cron": cron, "job": {"task": "report.send", "queue": "reports", "tenant": number}});
        api.send("PUT", &format!("/v1/schedules/customer-{number}"), schedule).json(200);
    };
    std::thread::scope(|scope| {
        (0..8).for_each(|first| drop(scope.spawn(move || (first..count).step_by(8).for_each(set))))
    });
    start.elapsed()
}
