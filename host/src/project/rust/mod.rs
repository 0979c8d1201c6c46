//! Builds a Rust project with cargo.

mod advice;
mod cargo;
mod diagnosis;
mod graph;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, bail};

use self::cargo::Outcome;
use self::diagnosis::Diagnosis;
use self::graph::Graph;
use super::tool::{self, Missing};

const WITHOUT_WASI: &str = "wasm32-unknown-unknown";
/// The best first.
const TARGETS: [&str; 3] = ["wasm32-wasip2", "wasm32-wasip1", WITHOUT_WASI];
const ADD_TARGET: &str = "rustup target add wasm32-wasip2";

pub fn target(dir: &Path) -> Result<&'static str, Missing> {
    if !tool::is_installed("cargo") {
        let install = "curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- --target wasm32-wasip2".into();
        return Err(Missing { what: "Rust", install });
    }
    // Its library need not be installed, since cargo can be told to build that too.
    if let Some(chosen) = TARGETS.into_iter().find(|it| std::env::var("CARGO_BUILD_TARGET").as_deref() == Ok(it)) {
        return Ok(chosen);
    }
    let has_library = |target: &&str| {
        let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        // The project may pin a toolchain of its own.
        let output = rustc.args(["--print", "target-libdir", "--target", target]).current_dir(dir).output();
        output.is_ok_and(|output| Path::new(String::from_utf8_lossy(&output.stdout).trim_end()).is_dir())
    };
    TARGETS
        .into_iter()
        .find(has_library)
        .ok_or(Missing { what: "Rust's WebAssembly target", install: ADD_TARGET.into() })
}

pub fn build(dir: &Path) -> anyhow::Result<PathBuf> {
    let target = target(dir)?;
    if target == WITHOUT_WASI {
        tracing::warn!("building for {target}, which has no files, clock or randomness. For those, run `{ADD_TARGET}`");
    }
    let graph = Graph::read(dir, target)?;
    let outcome = cargo::build(dir, target, graph.wants_spans().then_some("thallo-sdk/tracing-spans"))?;
    let diagnosis = match &outcome {
        Outcome::Built(file) => {
            let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            Diagnosis::of_plugin(&graph, target, &bytes)
        }
        Outcome::Failed { stderr, .. } => Diagnosis::of_failure(&graph, target, stderr),
    };
    diagnosis.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if !diagnosis.errors.is_empty() {
        bail!("the plugin cannot be built for {target}:\n- {}", Vec::from_iter(diagnosis.errors).join("\n- "));
    }
    match outcome {
        Outcome::Built(file) => Ok(file),
        Outcome::Failed { status, .. } => bail!("the build failed: cargo ended with {status}"),
    }
}
