//! A steady stream of jobs through two nodes, while a test does something to their Redis.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use crate::cluster::helpers::*;
use crate::harness::{Site, until};

const BATCH: usize = 24;
const GROUPS: usize = 8;

/// Calls `faults` while jobs flow. Its argument is a function that waits until new jobs have been accepted and run.
///
/// Afterwards this checks that every accepted job has succeeded on its first attempt, in its group's order, and that a
/// job that ran all along has not been restarted.
pub fn under_load(site: &Site, faults: impl FnOnce(&dyn Fn())) {
    let nodes = [site.node("a"), site.node("b")];
    let long = site.enqueue(endless());
    assert_goes_on(&nodes, &long);
    let (accepted, stop) = (AtomicUsize::new(0), AtomicBool::new(false));
    let await_work = || {
        let fresh = (accepted.load(Ordering::SeqCst) + BATCH).to_string();
        until("a new job has succeeded", || site.run(&["job", "show", &fresh]).stdout.contains("succeeded"));
    };
    std::thread::scope(|scope| {
        let _stop = SetOnDrop(&stop);
        scope.spawn(|| produce(site, &accepted, &stop));
        await_work();
        faults(&await_work);
        await_work();
    });

    site.await_count("succeeded", accepted.into_inner() as u64);
    assert_goes_on(&nodes, &long);
    let jobs = site.jobs(&["--state", "succeeded"]);
    let in_order: BTreeMap<usize, _> =
        jobs.iter().map(|job| (job["id"].as_str().unwrap().parse().unwrap(), job)).collect();
    for (number, job) in &in_order {
        assert_eq!(job["attempt"], 1, "{job}");
        let next = in_order.get(&(number + GROUPS));
        assert!(next.is_none_or(|next| span(job).end <= span(next).start), "{job} and {next:?} are out of order");
    }
}

/// Sends each batch until it is accepted. Each job has an id, so sending a batch again makes no duplicate.
fn produce(site: &Site, accepted: &AtomicUsize, stop: &AtomicBool) {
    while !stop.load(Ordering::SeqCst) {
        let first = accepted.load(Ordering::SeqCst);
        let job = |n: usize| with(with(pace(1, 40), "id", n.to_string()), "group", (n % GROUPS).to_string());
        site.write("batch.jsonl", (first..first + BATCH).map(|n| format!("{}\n", job(n))).collect::<String>());
        until("a batch is accepted", || site.run(&["enqueue", "--file", "batch.jsonl"]).code == Some(0));
        accepted.store(first + BATCH, Ordering::SeqCst);
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Sets the flag when dropped, so also when the test fails.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}
