//! Whether the rate and the node's memory hold with ten times the backlog, or ten times the groups.

use std::time::{Duration, Instant};

use crate::Bench;
use crate::measure::peak_mib;
use crate::thallo::{Setup, addition};

pub fn run(bench: &Bench) {
    let jobs = bench.options.jobs;
    for waiting in [jobs, 10 * jobs] {
        bench.report([&format!("{waiting} waiting, jobs/s"), "  peak MiB"], || {
            let setup = Setup::new(&bench.redis, "");
            setup.fill(waiting, |n| addition(n, ""));
            time_first_jobs(&setup, jobs * 4 / 5)
        });
    }
    for groups in [jobs / 10, jobs] {
        bench.report([&format!("{jobs} jobs in {groups} groups, jobs/s"), "  peak MiB"], || {
            let setup = Setup::new(&bench.redis, "");
            let (_, drain) = setup.additions(jobs, |n| addition(n, "").group(&(n % groups).to_string()));
            [drain.rate, drain.peak_mib]
        });
    }
}

/// Times the first `jobs` of the backlog.
fn time_first_jobs(setup: &Setup<'_>, jobs: u64) -> [f64; 2] {
    setup.site.ok(&["check"]);
    let (start, node) = (Instant::now(), setup.site.start(&["run"]));
    loop {
        std::thread::sleep(Duration::from_millis(250));
        let done = setup.site.count("succeeded");
        if done >= jobs {
            let figures = [done as f64 / start.elapsed().as_secs_f64(), peak_mib(node.pid()).unwrap()];
            node.stop();
            assert_eq!(setup.site.count("dead") + setup.site.count("retrying"), 0);
            return figures;
        }
    }
}
