//! The files that a plugin carries: a format's number and then a zip archive, in a custom section of the component.

use std::collections::BTreeMap;
use std::sync::{Arc, Once};

use anyhow::{Context as _, bail, ensure};
use rawzip::{CompressionMethod, ZipArchive};

use super::packed_file::PackedFile;
use super::volume::{Content, Volume};
use crate::capability::Budget;

const FORMAT: u8 = 1;
/// Bounds the memory that the files' names take. It is enough for about 150,000 files.
const INDEX_BUDGET: usize = 64 << 20;
/// Top-level folders are limited because every instance opens each of them.
const MAX_TOP_FOLDERS: usize = 64;

/// The files that one version of a plugin carries. All its instances share them.
pub struct Packed {
    /// The archive's top-level folders, by their paths in the guest.
    folders: BTreeMap<String, Arc<Volume>>,
}

impl Packed {
    /// Reads the content of the section `thallo:files`.
    pub fn parse(section: &[u8]) -> anyhow::Result<Arc<Self>> {
        match section {
            [FORMAT, archive @ ..] => Self::index(archive.to_vec()).map(Arc::new),
            [format, ..] => bail!("they are in format {format}, and this node reads {FORMAT}: upgrade it"),
            [] => bail!("their section is empty"),
        }
    }

    pub(super) fn folders(&self) -> &BTreeMap<String, Arc<Volume>> {
        &self.folders
    }

    fn index(bytes: Vec<u8>) -> anyhow::Result<Self> {
        let archive = Arc::new(ZipArchive::from_slice(bytes)?);
        let (budget, mut folders) = (Budget::new(INDEX_BUDGET), BTreeMap::new());
        for entry in archive.entries() {
            let entry = entry?;
            let name = str::from_utf8(entry.file_path().as_bytes()).context("a file's name is not UTF-8")?;
            let is_plain = |part: &str| !matches!(part, "" | "." | "..");
            ensure!(name.trim_end_matches('/').split('/').all(is_plain), "`{name:.200}` is not a plain relative path");
            let (top, path) = name.split_once('/').with_context(|| format!("`{name:.200}` is in no folder"))?;
            let is_deflated = match entry.compression_method() {
                CompressionMethod::STORE => false,
                CompressionMethod::DEFLATE => true,
                other => bail!("`{name:.200}` is compressed with {other}, and not with deflate"),
            };
            let (place, size) = (entry.wayfinder(), entry.uncompressed_size_hint().try_into()?);
            let file = PackedFile { archive: archive.clone(), place, is_deflated, size, log_damage: Once::new() };
            let new_volume = || Arc::new(Volume::new(budget.clone(), false));
            let volume = folders.entry(format!("/{top}")).or_insert_with(new_volume);
            let added =
                volume.add_with_parents(path.trim_end_matches('/'), (!entry.is_dir()).then_some(Content::Packed(file)));
            added.with_context(|| format!("there are too many, or `{name:.200}` clashes with another"))?;
            ensure!(folders.len() <= MAX_TOP_FOLDERS, "they are in more than {MAX_TOP_FOLDERS} top-level folders");
        }
        Ok(Self { folders })
    }
}
