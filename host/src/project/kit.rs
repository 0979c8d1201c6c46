//! The templates, the Rust SDK and the WIT that the binary carries.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use include_dir::{Dir, DirEntry, include_dir};

use super::lang::Lang;
use super::package;

// The folder holds a link to the Rust SDK, which `cargo package` follows. That command leaves out any folder that has a
// Cargo.toml, so such files end in `.in` here and lose that ending when they are written.
static KIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/kit");
const WIT: &str = include_str!("../../wit/plugin.wit");

type Files = Vec<(PathBuf, String)>;

/// Writes a new project's files to `dir`. `dependency` is how its manifest asks for the package `thallo`.
pub fn write_template(lang: Lang, name: &str, dependency: &str, dir: &Path) -> anyhow::Result<()> {
    let folder = match lang {
        Lang::Rust => "rust/project",
        Lang::Python => "python/project",
        Lang::Js => "js/project",
        Lang::Ts => "ts/project",
    };
    let fill = |text: String| text.replace("{{name}}", name).replace("{{thallo}}", dependency);
    write(dir, files(folder).into_iter().map(|(path, text)| (path, fill(text))).collect())
}

/// Writes the Rust SDK to `dir`. A copy that is up to date is left alone, so that cargo does not compile it again.
pub fn write_rust_sdk(dir: &Path) -> anyhow::Result<()> {
    let mut files = files("rust/sdk");
    files.push(wit());
    if is_up_to_date(dir, &files) {
        return Ok(());
    }
    if dir.exists() {
        tracing::info!("replacing {} with this version's SDK", dir.display());
        fs::remove_dir_all(dir).with_context(|| format!("cannot replace {}", dir.display()))?;
    }
    write(dir, files)
}

/// Writes the WIT to `dir`. A copy that is up to date is left alone, since another build may be reading it.
pub fn write_wit(dir: &Path) -> anyhow::Result<()> {
    let files = vec![wit()];
    if is_up_to_date(dir, &files) { Ok(()) } else { write(dir, files) }
}

fn wit() -> (PathBuf, String) {
    ("wit/plugin.wit".into(), WIT.into())
}

fn files(folder: &str) -> Files {
    let (mut files, mut pending) = (Files::new(), Vec::from_iter(KIT.entries()));
    while let Some(entry) = pending.pop() {
        pending.extend(entry.children());
        let (DirEntry::File(file), Ok(path)) = (entry, entry.path().strip_prefix(folder)) else { continue };
        // A file that is not text is a cache that some tool left in the source tree.
        let Some(text) = file.contents_utf8() else { continue };
        files.push(if path.extension().is_some_and(|extension| extension == "in") {
            (path.with_extension(""), text.replace("{{version}}", package::VERSION))
        } else {
            (path.into(), text.into())
        });
    }
    files
}

fn is_up_to_date(dir: &Path, files: &Files) -> bool {
    files.iter().all(|(path, text)| fs::read_to_string(dir.join(path)).is_ok_and(|found| found == *text))
}

fn write(dir: &Path, files: Files) -> anyhow::Result<()> {
    files.into_iter().try_for_each(|(path, text)| {
        let path = dir.join(path);
        let written = fs::create_dir_all(path.parent().unwrap_or(dir)).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))
    })
}
