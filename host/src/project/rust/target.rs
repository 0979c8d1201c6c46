//! Chooses the WebAssembly target to build for.

use std::path::Path;
use std::process::Command;

use crate::project::tool::{self, Missing};

pub const WITHOUT_WASI: &str = "wasm32-unknown-unknown";
/// The targets that a plugin can be built for, best first.
const TARGETS: [&str; 3] = ["wasm32-wasip2", "wasm32-wasip1", WITHOUT_WASI];
pub const ADD_TARGET: &str = "rustup target add wasm32-wasip2";

/// Gives the target that `CARGO_BUILD_TARGET` names, or else the best one that is installed.
pub fn choose_target(dir: &Path) -> Result<&'static str, Missing> {
    if !tool::is_installed("cargo") {
        let install = "curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- --target wasm32-wasip2".into();
        return Err(Missing { what: "Rust", install });
    }
    // This target's standard library need not be installed, since cargo can be told to build that too.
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
