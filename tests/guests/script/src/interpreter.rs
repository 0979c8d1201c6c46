//! A handler that makes the calls that its payload lists, and returns what each gave.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use thallo_sdk::{Child, ChildState, Context, Error, Exclusive, HostError, Item, NewJob, Result};

#[derive(Deserialize)]
pub struct Script {
    calls: Vec<Call>,
}

#[derive(Clone, Deserialize)]
#[serde(tag = "call", rename_all = "snake_case")]
enum Call {
    Job,
    Env {
        name: String,
    },
    EnvPrefix {
        name: String,
        length: usize,
    },
    Hmac {
        secret: String,
        algorithm: String,
        text: String,
        times: usize,
    },
    Get {
        key: String,
    },
    Set {
        key: String,
        value: Value,
    },
    Fill {
        key: String,
        size: usize,
    },
    Delete {
        key: String,
    },
    Append {
        key: String,
        value: Value,
    },
    Step {
        name: String,
    },
    Steps {
        count: usize,
    },
    InsideStep {
        name: String,
        inner: Box<Call>,
    },
    Wait {
        name: String,
        ms: u64,
    },
    Enqueue {
        task: String,
        payload: Value,
        options: Options,
    },
    Then {
        task: String,
        payload: Value,
        options: Options,
    },
    Http {
        request: Value,
        secret: Option<String>,
    },
    Query {
        database: String,
        statement: String,
    },
    Transaction {
        statements: Vec<String>,
    },
    Redis {
        server: String,
        words: Vec<String>,
    },
    Text {
        size: usize,
    },
    Retry {
        until: u32,
    },
    Fatal,
    Tenant,
    ThrottleOnce {
        ms: u64,
    },
    Signal {
        name: String,
        ms: Option<u64>,
    },
    SendSignal {
        to: String,
        name: String,
        value: Value,
    },
    #[serde(rename = "call_all")]
    Children {
        name: String,
        jobs: Vec<ChildJob>,
    },
    #[serde(rename = "call_one")]
    Child {
        name: String,
        task: String,
        payload: Value,
        options: Options,
    },
    Results,
    Catch {
        inner: Box<Call>,
    },
    Once(Once),
    // The rest are for a batch handler.
    BatchSize,
    FailBatch,
    OnContext {
        inner: Box<Call>,
    },
}

#[derive(Clone, Deserialize)]
struct ChildJob {
    task: String,
    payload: Value,
    options: Options,
}

#[derive(Clone, Deserialize)]
struct Once {
    database: String,
    name: String,
    statements: Vec<String>,
    #[serde(default)]
    fail_until: u32,
}

#[derive(Deserialize)]
struct HttpRequest {
    method: String,
    url: String,
    headers: BTreeMap<String, String>,
    body: String,
    password: Option<String>,
}

/// Durations are in milliseconds.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    id: Option<String>,
    queue: Option<String>,
    group: Option<String>,
    delay: Option<u64>,
    priority: Option<i32>,
    unique: Option<String>,
    unique_for: Option<u64>,
    debounce: Option<u64>,
    debounce_max: Option<u64>,
    expires_in: Option<u64>,
    tenant: Option<String>,
    cost: Option<u32>,
    exclusive: Option<String>,
    max_attempts: Option<u32>,
    timeout: Option<u64>,
    results: Option<bool>,
    headers: BTreeMap<String, String>,
}

pub fn run(ctx: &Context, script: Script) -> Result<Vec<Value>> {
    script.calls.into_iter().map(|call| make(ctx, call)).collect()
}

