//! Stacks, usage, replays and traces. `languages::debugging` has what differs between the languages.

mod replay;
mod stacks;
mod traces;
mod usage;

use serde_json::{Value, json};

use crate::harness::{Site, Store, WebReply, WebServer, assert_fails, eventually, until};

/// A site with the plugins `reach`, `probe` and `effects`.
fn site(store: Store, config: &str) -> Site {
    let site = Site::new(store);
    [("reach", "reach"), ("probe", "probe-wasip2"), ("effects", "effects")]
        .into_iter()
        .for_each(|(name, built)| site.plugin(name, built));
    site.configure(config);
    site
}

fn job(id: &str, task: &str, payload: impl Into<Value>) -> Value {
    json!({"id": id, "task": task, "payload": payload.into(), "max_attempts": 1})
}
