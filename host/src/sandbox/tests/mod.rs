//! The sandbox with real guests, which `make guests` builds.

mod budget;
mod commands;
mod files;
mod handlers;
mod limits;
mod loading;
mod suspension;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use thallo_core::job::Spec;

use super::compiler::Compiler;
use super::engine;
use super::{Call, Gate, Grants, LoadError, Outcome, Plugin, Sandbox};
use crate::config::PluginConfig;

/// A timeout so long that only a hang reaches it.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(60);
const SHORT_WAIT: Duration = Duration::from_millis(100);
const MAX_RESULT: usize = 1 << 20;

fn guests() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/guests")
}

pub fn guest(name: &str) -> Vec<u8> {
    std::fs::read(guests().join(format!("{name}.wasm"))).expect("run `make guests` first")
}

/// A sandbox that shares its compiled code with every other test.
fn sandbox_with_capacity(instances: usize) -> Arc<Sandbox> {
    sandbox_with_cache(Some(&guests().join("cache")), instances)
}

fn sandbox_with_cache(cache_dir: Option<&Path>, instances: usize) -> Arc<Sandbox> {
    Sandbox::build(cache_dir, Compiler::in_process(), engine::build(instances, false).unwrap(), 64 << 30).unwrap()
}

pub fn sandbox() -> Arc<Sandbox> {
    static SHARED: LazyLock<Arc<Sandbox>> = LazyLock::new(|| sandbox_with_capacity(256));
    SHARED.clone()
}

fn grants(config: PluginConfig) -> Arc<Grants> {
    Grants::new("p".parse().unwrap(), config)
}

async fn try_load(bytes: Vec<u8>, config: PluginConfig) -> Result<Plugin, LoadError> {
    sandbox().load(grants(config), bytes).await
}

async fn load(name: &str) -> Plugin {
    try_load(guest(name), PluginConfig::default()).await.unwrap()
}

pub fn call(handler: &str, payload: impl AsRef<[u8]>) -> Call {
    let spec = Spec {
        task: format!("p.{handler}").parse().unwrap(),
        queue: Default::default(),
        payload: Bytes::copy_from_slice(payload.as_ref()),
        enqueued_at: Default::default(),
        options: Default::default(),
    };
    Call { max_attempts: 3, ..Call::standalone("job-1".parse().unwrap(), spec, TEST_TIMEOUT, MAX_RESULT) }
}

pub async fn run(plugin: &Plugin, handler: &str, payload: impl AsRef<[u8]>) -> Outcome {
    plugin.run(call(handler, payload).into()).await.outcome
}

async fn logged(plugin: &Plugin, handler: &str, payload: &str) -> Vec<String> {
    plugin.run(call(handler, payload).into()).await.log.into_iter().map(|line| line.message).collect()
}

pub fn succeeded(result: impl AsRef<[u8]>) -> Outcome {
    Outcome::Succeeded(Bytes::copy_from_slice(result.as_ref()))
}

#[track_caller]
fn assert_failed(outcome: Outcome, cause: &str) {
    assert!(matches!(&outcome, Outcome::Failed { error, .. } if error.contains(cause)), "{outcome:?}");
}

#[track_caller]
fn assert_fatal(outcome: Outcome, cause: &str) {
    assert!(matches!(&outcome, Outcome::Fatal(error) if error.contains(cause)), "{outcome:?}");
}