/// Runs each item's calls. Those that concern one job go to its item.
pub fn run_batch(ctx: &Context, items: Vec<Item<Script>>) -> Result<Vec<Result<Vec<Value>>>> {
    if items.iter().flat_map(|item| &item.payload.calls).any(|call| matches!(call, Call::FailBatch)) {
        return Err(Error::fatal("the whole batch fails"));
    }
    let make_for = |item: &Item<Script>, call: Call| match call {
        Call::BatchSize => Ok(items.len().into()),
        Call::Tenant => Ok(json!(item.job.tenant)),
        Call::Enqueue { task, payload, options } => Ok(shown(item.enqueue(new_job(task, payload, options)).map(drop))),
        Call::Retry { until } => retry_until(item.job.attempt, until),
        Call::OnContext { inner } => make(ctx, *inner),
        other => make(ctx, other),
    };
    Ok(items.iter().map(|item| item.payload.calls.iter().map(|call| make_for(item, call.clone())).collect()).collect())
}

fn retry_until(attempt: u32, until: u32) -> Result<Value> {
    if attempt < until { Err(Error::retry_after(Duration::from_millis(20), "later")) } else { Ok(Value::Null) }
}

fn make(ctx: &Context, call: Call) -> Result<Value> {
    let attempt = ctx.job().attempt;
    Ok(match call {
        Call::Job => {
            let job = ctx.job();
            json!({
                "task": job.task, "queue": job.queue, "max_attempts": job.max_attempts, "group": job.group,
                "headers": job.headers, "has_parent": ctx.parent().is_some(), "awaited": ctx.awaited()?,
            })
        }
        Call::Env { name } => shown(ctx.env(&name)),
        Call::EnvPrefix { name, length } => ctx.env(&name)?.chars().take(length).collect::<String>().into(),
        Call::Hmac { secret, algorithm, text, times } => shown(ctx.hmac(&secret, &algorithm, text.repeat(times))),
        Call::Get { key } => shown(ctx.state().get::<Value>(&key)),
        Call::Set { key, value } => shown(ctx.state().set(&key, value)),
        Call::Fill { key, size } => shown(ctx.state().set(&key, "x".repeat(size))),
        Call::Delete { key } => shown(ctx.state().delete(&key)),
        Call::Append { key, value } => {
            let mut list: Vec<Value> = ctx.state().get(&key)?.unwrap_or_default();
            list.push(value);
            shown(ctx.state().set(&key, list))
        }
        Call::Step { name } => ctx.step(&name, || Ok(attempt))?.into(),
        Call::InsideStep { name, inner } => ctx.step(&name, || make(ctx, *inner))?,
        Call::Steps { count } => json!((0..count).try_for_each(|step| ctx.step(&step.to_string(), || Ok(())))?),
        Call::Wait { name, ms } => json!(ctx.wait(&name, Duration::from_millis(ms))?),
        Call::Enqueue { task, payload, options } => shown(ctx.enqueue(new_job(task, payload, options)).map(drop)),
        Call::Then { task, payload, options } => shown(ctx.then(new_job(task, payload, options)).map(drop)),
        Call::Http { request, secret } => send(ctx, &request, secret)?,
        Call::Query { database, statement } => {
            shown(ctx.sql(&database).query::<BTreeMap<String, i64>>(&statement, &[]))
        }
        Call::Transaction { statements } => {
            let transaction = ctx.sql("main").begin()?;
            let mut outcomes: Vec<_> =
                statements.iter().map(|it| shown(transaction.execute(it, &[]).map(drop))).collect();
            outcomes.push(shown(transaction.commit()));
            outcomes.into()
        }
        Call::Redis { server, words } => shown(ctx.redis(&server).command(words).map(|reply| json!(reply.as_str()))),
        Call::Text { size } => "x".repeat(size).into(),
        Call::Retry { until } => retry_until(attempt, until)?,
        Call::Fatal => return Err(Error::fatal("never")),
        Call::Tenant => json!(ctx.job().tenant),
        Call::ThrottleOnce { ms } => {
            let mut is_first = false;
            ctx.step("throttled", || Ok(std::mem::replace(&mut is_first, true)))?;
            return if is_first { Err(Error::throttle(Duration::from_millis(ms))) } else { Ok(Value::Null) };
        }
        Call::Signal { name, ms } => ctx.signal(&name, ms.map(Duration::from_millis))?.unwrap_or(Value::Null),
        Call::SendSignal { to, name, value } => {
            let id = match to.as_str() {
                "parent" => ctx.parent().ok_or(Error::fatal("the job has no parent"))?,
                "self" => ctx.job().id.clone(),
                _ => to,
            };
            shown(ctx.send_signal(&id, &name, value))
        }
        Call::Children { name, jobs } => {
            let jobs = jobs.into_iter().map(|job| new_job(job.task, job.payload, job.options));
            ctx.call_all(&name, jobs)?.into_iter().map(shown_end).collect()
        }
        Call::Child { name, task, payload, options } => ctx.call(&name, new_job(task, payload, options))??,
        Call::Results => ctx.results().map(|child| child.map(shown_end)).collect::<Result<_, _>>()?,
        Call::Catch { inner } => make(ctx, *inner).unwrap_or_else(|_| "Caught".into()),
        Call::Once(Once { database, name, statements, fail_until }) => {
            ctx.sql(&database).once(&name, |transaction| {
                statements.iter().try_for_each(|statement| transaction.execute(statement, &[]).map(drop))?;
                retry_until(attempt, fail_until).map(|_| json!(attempt))
            })?
        }
        Call::BatchSize | Call::FailBatch | Call::OnContext { .. } => return Err(Error::fatal("this is no batch")),
    })
}

