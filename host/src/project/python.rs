//! Builds a Python project with componentize-py.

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
    let mut command = Command::new(componentizer(dir)?);
    command.args(["--quiet", "--wit-path", &format!("{SDK}/wit"), "--world", "plugin", "componentize", "thallo_entry"]);
    command.args(["--python-path", SDK, "--python-path", ".", "--output"]).arg(output).stdout(std::io::stderr());
    // That is where it finds libraries.
    if let Ok(venv) = dir.join(".venv").canonicalize() {
        command.env("VIRTUAL_ENV", venv);
    }
    tool::run(&mut command, dir).map(drop)
}
