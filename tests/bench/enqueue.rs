//! Enqueueing from Node.js, beside BullMQ. The comparison is a script, so that it can also measure any other build.

use std::process::Command;

use crate::Bench;
use crate::harness::root;

pub fn run(Bench { options, .. }: &Bench) {
    let mut script = Command::new("node");
    script.env("THALLO_BINARY", env!("CARGO_BIN_EXE_thallo")).arg(root().join("tests/bench/enqueue/main.mjs"));
    script.args(["--jobs", &options.jobs.to_string(), "--runs", &options.runs.to_string()]);
    script.args(["--appendonly", &options.appendonly]).args(options.alone.then_some("--alone"));
    assert!(script.status().unwrap().success(), "{script:?} has failed");
}