/// With `secret`, the text SECRET stands for that secret's placeholder, in the request and in the response's URL.
fn send(ctx: &Context, request: &Value, secret: Option<String>) -> Result<Value> {
    let placeholder = secret.map_or(Ok("SECRET".into()), |name| ctx.env(&name))?;
    let HttpRequest { method, url, headers, body, password } =
        serde_json::from_str(&request.to_string().replace("SECRET", &placeholder))?;
    let mut request = ctx.http().request(method, url).body(body);
    if password.is_some() {
        request = request.basic_auth("ada", password);
    }
    let response = headers.iter().fold(request, |request, (name, value)| request.header(name, value)).send();
    Ok(shown(response.map(|it| {
        json!({"status": it.status, "url": it.url.replace(&placeholder, "SECRET"), "seen": it.json::<Value>().ok()})
    })))
}

/// The value, or the name of the kind of error.
fn shown(outcome: Result<impl serde::Serialize, HostError>) -> Value {
    match outcome {
        Ok(value) => json!(value),
        Err(HostError::Denied(_)) => "Denied".into(),
        Err(HostError::Invalid(_)) => "Invalid".into(),
        Err(HostError::TooLarge(_)) => "TooLarge".into(),
        Err(_) => "Failed".into(),
    }
}

fn shown_end(child: Child<Value>) -> Value {
    match child.result {
        Ok(result) => json!({"state": "succeeded", "result": result, "error": null}),
        Err(error) => {
            let message = (error.state == ChildState::Dead).then_some(error.message);
            json!({"state": error.state, "result": null, "error": message})
        }
    }
}

fn new_job(task: String, payload: Value, options: Options) -> NewJob {
    let mut job = NewJob::new(task).payload(payload);
    macro_rules! apply {
        ($convert:expr => $($field:ident),+) => {$(
            if let Some(value) = options.$field {
                job = job.$field($convert(value));
            }
        )+};
    }
    apply!(std::convert::identity => id, queue, group, priority, unique, max_attempts, tenant, cost, results);
    apply!(Duration::from_millis => delay, unique_for, timeout, debounce, debounce_max, expires_in);
    if let Some(scope) = options.exclusive {
        job = job.exclusive(if scope == "cluster" { Exclusive::Cluster } else { Exclusive::Partition });
    }
    options.headers.into_iter().fold(job, |job, (name, value)| job.header(name, value))
}
