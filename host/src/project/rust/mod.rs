//! Builds a Rust project with cargo.

mod advice;
mod cargo;
mod diagnosis;
mod graph;
mod target;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};

use self::cargo::Outcome;
use self::diagnosis::Diagnosis;
use self::graph::Graph;
pub use self::target::choose_target;
use self::target::{ADD_TARGET, WITHOUT_WASI};

pub fn build(dir: &Path) -> anyhow::Result<PathBuf> {
    let target = choose_target(dir)?;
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
