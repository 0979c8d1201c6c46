//! Builds a JavaScript project with the SDK's build.js.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::SDK;
use super::tool::{self, Missing};

/// Its dependencies are the build's tools and the engine, each at one exact version.
const SDK_MANIFEST: &str = include_str!("../../kit/js/sdk/package.json");

/// The build runs the engine inside Node.js, where deep recursion needs more than the default stack. In KiB.
const STACK_SIZE: &str = "--stack-size=6000";

pub fn check_tools(dir: &Path) -> Result<(), Missing> {
    let install = format!("(cd {} && npm install)", tool::quoted(dir));
    if !tool::is_installed("node") {
        let node = if cfg!(target_os = "macos") { "brew install node" } else { "sudo apt-get install nodejs npm" };
        return Err(Missing { what: "Node.js", install: format!("{node} && {install}") });
    }
    let sdk = dir.join(SDK).canonicalize().unwrap_or_default();
    let manifest: Value = serde_json::from_str(SDK_MANIFEST).unwrap_or_default();
    let mut dependencies = manifest["dependencies"].as_object().into_iter().flatten();
    if dependencies.all(|(package, version)| installed_version(&sdk, package).as_ref() == Some(version)) {
        return Ok(());
    }
    Err(Missing { what: "a package that this version of the SDK needs", install })
}

/// Node.js looks in each folder above too, which is where npm puts a linked package's dependencies.
fn installed_version(sdk: &Path, package: &str) -> Option<Value> {
    let read = |folder: &Path| fs::read(folder.join("node_modules").join(package).join("package.json")).ok();
    let manifest: Value = serde_json::from_slice(&sdk.ancestors().find_map(read)?).ok()?;
    manifest.get("version").cloned()
}

/// `output` is relative to `dir`.
pub fn build(dir: &Path, output: &Path) -> anyhow::Result<()> {
    check_tools(dir)?;
    let mut node = Command::new("node");
    node.args([STACK_SIZE, &format!("{SDK}/build.js")]).arg(output).stdout(std::io::stderr());
    tool::run(&mut node, dir).map(drop)
}
