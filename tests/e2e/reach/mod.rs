//! What plugins reach through their grants. The host's own tests of `capability` hold the details.

mod grants;

use serde_json::{Value, json};

use crate::harness::{Site, Store};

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

#[track_caller]
fn assert_has(text: &Value, part: &str) {
    assert!(text.to_string().contains(part), "{text} lacks {part}");
}
