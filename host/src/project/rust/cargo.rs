//! Runs `cargo build`.

use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::thread;

use anyhow::Context as _;
use serde::Deserialize;

const SIMD_FLAG: &str = "-Ctarget-feature=+simd128";

pub enum Outcome {
    Built(PathBuf),
    /// `stderr` is cargo's, without its colours. The user has seen it already.
    Failed {
        status: ExitStatus,
        stderr: String,
    },
}

/// The message in which cargo lists the files that it made for one crate.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

pub fn build(dir: &Path, target: &str, feature: Option<&str>) -> anyhow::Result<Outcome> {
    let dir = dir.canonicalize()?;
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--release", "--target", target, "--message-format", "json-render-diagnostics"]);
    cargo.args(feature.map(|feature| format!("--features={feature}")));
    match rustflags(&dir, target) {
        Ok(flags) => _ = cargo.env("CARGO_ENCODED_RUSTFLAGS", flags),
        Err(error) => tracing::warn!("building without SIMD, since cargo's configuration is unreadable: {error:#}"),
    }
    // Cargo sees a pipe, and would turn its colours off.
    if io::stderr().is_terminal() && ["NO_COLOR", "CARGO_TERM_COLOR"].iter().all(|it| std::env::var_os(it).is_none()) {
        cargo.arg("--color=always");
    }
    cargo.current_dir(&dir).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());

    let mut child = cargo.spawn().context("cannot run cargo")?;
    let stderr = child.stderr.take().context("cargo has no stderr")?;
    let (output, stderr) = thread::scope(|scope| {
        let reader = scope.spawn(|| tee_to_stderr(stderr));
        (child.wait_with_output(), reader.join().unwrap_or_default())
    });
    let output = output.context("cannot read cargo's output")?;
    if !output.status.success() {
        return Ok(Outcome::Failed { status: output.status, stderr });
    }

    let (lines, manifest) = (output.stdout.split(|byte| *byte == b'\n'), dir.join("Cargo.toml"));
    // Lines that do not parse are cargo's other kinds of message.
    let artifacts = lines.filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    let mut files = artifacts.filter(|artifact| artifact.manifest_path == manifest).flat_map(|it| it.filenames);
    let file = files.find(|file| file.extension().is_some_and(|extension| extension == "wasm"));
    file.map(Outcome::Built)
        .context("cargo made no .wasm file: Cargo.toml needs `crate-type = [\"cdylib\"]` under `[lib]`")
}

/// The flags for rustc: SIMD first, and then the user's own flags, which can therefore turn it off again.
///
/// Cargo takes flags from only the first of four places that has any, so adding ours to one could hide the user's.
fn rustflags(dir: &Path, target: &str) -> anyhow::Result<String> {
    let mut flags = cargo_config2::Config::load_with_cwd(dir)?.rustflags(target)?.unwrap_or_default();
    flags.flags.insert(0, SIMD_FLAG.into());
    Ok(flags.encode()?)
}

/// Copies `stream` to our stderr as it comes, and gives all of it without colours.
fn tee_to_stderr(stream: impl Read) -> String {
    let mut plain = String::new();
    for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        // A failed write is ignored: cargo's output must be read to its end even if our own stderr is closed.
        let _ = writeln!(io::stderr(), "{line}");
        let mut parts = line.split("\x1b[");
        plain.extend(parts.next());
        plain.extend(parts.filter_map(|part| Some(part.split_once('m')?.1)));
        plain.push('\n');
    }
    plain
}
