//! A plugin whose jobs wait for signals and children, and commit SQL once, as their payloads say.

use std::time::Duration;

use serde::Deserialize;
use thallo_sdk::{Context, Error, NewJob, Raw, Result, params};

/// A list of timeouts in milliseconds, or nulls: waits once for the signal `go` with each. Gives what each wait gave.
fn receive(ctx: &Context, timeouts: Vec<Option<u64>>) -> Result<Vec<Option<u64>>> {
    timeouts.into_iter().map(|ms| ctx.signal("go", ms.map(Duration::from_millis))).collect()
}

/// `["id", N]`: sends the signal `go`.
fn send(ctx: &Context, (id, value): (String, u64)) -> Result {
    Ok(ctx.send_signal(&id, "go", value)?)
}

/// Takes its wait for a failure, and tries to undo its work.
fn swallow(ctx: &Context, _: Raw) -> Result<u64> {
    match ctx.signal("go", None) {
        Ok(value) => Ok(value.unwrap_or_default()),
        Err(_) => ctx.step("undo", || Ok(0)).or(Ok(0)),
    }
}

fn double(_: &Context, number: u64) -> Result<u64> {
    Ok(2 * number)
}

/// `N`: gives N once the task `fix` has run, and dies before.
fn broken(ctx: &Context, number: u64) -> Result<u64> {
    ctx.state().get::<bool>("fixed")?.map(|_| number).ok_or_else(|| Error::fatal("not fixed yet"))
}

fn fix(ctx: &Context, _: Raw) -> Result {
    Ok(ctx.state().set("fixed", true)?)
}

#[derive(Deserialize)]
struct Described {
    task: String,
    payload: serde_json::Value,
    queue: Option<String>,
    group: Option<String>,
    id: Option<String>,
}

impl From<Described> for NewJob {
    fn from(Described { task, payload, queue, group, id }: Described) -> Self {
        let job = queue.into_iter().fold(Self::new(task).payload(payload), Self::queue);
        id.into_iter().fold(group.into_iter().fold(job, Self::group), Self::id)
    }
}

/// A list of jobs: enqueues them as follow-ups.
fn enqueue(ctx: &Context, jobs: Vec<Described>) -> Result {
    jobs.into_iter().try_for_each(|job| Ok(ctx.enqueue(job.into()).map(drop)?))
}

/// A list of jobs: calls them side by side. Gives each one's result, or else its state and its error.
fn call_all(ctx: &Context, jobs: Vec<Described>) -> Result<Vec<serde_json::Value>> {
    let children = ctx.call_all("all", jobs.into_iter().map(NewJob::from))?.into_iter();
    Ok(children
        .map(|it| it.result.unwrap_or_else(|error| format!("{:?}: {}", error.state, error.message).into()))
        .collect())
}

/// A list of jobs: calls one after another, and dies if one does.
fn call_each(ctx: &Context, jobs: Vec<Described>) -> Result<Vec<serde_json::Value>> {
    jobs.into_iter().zip(0..).map(|(job, number)| Ok(ctx.call(&format!("call {number}"), job.into())??)).collect()
}

/// `N`: calls `double` for each number below N, one after another. Gives the sum.
fn chain(ctx: &Context, count: u64) -> Result<u64> {
    (0..count).map(|number| Ok(ctx.call::<u64>(&number.to_string(), NewJob::new(".double").payload(number))??)).sum()
}

/// `N`: the same, side by side.
fn fan_out(ctx: &Context, count: u64) -> Result<u64> {
    let children = ctx.call_all::<u64>("all", (0..count).map(|number| NewJob::new(".double").payload(number)))?;
    children.into_iter().map(|child| Ok(child.result?)).sum()
}

/// `[N, BYTES]`: enqueues N jobs whose results have that many bytes. Gives the id of a `measure` that reads them.
fn split(ctx: &Context, (count, bytes): (u32, usize)) -> Result<String> {
    (0..count).try_for_each(|_| ctx.enqueue(NewJob::new(".fill").payload(bytes)).map(drop))?;
    Ok(ctx.then(NewJob::new(".measure").results(true))?)
}

fn fill(_: &Context, bytes: usize) -> Result<Raw> {
    Ok(Raw(vec![b'x'; bytes]))
}

/// Gives the number of results, and their bytes.
fn measure(ctx: &Context, _: Raw) -> Result<(usize, usize)> {
    ctx.results::<Raw>().try_fold((0, 0), |(count, bytes), child| Ok((count + 1, bytes + child?.result?.0.len())))
}

/// `ACCOUNT`: adds 10 to its balance. Gives the balance that the credit saw, and the one after it.
fn credit(ctx: &Context, account: i64) -> Result<(i64, i64)> {
    let credit = "UPDATE accounts SET balance = balance + 10 WHERE id = $1 RETURNING balance";
    let seen = ctx.sql("main").once("credit", |tx| Ok(tx.query::<(i64,)>(credit, params![account])?[0].0))?;
    let after = ctx.sql("main").query::<(i64,)>("SELECT balance FROM accounts WHERE id = $1", params![account])?;
    Ok((seen, after[0].0))
}

/// Another version of the task of this name in `effects`, whose step `first` is a number.
fn stepwise(ctx: &Context, _: Raw) -> Result<String> {
    let first = ctx.step("first", || Ok("text".to_owned()))?;
    receive(ctx, vec![None, None]).map(|_| first)
}

thallo_sdk::plugin!(
    receive, send, swallow, double, broken, fix, enqueue, call_all, call_each, chain, fan_out, split, fill, measure,
    credit, stepwise
);
