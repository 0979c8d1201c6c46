//! Secrets that a guest never holds, signed plugins, scoped tokens and TLS.

mod secrets;
mod signatures;
mod tls;
mod tokens;

use serde_json::{Value, json};

use crate::harness::{Process, ProcessOutput, Signal, Site, Store, until};

/// Sends SIGHUP, and waits until the node has applied or refused the configuration.
fn reload(node: &Process) {
    let reloads =
        || node.log().matches("the configuration is reloaded").count() + node.log().matches("stays as it was").count();
    let before = reloads();
    node.signal(Signal::HUP);
    until("the node has reloaded", || reloads() > before);
}

#[track_caller]
fn assert_fails(ran: &ProcessOutput, code: i32, cause: &str) {
    assert!(ran.code == Some(code) && ran.stderr.contains(cause), "no {code} with {cause:?}: {ran:?}");
}
