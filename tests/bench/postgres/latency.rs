//! The time from an enqueue to its job's start, what an idle node costs, and what `thallo.enqueue` costs a commit.

use std::time::Duration;

use super::peers::script;
use super::{KEEP_ALL, empty, site};
use crate::Bench;
use crate::harness::{PgBouncer, PostgresServer, Process};
use crate::measure::{output, quantile};
use crate::thallo;

const JOBS: u64 = 1100;
/// The first jobs warm the runner up, and are not counted.
const WARM_UP_JOBS: usize = 100;
/// The pause before each job, so that the runner is idle when the job arrives.
const PAUSE: Duration = Duration::from_millis(10);
const IDLE_TIME: Duration = Duration::from_secs(10);

fn p50_and_p99(micros: &[f64]) -> [f64; 2] {
    [0.5, 0.99].map(|share| quantile(&micros[WARM_UP_JOBS..], share) / 1000.0)
}

pub fn run(bench: &Bench) {
    let server = PostgresServer::with("");
    let names = [
        "enqueue to start from a client, p50, ms",
        "the same, p99",
        "graphile-worker, p50",
        "graphile-worker, p99",
        "from thallo.enqueue, p50",
        "the same, p99",
    ];
    let [ours, _, theirs, ..] = bench.report(names, || {
        let ours = thallo::latencies(&site(&server, KEEP_ALL), JOBS, PAUSE);
        let all = [ours, graphile_latencies(&server), intake_latencies(&server)].map(|micros| p50_and_p99(&micros));
        all.concat().try_into().unwrap()
    });
    println!("a client's p50, as a multiple of graphile-worker's: {:.2}", ours / theirs);
    let names =
        ["commits/s that insert a row and a copy of the job", "commits/s that insert a row and call thallo.enqueue"];
    let [plain, enqueuing] = bench.report(names, || {
        ["INSERT INTO copies (job) VALUES (JOB)", "SELECT thallo.enqueue(JOB)"].map(|sql| commit_rate(&server, sql))
    });
    println!("share of the commits: {:.2}", enqueuing / plain);
    let pooler = PgBouncer::start(&server);
    let names = ["an idle node's statements a second", "the same through PgBouncer"];
    bench.report(names, || [server.url(), pooler.url()].map(|url| idle_statements(&server, &url)));
}

fn graphile_latencies(server: &PostgresServer) -> Vec<f64> {
    empty(server);
    let mut worker = Process::start(&mut script("graphile-worker", "listen", server, JOBS, 1));
    worker.await_log("ready");
    output(&mut script("graphile-worker", "trickle", server, JOBS, PAUSE.as_millis() as u64));
    worker.finish().stdout.lines().map(|line| line.parse().unwrap()).collect()
}

/// Runs a script under pgbench, and gives the transactions a second.
fn pgbench(server: &PostgresServer, script: &str, options: &[&str]) -> f64 {
    std::fs::write(server.socket_folder().join("script.sql"), script).unwrap();
    let report = output(
        server.command("pgbench").args(["-n", "-M", "prepared", "-f", "script.sql"]).args(options).arg(server.url()),
    );
    report.split_once("tps = ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}

/// The pauses are random, so that jobs arrive at every moment between two of the node's looks.
fn intake_latencies(server: &PostgresServer) -> Vec<f64> {
    let site = site(server, KEEP_ALL);
    let sent = "(date_part('epoch', clock_timestamp()) * 1e6)::bigint";
    let payload = format!("json_build_object('steps', 0, 'ms', 0, 'sent', {sent})");
    let script = format!(
        "\\set pause random(10000, 40000)\n\\sleep :pause us\n\
         SELECT thallo.enqueue(json_build_object('task', 'probe.pace', 'payload', {payload}));"
    );
    thallo::latencies_of(&site, JOBS, || _ = pgbench(server, &script, &["-t", &JOBS.to_string()]))
}

/// The rate of eight clients' transactions, which each insert a row and run `sql`. No node runs.
fn commit_rate(server: &PostgresServer, sql: &str) -> f64 {
    let _site = site(server, "");
    server.query(
        "DROP TABLE IF EXISTS orders, copies;
        CREATE TABLE orders (id bigserial PRIMARY KEY, total integer); CREATE TABLE copies (id bigserial PRIMARY KEY, job text)",
    );
    let sql =
        sql.replace("JOB", "json_build_object('task', 'shop.confirm', 'payload', currval('orders_id_seq'))::text");
    let script = format!("BEGIN;\nINSERT INTO orders (total) VALUES (7);\n{sql};\nCOMMIT;");
    pgbench(server, &script, &["-c", "8", "-T", "3"])
}

/// Counts every statement of a lone node, which leads and so watches the intake. `BEGIN` and `COMMIT` count too.
fn idle_statements(server: &PostgresServer, url: &str) -> f64 {
    let site = site(server, "");
    let log =
        |which| ["ALTER SYSTEM SET log_statement = WHICH".replace("WHICH", which), "SELECT pg_reload_conf()".into()];
    let mut node = site.node_with("a", &["--store", url]);
    node.await_log("this node leads");
    log("'all'").iter().for_each(|sql| _ = server.query(sql));
    let count = || {
        server
            .log()
            .lines()
            .filter(|line| line.contains("LOG:  execute ") || line.contains("LOG:  statement: "))
            .count()
    };
    let before = count();
    std::thread::sleep(IDLE_TIME);
    let statements = count() - before;
    log("'none'").iter().for_each(|sql| _ = server.query(sql));
    statements as f64 / IDLE_TIME.as_secs_f64()
}
