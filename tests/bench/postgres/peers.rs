//! Runs graphile-worker's and pg-boss's sides of the benchmark, through their scripts.

use std::process::Command;

use crate::Bench;
use crate::harness::{PostgresServer, root};
use crate::measure::output;

const TRIAL_JOBS: u64 = 100_000;

pub fn script(peer: &str, step: &str, server: &PostgresServer, jobs: u64, setting: u64) -> Command {
    let mut command = Command::new(root().join(".tools/postgres-node/bin/node"));
    command.env("NODE_PATH", root().join(".tools/postgres-peers/node_modules"));
    command.arg(root().join(format!("tests/bench/postgres/{peer}.cjs")));
    command.args([step, &server.url(), &jobs.to_string(), &setting.to_string()]);
    command
}

/// One way in which one peer drains a backlog.
#[derive(Clone, Copy)]
pub struct Peer<'s> {
    /// None if the peers are left out.
    server: Option<&'s PostgresServer>,
    name: &'static str,
    step: &'static str,
    /// How many named queues the jobs are spread over.
    queues: u64,
    setting: u64,
}

impl<'s> Peer<'s> {
    /// A trial picks the best of `settings`.
    pub fn at_its_best(
        bench: &Bench,
        server: &'s PostgresServer,
        (name, step): (&'static str, &'static str),
        queues: u64,
        settings: &[u64],
    ) -> Self {
        let peers = settings.iter().map(|&setting| Self {
            server: (!bench.options.alone).then_some(server),
            name,
            step,
            queues,
            setting,
        });
        let trials = peers.map(|peer| (peer.rates(TRIAL_JOBS.min(bench.options.jobs))[1], peer));
        let (_, best) = trials.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        println!(
            "{}: `{step}` over {queues} named queues is best at {}",
            output(&mut script(name, "version", server, 0, 0)).trim(),
            best.setting
        );
        best
    }

    /// The rates of storing and of running the jobs.
    pub fn rates(&self, jobs: u64) -> [f64; 2] {
        let Some(server) = self.server else { return [f64::NAN; 2] };
        super::empty(server);
        let micros: f64 = output(&mut script(self.name, "enqueue", server, jobs, self.queues)).trim().parse().unwrap();
        let mut worker = script(self.name, self.step, server, jobs, self.setting);
        [jobs as f64 * 1e6 / micros, super::drain_rate(server, jobs, &mut worker)]
    }
}
