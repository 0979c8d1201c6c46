//! Builds a Rust project with cargo.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context as _;
use serde::Deserialize;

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

/// One of cargo's messages.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

pub fn build(dir: &Path) -> anyhow::Result<PathBuf> {
    let target = target(dir)?;
    if target == WITHOUT_WASI {
        tracing::warn!("building for {target}, which has no files, sleep or randomness. For those, run `{ADD_TARGET}`");
    }
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--release", "--target", target, "--message-format", "json-render-diagnostics"]);
    let (messages, manifest) = (tool::run(&mut cargo, dir)?, dir.canonicalize()?.join("Cargo.toml"));
    let artifacts =
        messages.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    let mut files = artifacts.filter(|artifact| artifact.manifest_path == manifest).flat_map(|it| it.filenames);
    files
        .find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .context("cargo made no .wasm file: Cargo.toml needs `crate-type = [\"cdylib\"]` under `[lib]`")
}
