//! What plugins reach through their grants. The host's own tests of `capability` hold the details.

mod feeds;
mod grants;
mod probation;
mod protected;
mod secrets;
mod sockets;
mod sync;
mod transactions;
mod waiting;
mod webhook;

use serde_json::{Value, json};

use crate::harness::{Site, Store, until};

/// A site with the plugin `reach`. `table` is the text of `[plugin.reach]`, and of any tables after it.
fn site(table: &str) -> Site {
    let site = Site::new(Store::Sqlite);
    site.plugin("reach", "reach");
    site.configure(&format!("[plugin.reach]\n{table}"));
    site
}

fn job(task: &str, payload: impl Into<Value>) -> Value {
    json!({"task": format!("reach.{task}"), "payload": payload.into(), "max_attempts": 1})
}

/// Runs one job with `thallo exec`, and gives it as it is shown.
fn exec(site: &Site, task: &str, payload: impl Into<Value>) -> Value {
    let ran = site.run(&["exec", "plugins/reach.wasm", task, "--payload", &payload.into().to_string(), "--json"]);
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))
}

/// Waits until `count` reaches `total`. Each tenth has its own deadline, so that a busy machine is no failure.
fn await_in_stages(what: &str, total: usize, count: impl Fn() -> usize) {
    for stage in (1..=10).map(|tenths| total * tenths / 10) {
        until(&format!("{stage} jobs {what}"), || count() >= stage);
    }
}

#[track_caller]
fn assert_has(text: &Value, part: &str) {
    assert!(text.to_string().contains(part), "{text} lacks {part}");
}
