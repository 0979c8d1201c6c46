//! A plugin whose jobs write state, enqueue follow-ups and save steps, as their payloads say.

use std::time::Duration;

use serde::Deserialize;
use thallo_sdk::{Context, Ends, Error, Job, NewJob, Raw, Result};

/// `"key"`: adds one to a counter, and returns the sum.
fn count(ctx: &Context, key: String) -> Result<u64> {
    let sum = ctx.state().get(&key)?.unwrap_or(0) + 1;
    ctx.state().set(&key, sum)?;
    Ok(sum)
}

/// `"key"`: adds one to a counter, but first reads it 200 more times, which makes it slow.
fn count_slowly(ctx: &Context, key: String) -> Result<u64> {
    let sum = ctx.state().get(&key)?.unwrap_or(0) + 1;
    (0..200).try_for_each(|_| ctx.state().get::<u64>(&key).map(drop))?;
    ctx.state().set(&key, sum)?;
    Ok(sum)
}

/// `"key"`: saves a step that is named after the key's value, and spins until the key has another.
fn await_change(ctx: &Context, key: String) -> Result {
    let first = ctx.state().get::<u64>(&key)?;
    ctx.step(&format!("{first:?}"), || Ok(()))?;
    while ctx.state().get::<u64>(&key)? == first {}
    Ok(())
}

/// `"key"`: writes the key without reading it.
fn set(ctx: &Context, key: String) -> Result {
    Ok(ctx.state().set(&key, 0)?)
}

/// `"key"`: writes the key without reading it, and enqueues itself again.
fn overwrite(ctx: &Context, key: String) -> Result {
    ctx.state().set(&key, 0)?;
    Ok(ctx.enqueue(NewJob::new(".overwrite").payload(key)).map(drop)?)
}

/// `N`: has every kind of effect, and then fails before attempt N.
fn flaky(ctx: &Context, until: u32) -> Result<Option<u64>> {
    count(ctx, "flaky".into())?;
    ctx.enqueue(NewJob::new(".count").payload("followed"))?;
    if ctx.job().attempt < until {
        return Err("not yet".into());
    }
    Ok(ctx.state().get("flaky")?)
}

#[derive(Deserialize)]
struct Brood {
    task: String,
    count: u32,
    payload: String,
    queue: Option<String>,
    group: Option<String>,
    delay_ms: Option<u64>,
}

/// A list of [`Brood`]s: enqueues them, and returns the id of a `summary` that waits for all.
fn fan_out(ctx: &Context, broods: Vec<Brood>) -> Result<String> {
    for Brood { task, count, payload, queue, group, delay_ms } in broods {
        let mut job = NewJob::new(task).payload(payload).queue(queue.unwrap_or_else(|| ctx.job().queue.clone()));
        job = group.into_iter().fold(job, NewJob::group);
        job = delay_ms.map(Duration::from_millis).into_iter().fold(job, NewJob::delay);
        (0..count).try_for_each(|_| ctx.enqueue(job.clone()).map(drop))?;
    }
    Ok(ctx.then(NewJob::new(".summary"))?)
}

fn summary(ctx: &Context, _: Raw) -> Result<(Option<Ends>, Option<String>, Job)> {
    Ok((ctx.awaited()?, ctx.parent(), ctx.job().clone()))
}

/// Enqueues an exclusive job of its own.
fn bar(ctx: &Context, _: Raw) -> Result<String> {
    Ok(ctx.enqueue(NewJob::new(".summary").exclusive(thallo_sdk::Exclusive::Cluster))?)
}

fn fatal(_: &Context, why: String) -> Result {
    Err(Error::fatal(why))
}

/// `MS`: fails once between two steps, then waits that long. Returns the attempts in which the steps ran.
fn stepwise(ctx: &Context, wait_ms: u64) -> Result<(u32, u32)> {
    let first = ctx.step("first", || Ok(ctx.job().attempt))?;
    if ctx.job().attempt == 1 {
        return Err(Error::retry_after(Duration::ZERO, "between the steps"));
    }
    let second = ctx.step("second", || Ok(ctx.job().attempt))?;
    ctx.wait("rest", Duration::from_millis(wait_ms))?;
    Ok((first, second))
}

/// Saves the value of the key `round` in a step, and spins until that key has another.
fn outlast(ctx: &Context, _: Raw) -> Result<u64> {
    let round = || ctx.state().get::<u64>("round").map(Option::unwrap_or_default);
    let now = round()?;
    let first = ctx.step("round", || Ok(now))?;
    while round()? == first {}
    Ok(first)
}

/// `"key"`: tries to add one to a counter that it reads inside a step.
fn count_in_step(ctx: &Context, key: String) -> Result {
    let before: u64 = ctx.step("read", || Ok(ctx.state().get(&key)?.unwrap_or(0)))?;
    Ok(ctx.state().set(&key, before + 1)?)
}

/// `"follow-ups"`, `"bytes"`, `"value"` or `"steps"`: goes on until it is past that limit.
fn exceed(ctx: &Context, limit: String) -> Result {
    (0..).try_for_each(|number: u32| match &*limit {
        "follow-ups" => Ok(ctx.enqueue(NewJob::new(".count")).map(drop)?),
        "bytes" => Ok(ctx.state().set(&number.to_string(), Raw(vec![0; 1 << 20]))?),
        "value" => Ok(ctx.state().set("key", Raw(vec![0; 5 << 20]))?),
        _ => ctx.step(&number.to_string(), || Ok(())),
    })
}

thallo_sdk::plugin!(
    bar,
    count,
    count_in_step,
    count_slowly,
    await_change,
    set,
    overwrite,
    flaky,
    fan_out,
    summary,
    fatal,
    stepwise,
    outlast,
    exceed
);
