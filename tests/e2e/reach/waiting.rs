//! Jobs that wait on servers.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::*;
use crate::harness::{Process, WebReply, WebServer, until};

#[test]
fn a_timeout_frees_the_slot_of_a_job_whose_server_never_answers() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let at = silent.local_addr().unwrap();
    let site = site(&format!(
        "http = ['http://{at}', 'https://{at}']\nsql.main = 'postgres://u@{at}'\nredis.cache = 'redis://{at}'\n\
         env.A = 'a'\n[partition.default]\nconcurrency = 1\ntimeout = '200ms'"
    ));
    let mut last = job("env", "A");
    last["timeout"] = "1m".into();
    let ids = site.enqueue_all([
        job("get", format!("http://{at}")),
        job("get", format!("https://{at}")),
        job("fetch", format!("http://{at}")),
        job("query", "SELECT 1"),
        job("redis", json!(["PING"])),
        last,
    ]);
    site.drain();
    for id in &ids[..5] {
        let error = site.job(id)["error"].take();
        assert!(error.as_str().unwrap().starts_with("timed out after 200ms\n    at <waiting in "), "{error}");
    }
    assert_eq!(site.job(&ids[5])["state"], "succeeded");
}

#[test]
fn a_request_does_not_outlive_its_job() {
    let [silent, awaited] = [(); 2].map(|()| WebServer::start(|_| WebReply::new(200, "").held()));
    let site = site(&format!("http = ['{}', '{}']", silent.url(), awaited.url()));
    let node = site.node("a");
    let id = site.enqueue(job("forget", json!([silent.url(), awaited.url()])));
    until("it is under way", || !silent.requests().is_empty());
    awaited.release();
    site.await_state(&id, "succeeded");
    let next = site.enqueue(job("forgotten", Value::Null));
    assert_eq!(site.await_state(&next, "succeeded")["result"], 0, "the instance ran another job");
    until("it hangs up", || silent.open_connections() == 0);
    node.stop();
}

#[test]
fn five_thousand_jobs_wait_on_http_at_once() {
    const JOBS: usize = 5000;
    let files = getrlimit(Resource::Nofile);
    let needed = 2 * JOBS as u64;
    assert!(files.maximum.is_none_or(|maximum| maximum >= needed), "raise the limit with `ulimit -Hn {needed}`");
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let server = WebServer::start(|_| WebReply::new(200, "").held());
    let site = site(&format!("http = ['{}']\n[partition.default]\nconcurrency = {JOBS}", server.url()));
    site.enqueue_all((0..JOBS).map(|number| job(["get", "fetch"][number % 2], server.url())));
    // The node starts with the soft limit that most systems give a process, and must raise it itself.
    let mut command = site.command(&["run"]);
    // SAFETY: between fork and exec, this makes one system call and allocates nothing.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, Rlimit { current: Some(1024), ..files })?)) };
    let node = Process::start(&mut command);
    await_in_stages("are waiting", JOBS, || server.open_connections());
    until("all have asked", || server.requests().len() == JOBS);
    server.release();
    site.await_count("succeeded", JOBS as u64);
    node.stop();
}
