//! Runs a language's tools.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context as _, ensure};

#[derive(Debug, thiserror::Error)]
#[error("{what} is missing. Install it with:\n  {install}")]
pub struct Missing {
    pub what: &'static str,
    /// The shell command that installs it, to be run in the folder where `thallo` was run.
    pub install: String,
}

/// Whether `program` starts.
pub fn is_installed(program: impl AsRef<std::ffi::OsStr>) -> bool {
    Command::new(program).arg("--version").output().is_ok_and(|output| output.status.success())
}

/// Runs `command` in `dir`, with its stderr on ours. Gives its stdout, unless that is redirected.
pub fn run(command: &mut Command, dir: &Path) -> anyhow::Result<Vec<u8>> {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let output = command.current_dir(dir).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "the build failed: its tool `{name}` ended with {}", output.status);
    Ok(output.stdout)
}

/// `path` as one word of a shell command.
pub fn quoted(path: &Path) -> String {
    let text = path.display().to_string();
    if text.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c)) {
        text
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
