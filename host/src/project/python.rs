//! Builds a Python project with the SDK's package `thallo_build`, which runs componentize-py.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::SDK;
use super::tool::{self, Missing};

const PROGRAM: &str = "componentize-py";
/// The SDK names its generated classes, and those change between its versions.
pub const REQUIREMENT: &str = "componentize-py==0.25.1";

/// The one in the project's virtual environment, or else on `PATH`.
pub fn componentizer(dir: &Path) -> Result<PathBuf, Missing> {
    let venv = dir.join(".venv");
    let own = std::path::absolute(venv.join("bin").join(PROGRAM));
    own.into_iter().chain([PROGRAM.into()]).find(|program| tool::is_installed(program)).ok_or_else(|| {
        let (pip, venv) = (tool::quoted(&venv.join("bin/pip")), tool::quoted(&venv));
        Missing { what: PROGRAM, install: format!("python3 -m venv {venv} && {pip} install {REQUIREMENT}") }
    })
}

/// `output` is relative to `dir`.
pub fn build(dir: &Path, output: &Path) -> anyhow::Result<()> {
    let (componentizer, dir) = (componentizer(dir)?, std::path::absolute(dir)?);
    // The plugin's libraries are those that this Python has installed.
    let own = dir.join(".venv/bin/python");
    let mut command = Command::new(if own.exists() { own } else { "python3".into() });
    command.args(["-B", "-m", "thallo_build", "--componentize-py"]).arg(componentizer);
    command.arg("--project").arg(&dir).arg("--output").arg(dir.join(output)).stdout(std::io::stderr());
    // In the project's own folder, its modules could hide those that the build imports.
    tool::run(&mut command, &dir.join(SDK)).map(drop)
}
