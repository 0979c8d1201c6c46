//! The command line, as people and scripts use it.

mod configuration;
mod deployment;
mod dev;
mod enqueue;
mod exec;
mod file_modes;
mod job;
mod job_files;
mod pipes;
mod projects;
mod secrets;

use serde_json::{Value, json};

use crate::harness::*;

/// Checks the exit status of a command, and that its stderr holds `message`.
#[track_caller]
fn expect(site: &Site, args: &[&str], code: i32, message: &str) -> ProcessOutput {
    let ran = site.run(args);
    assert!(ran.code == Some(code) && ran.stderr.contains(message), "{ran:?}");
    ran
}
