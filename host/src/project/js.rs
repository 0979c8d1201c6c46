//! Builds a JavaScript project with the SDK's build.js.

use std::path::Path;
use std::process::Command;

use super::tool::{self, Missing};
use super::{SCRATCH, SDK};

const PACKAGES: [&str; 2] = ["@bytecodealliance/componentize-js", "esbuild"];

pub fn check_tools(dir: &Path) -> Result<(), Missing> {
    let install = format!("(cd {} && npm install)", tool::quoted(dir));
    if !tool::is_installed("node") {
        let node = if cfg!(target_os = "macos") { "brew install node" } else { "sudo apt-get install nodejs npm" };
        return Err(Missing { what: "Node.js", install: format!("{node} && {install}") });
    }
    // Node.js looks in each folder above too, which is where npm's workspaces keep packages.
    let dir = dir.canonicalize().unwrap_or_default();
    let is_found = |package: &&str| dir.ancestors().any(|folder| folder.join("node_modules").join(package).exists());
    PACKAGES.into_iter().find(|package| !is_found(package)).map_or(Ok(()), |what| Err(Missing { what, install }))
}

/// `output` is relative to `dir`.
pub fn build(dir: &Path, output: &Path) -> anyhow::Result<()> {
    check_tools(dir)?;
    let mut node = Command::new("node");
    node.args([&format!("{SDK}/build.js"), SCRATCH]).arg(output).stdout(std::io::stderr());
    tool::run(&mut node, dir).map(drop)
}
