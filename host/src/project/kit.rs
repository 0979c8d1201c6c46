//! The templates, SDKs and WIT that the binary carries.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use include_dir::{Dir, DirEntry, include_dir};

use super::{Lang, python};

// Links lead from here to the SDKs, and `cargo package` follows them. It leaves out any folder with
// a Cargo.toml, so templates end in `.in`.
static KIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/kit");
const WIT: &str = include_str!("../../wit/plugin.wit");

type Files = Vec<(PathBuf, String)>;

pub fn write_template(lang: Lang, name: &str, dir: &Path) -> anyhow::Result<()> {
    write(dir, files(lang, "project").into_iter().map(|(path, text)| (path, text.replace("{{name}}", name))).collect())
}

/// Leaves a copy that is up to date alone, so that it is not compiled again.
pub fn write_sdk(lang: Lang, dir: &Path) -> anyhow::Result<()> {
    let mut files = files(lang, "sdk");
    files.push(("wit/plugin.wit".into(), WIT.into()));
    if files.iter().all(|(path, text)| fs::read_to_string(dir.join(path)).is_ok_and(|found| found == *text)) {
        return Ok(());
    }
    if dir.exists() {
        tracing::info!("replacing {} with this version's SDK", dir.display());
        fs::remove_dir_all(dir).with_context(|| format!("cannot replace {}", dir.display()))?;
    }
    write(dir, files)
}

fn files(lang: Lang, part: &str) -> Files {
    let root = Path::new(match lang {
        Lang::Rust => "rust",
        Lang::Python => "python",
        Lang::Js => "js",
    });
    let (root, mut files, mut left) = (root.join(part), Files::new(), Vec::from_iter(KIT.entries()));
    while let Some(entry) = left.pop() {
        left.extend(entry.children());
        let (DirEntry::File(file), Ok(path)) = (entry, entry.path().strip_prefix(&root)) else { continue };
        // What is not text is a cache that some tool left in the source tree.
        let Some(text) = file.contents_utf8() else { continue };
        files.push(if path.extension().is_some_and(|extension| extension == "in") {
            let text = text.replace("{{version}}", env!("CARGO_PKG_VERSION"));
            (path.with_extension(""), text.replace("{{componentize-py}}", python::REQUIREMENT))
        } else {
            (path.into(), text.into())
        });
    }
    files
}

fn write(dir: &Path, files: Files) -> anyhow::Result<()> {
    files.into_iter().try_for_each(|(path, text)| {
        let path = dir.join(path);
        let written = fs::create_dir_all(path.parent().unwrap_or(dir)).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))
    })
}
