//! Whether a job costs the same with ten times as many queues, plugins, waiting callers or parked jobs.
//!
//! A job's cost is the CPU time of the node and of Redis. The node's start is left out.

use std::io::Write;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use thallo_queue::job::{JobBuilder, NewJob};

use crate::Bench;
use crate::harness::{Process, Store, until};
use crate::measure::{cpu_seconds, redis_seconds};
use crate::thallo::{Setup, addition};

/// Gives the microseconds of CPU for each job, with this many of the things that vary.
type Workload = fn(&Bench, Store, u64) -> f64;

pub fn run(bench: &Bench) {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let workloads: [(_, _, Workload); 4] = [
        ("queues", 50, queues),
        ("plugins", 20, plugins),
        ("waiting callers", 200, callers),
        ("parked jobs", 10_000, parked),
    ];
    for store in [Store::Redis, Store::Sqlite] {
        for (what, few, cost) in workloads {
            let names = [format!("{store:?} with {few} {what}, µs for a job"), format!("  with {}", 10 * few)];
            bench.report([&names[0], &names[1], "  ratio"], || {
                let [before, after] = [few, 10 * few].map(|count| cost(bench, store, count));
                [before, after, after / before]
            });
        }
        bench.report([&format!("{store:?}, an idle node with 500 queues, % of a core")], || [idle(bench, store)]);
    }
}

fn setup<'a>(bench: &'a Bench, store: Store, queues: u64) -> Setup<'a> {
    let rest = format!("queues = {}", json!(Vec::from_iter((0..queues).map(|n| format!("q{n}")))));
    if store == Store::Redis { Setup::new(&bench.redis, &rest) } else { Setup::embedded(&bench.redis, &rest) }
}

fn seconds_spent_on(bench: &Bench, node: &Process, work: impl FnOnce()) -> f64 {
    let spent = || cpu_seconds(node.pid()) + redis_seconds(&bench.redis);
    let before = spent();
    work();
    spent() - before
}

/// Stores a backlog while `node` is drained, and measures it from when the node is resumed.
fn drain(bench: &Bench, setup: &Setup<'_>, node: &Process, job: impl Fn(u64) -> JobBuilder) -> f64 {
    let jobs = bench.options.jobs / 5;
    setup.site.ok(&["node", "drain", "a"]);
    setup.fill(jobs, job);
    let seconds = seconds_spent_on(bench, node, || {
        setup.site.ok(&["node", "resume", "a"]);
        setup.site.await_count("succeeded", jobs);
    });
    setup.check_sums(jobs);
    seconds * 1e6 / jobs as f64
}

fn queues(bench: &Bench, store: Store, count: u64) -> f64 {
    let (setup, jobs) = (setup(bench, store, count), bench.options.jobs / 5);
    drain(bench, &setup, &setup.site.node("a"), |n| addition(n, "").queue(&format!("q{}", n * count / jobs)))
}

fn plugins(bench: &Bench, store: Store, count: u64) -> f64 {
    let setup = setup(bench, store, 1);
    (0..count).for_each(|n| setup.site.plugin(&format!("p{n}"), "math"));
    let job = |n| NewJob::builder(&format!("p{}.add", n % count)).payload(&json!({"a": n, "b": 1})).queue("q0");
    drain(bench, &setup, &setup.site.node("a"), job)
}

/// A hundred jobs are parked for each absent task.
fn parked(bench: &Bench, store: Store, count: u64) -> f64 {
    let setup = setup(bench, store, 1);
    setup.fill(count, |n| NewJob::builder(&format!("absent.task{}", n % (count / 100))).queue("q0"));
    let node = setup.site.node("a");
    setup.site.await_count("parked", count);
    drain(bench, &setup, &node, |n| addition(n, "").queue("q0"))
}

/// One further caller sends quick jobs one by one, and waits for each.
fn callers(bench: &Bench, store: Store, count: u64) -> f64 {
    let (setup, jobs) = (setup(bench, store, 1), bench.options.jobs / 1000);
    let (node, api) = setup.site.serve("a");
    let never = json!({"task": "math.add", "queue": "q0", "delay": "1h"}).to_string();
    let wait = |_| {
        let mut stream = api.open("POST", "/v1/jobs?wait=5m", never.len());
        stream.write_all(never.as_bytes()).map(|()| stream).unwrap()
    };
    let _callers: Vec<_> = (0..count).map(wait).collect();
    until("all callers wait", || setup.site.count("scheduled") == count);
    let quick = |n| json!({"task": "math.add", "queue": "q0", "payload": {"a": n, "b": 1}});
    let send_all =
        || (0..jobs).for_each(|n| assert_eq!(api.post("/v1/jobs?wait=1m", quick(n)).json(200)["result"], n + 1));
    seconds_spent_on(bench, &node, send_all) * 1e6 / jobs as f64
}

fn idle(bench: &Bench, store: Store) -> f64 {
    // It covers one poll of every queue.
    const PERIOD: Duration = Duration::from_secs(25);
    let setup = setup(bench, store, 500);
    let node = setup.site.node("a");
    std::thread::sleep(Duration::from_secs(2));
    seconds_spent_on(bench, &node, || std::thread::sleep(PERIOD)) * 100.0 / PERIOD.as_secs_f64()
}
