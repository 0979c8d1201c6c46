//! A log that cannot be written, or that nobody reads.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use rustix::process::{Pid, kill_process};
use serde_json::json;

use crate::harness::*;

/// A node whose stderr is the test's to choose. It is killed when dropped.
struct Node(Child);

impl Node {
    fn start(site: &Site, stderr: impl Into<Stdio>, args: &[&str]) -> Self {
        site.plugin("probe", "probe-wasip1");
        Self(site.command(&[&["run"], args].concat()).stderr(stderr).spawn().unwrap())
    }

    /// Sends SIGTERM while a job runs. The node must finish that job, and exit with 0.
    fn assert_drains(mut self, site: &Site) {
        let id = site.enqueue(json!({"task": "probe.sleep", "payload": 1500}));
        until("the job has started", || site.job(&id)["state"] != "ready");
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        assert_eq!(eventually("it exits", || self.0.try_wait().unwrap()).code(), Some(0));
        assert_eq!(site.job(&id)["state"], "succeeded");
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs jobs that die, each of which puts a line of 4 KiB in the log.
fn log_deaths(site: &Site, count: u64) {
    let job = json!({"task": "probe.panic", "payload": "x".repeat(4000), "max_attempts": 1});
    site.enqueue_all(std::iter::repeat_n(job, count as usize));
    site.await_count("dead", count);
}

fn assert_works_and_drains_with(unwritable_log: impl Into<Stdio>) {
    let site = Site::new(Store::Sqlite);
    let node = Node::start(&site, unwritable_log, &[]);
    log_deaths(&site, 3);
    node.assert_drains(&site);
}

#[test]
fn a_node_works_on_and_drains_when_its_log_is_a_closed_pipe() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_works_and_drains_with(writer);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux's /dev/full")]
fn a_node_works_on_and_drains_when_its_log_is_on_a_full_disk() {
    assert_works_and_drains_with(File::options().write(true).open("/dev/full").expect("this test needs /dev/full"));
}

#[test]
fn a_node_works_on_and_drains_while_nobody_reads_its_log() {
    let (site, (_unread, stderr)) = (Site::new(Store::Sqlite), std::io::pipe().unwrap());
    let node = Node::start(&site, stderr, &[]);
    log_deaths(&site, 100);
    node.assert_drains(&site);
}

#[test]
fn dropped_lines_are_counted_in_the_metrics_and_in_the_log() {
    let (site, (reader, stderr)) = (Site::new(Store::Sqlite), std::io::pipe().unwrap());
    let _node = Node::start(&site, stderr, &["--listen", "127.0.0.1:0"]);
    let mut log = BufReader::new(reader).lines().map(Result::unwrap);
    let api = Api::at(&log.find_map(|line| Some(line.split_once("are at http://")?.1.to_owned())).unwrap());
    log_deaths(&site, 1500);

    let metrics = api.get("/metrics").body;
    let dropped = metrics.lines().find_map(|line| line.strip_prefix("thallo_log_lines_dropped_total")).unwrap();
    let dropped: usize = dropped.rsplit(' ').next().unwrap().parse().unwrap();
    let written = log.take_while(|line| !line.contains(&format!(" {dropped} lines of the log were dropped")));
    assert!(dropped > 0);
    assert_eq!(written.filter(|line| line.contains("a job is dead")).count() + dropped, 1500);
}
