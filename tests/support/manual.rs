//! The code blocks of the manual, both today's and those of each release.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// The folders that scripts/freeze-manual has made.
pub fn releases() -> Vec<PathBuf> {
    let is_manual = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with("manual-");
    let releases: Vec<_> = entries(&root().join("tests/fixtures")).filter(is_manual).collect();
    assert!(!releases.is_empty());
    releases
}

/// Whether the changelog quotes `released`. An upgrade step that replaces something of a release must do so.
pub fn has_upgrade_step(released: &str) -> bool {
    fs::read_to_string(root().join("CHANGELOG.md")).unwrap().contains(&format!("```replaced\n{}\n```", released.trim()))
}

fn blocks(page: &Path, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    text.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).map(Into::into).collect()
}

/// The released blocks of `language` that must still work, on one page or on all.
pub fn released_blocks(page: Option<&str>, language: &str) -> Vec<String> {
    let pages = releases().into_iter().flat_map(|release| entries(&release));
    let pages = pages.filter(|path| page.is_none_or(|page| path.ends_with(format!("{page}.md"))));
    pages.flat_map(|page| blocks(&page, language)).filter(|block| !has_upgrade_step(block)).collect()
}

/// Finds the one block of `language` on a page that mentions `word`, and returns every distinct text that the block has
/// had: today's, and each release's. `page` is a path within `docs/`, such as `guides/producers`. A release's manual
/// has no folders, so there only the file's name counts.
pub fn snippets(page: &str, language: &str, word: &str) -> Vec<String> {
    let mut found = blocks(&root().join(format!("docs/{page}.md")), language);
    found.retain(|block| block.contains(word));
    assert_eq!(found.len(), 1, "{page}, {language}, {word}");
    found.extend(released_blocks(page.rsplit('/').next(), language).into_iter().filter(|block| block.contains(word)));
    found.sort();
    found.dedup();
    found
}
