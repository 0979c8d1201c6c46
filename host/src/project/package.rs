//! How this program was installed, which decides where a project should get its package `thallo` from.

use std::fs;
use std::path::{Path, PathBuf};

/// A project's package must have this version too, since the SDK in it is written against this program's WIT.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// This program's file, with links resolved, since installers such as pipx put only a link on `PATH`. If the system
/// cannot tell, the path is empty, and the program counts as installed by neither npm nor pip.
pub fn program() -> PathBuf {
    std::env::current_exe().and_then(fs::canonicalize).unwrap_or_default()
}

pub fn is_from_npm() -> bool {
    program().iter().any(|part| part == "node_modules")
}

/// Whether a Python wheel installed this program. A wheel puts it in `PREFIX/bin`, and puts its modules in a folder
/// such as `PREFIX/lib/python3.13/site-packages`.
pub fn is_from_wheel() -> bool {
    let pythons = program().ancestors().nth(2).and_then(|prefix| fs::read_dir(prefix.join("lib")).ok());
    pythons.into_iter().flatten().flatten().any(|python| {
        ["site-packages", "dist-packages"].iter().any(|folder| python.path().join(folder).join("thallo_build").is_dir())
    })
}

/// The folder `plugin-sdk/NAME` of the checkout that this program was compiled in, if that is on this machine.
pub fn in_checkout(name: &str) -> Option<PathBuf> {
    Some(Path::new(env!("CARGO_MANIFEST_DIR")).parent()?.join("plugin-sdk").join(name)).filter(|sdk| sdk.is_dir())
}

/// The error for a project whose package has another version than this program.
pub fn version_mismatch(place: &Path, version: &str, install: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "this program is thallo {VERSION}, but the project's package is thallo {version}, in {}. \
         Build with the program of that package, or install this version with:\n  {install}",
        place.display()
    )
}
