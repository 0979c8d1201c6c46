//! Runs the cases of tests/packages/conformance, from standard input, on Rust's fake host. It prints their jobs.

#[path = "../src/interpreter.rs"]
mod interpreter;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use thallo_sdk::http::{Request, Response};
use thallo_sdk::redis::Reply;
use thallo_sdk::testing::{JobRecord, JobState, SqlReply, TestJob, TestNode};
use thallo_sdk::{HostError, params};

#[derive(serde::Deserialize)]
struct Input {
    /// By path: the status, and where it leads.
    redirects: BTreeMap<String, (u16, String)>,
    echoed_headers: Vec<String>,
    secrets: BTreeMap<String, Vec<u8>>,
    cases: BTreeMap<String, Vec<Value>>,
}

fn main() -> Result<(), serde_json::Error> {
    let input: &Input = Box::leak(Box::new(serde_json::from_reader(std::io::stdin().lock())?));
    let outcomes = input.cases.iter().map(|(name, payloads)| (name, run_case(input, payloads)));
    serde_json::to_writer(std::io::stdout().lock(), &outcomes.collect::<BTreeMap<_, _>>())
}

fn run_case(input: &'static Input, payloads: &[Value]) -> Vec<Value> {
    let mut node = TestNode::new()
        .task("script.run", interpreter::run)
        .task("other.run", interpreter::run)
        .batch_task("script.run_batch", interpreter::run_batch)
        .batch_size("script.run_batch", 4)
        .enqueue("other.*")
        .enqueue("absent.run")
        .env("KEY", "granted")
        .http(|request| Ok(answer(input, request)))
        .redis("cache", |words| Ok(Reply::Bytes(words[1].clone())))
        .sql("main", |statement, _| match statement.contains("missing") {
            true => Err(HostError::Failed("no such table".into())),
            false => Ok(SqlReply::rows(["one"], [params![1]])),
        });
    for (name, key) in &input.secrets {
        node = node.secret(name, key);
    }
    for payload in payloads {
        node.run_to_end(TestJob::new(payload.to_string()).task("script.run"));
    }
    node.jobs().map(shown).collect()
}

fn answer(input: &Input, request: &Request) -> Response {
    let target = request.url.splitn(4, '/').last().unwrap_or_default();
    let (path, search) = target.split_at(target.find('?').unwrap_or(target.len()));
    if let Some((status, location)) = input.redirects.get(path) {
        let mut response = Response::new(*status, "null");
        response.headers.push(("location".into(), format!("{location}{search}")));
        return response;
    }
    let headers = input.echoed_headers.iter().filter_map(|name| Some((name, request.header(name)?)));
    let body = String::from_utf8_lossy(&request.body);
    let mut seen = json!({"method": request.method, "headers": headers.collect::<BTreeMap<_, _>>(), "body": body});
    if let Some(query) = search.strip_prefix('?') {
        seen["query"] = query.into();
    }
    Response::new(200, seen.to_string())
}

fn shown(job: &JobRecord) -> Value {
    let result = (job.state == JobState::Succeeded).then(|| job.result::<Value>());
    json!({"payload": job.decode::<Value>(), "state": job.state, "attempt": job.attempt, "result": result})
}
