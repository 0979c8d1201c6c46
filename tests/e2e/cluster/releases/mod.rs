//! How new versions of a plugin reach a cluster, and leave it again.

mod compiling;
mod controls;
#[path = "../../../support/flawed.rs"]
mod flawed;
mod pushing;
mod rare_task;
mod under_load;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::flawed::version;
use crate::harness::*;

const ACCEPT_PUSHED: &str = "[loader]\naccept_pushed = true\n";
const NODES: [&str; 3] = ["a", "b", "c"];

fn digest(file: &[u8]) -> String {
    format!("{:x}", Sha256::digest(file))
}

#[track_caller]
fn push(site: &Site, file: &[u8]) -> ProcessOutput {
    site.write("p.wasm", file);
    site.run(&["plugin", "push", "p.wasm"])
}

#[track_caller]
fn push_ok(site: &Site, file: &[u8]) {
    let ran = push(site, file);
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
}

/// What each node says of the plugin `p`.
fn listed(site: &Site) -> Vec<Value> {
    site.json(&["plugin", "list"]).into_iter().filter(|plugin| plugin["name"] == "p").collect()
}

fn all_serve(site: &Site, nodes: usize, file: &[u8]) -> bool {
    let listed = listed(site);
    listed.len() == nodes && listed.iter().all(|it| it["digest"] == digest(file) && it["node"].is_string())
}

/// Runs a job, and returns the number of the version that ran it.
#[track_caller]
fn serving_version(site: &Site) -> Value {
    site.await_state(&site.enqueue(json!({"task": "p", "payload": 0})), "succeeded")["result"].clone()
}
