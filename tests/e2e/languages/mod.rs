//! Plugins in five languages, built from source as the docs say, and the examples. They need `scripts/test-tools`.

mod commands;
mod context;
mod crawler;
mod debugging;
mod js;
mod libraries;
mod node;
mod projects;
mod python;
mod python_runtime;
mod report;
mod rust;
mod sale;

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Site, root};

/// Gives the output of a build that must succeed. It has no deadline, since a busy machine may need minutes.
#[track_caller]
fn build(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Copies a file of this repository into the site.
fn copy(site: &Site, from: &str, to: &str) {
    fs::copy(root().join(from), site.path(to)).unwrap();
}

/// Adds `text` to the end of one of the site's files.
fn append(site: &Site, file: &str, text: &str) {
    site.write(file, fs::read_to_string(site.path(file)).unwrap() + text);
}

/// The error of a command that must exit with `code`.
#[track_caller]
fn refusal(site: &Site, args: &[&str], code: i32) -> String {
    let ran = site.run(args);
    assert_eq!((ran.code, &*ran.stdout), (Some(code), ""), "{args:?}: {}", ran.stderr);
    ran.stderr
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}

/// Runs a job on the site's node, and gives it once it has succeeded.
#[track_caller]
fn succeed(site: &Site, task: &str, payload: Value) -> Value {
    let id = site.enqueue(serde_json::json!({"task": task, "payload": payload, "max_attempts": 2}));
    site.await_state(&id, "succeeded")
}
