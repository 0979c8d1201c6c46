//! Runs several of the plugin's tasks, and a few more actions, in one job.

use std::hash::{BuildHasher, RandomState};
use std::time::{Instant, SystemTime};

use serde_json::{Value, from_value, json};
use thallo_sdk::{Context, Error, NewJob, Result};

/// Each action is a name and a payload. Gives their results.
pub fn run_all(ctx: &Context, actions: Vec<(String, Value)>) -> Result<Vec<Value>> {
    actions.into_iter().map(|(action, payload)| run(ctx, &action, payload)).collect()
}

/// The same, and then it fails with those results.
pub fn fail_after(ctx: &Context, actions: Vec<(String, Value)>) -> Result {
    Err(Error::fatal(Value::from(run_all(ctx, actions)?).to_string()))
}

fn run(ctx: &Context, action: &str, payload: Value) -> Result<Value> {
    let text = payload.as_str().unwrap_or_default().to_owned();
    let random = || RandomState::new().hash_one(0) as u32;
    Ok(match action {
        "get" => json!(super::get(ctx, text)?),
        "get_in_step" => json!(ctx.step("get", || super::get(ctx, text))?),
        "size" => json!(super::get(ctx, text)?.1.len()),
        "fetch" => json!(super::fetch(ctx, text)?),
        "env" => json!(super::env(ctx, text)?),
        "files" => json!(super::files(ctx, from_value(payload)?)?),
        "insert" => json!(super::insert(ctx, text)?),
        "query" => json!(super::query(ctx, text)?),
        "redis" => json!(super::redis(ctx, from_value(payload)?)?),
        "chance" => json!(format!("{} {:?} {:?}", random(), SystemTime::now(), Instant::now())),
        "step" => json!(ctx.step(&text, || Ok(random()))?),
        "count" => {
            let count = ctx.state().get::<u64>(&text)?.unwrap_or(0) + 1;
            ctx.state().set(&text, count).map(|()| json!(count))?
        }
        _ => json!(ctx.enqueue(NewJob::new(".fail_after").payload(json!([])))?),
    })
}
