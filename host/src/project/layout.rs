//! The folders that Thallo keeps inside a project.

/// A Rust project's copy of the SDK. Python and JavaScript projects of Thallo 0.1.0 had one too.
pub const SDK_DIR: &str = ".thallo/sdk";
/// Where a Python or JavaScript build finds the WIT, and writes its output.
pub const BUILD_DIR: &str = ".thallo/build";
