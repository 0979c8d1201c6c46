//! Keeps compiled code on disk, so that a restart compiles nothing.
//!
//! The node runs these files as machine code, and one wrong bit can crash it. So each file starts with a
//! checksum, and one that is damaged, or that another user could have written, is compiled again.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustix::process::geteuid;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use wasmtime::component::Component;
use wasmtime::{Engine, Module};

use super::LoadError;
use super::compiler::{CompileError, Compiler, Product};
use super::stack::LineTable;

/// Past this many bytes, the files that were used longest ago are deleted.
const MAX_CACHE_BYTES: u64 = 1 << 30;
const CHECKSUM_LENGTH: usize = 32;
const LINE_TABLE_FORMAT: u32 = 1;

/// Compiles WebAssembly, or reads the compiled code from disk. Its methods block.
#[derive(Clone)]
pub struct CodeCache {
    engine: Engine,
    compiler: Arc<Compiler>,
    /// None if the cache is turned off.
    folder: Option<PathBuf>,
}

impl CodeCache {
    /// Each user has a folder of their own in `cache_dir`, so that a command run by root leaves no files that a service
    /// cannot read or replace.
    pub fn new(engine: Engine, compiler: Compiler, cache_dir: Option<&Path>) -> Self {
        // Release 0.1.0 cached its code in this folder, which other users could open. Make it private if it exists.
        cache_dir.inspect(|dir| thallo_core::private::restrict_folder(&dir.join("compiled")));
        Self {
            engine,
            compiler: Arc::new(compiler),
            folder: cache_dir.map(|dir| dir.join(format!("compiled-{}", geteuid().as_raw()))),
        }
    }

    pub fn component(&self, wasm: &[u8]) -> Result<Component, LoadError> {
        let code = self.compile(Product::MachineCode, wasm)?;
        // SAFETY: `code` is what wasmtime made of `wasm`: just now, or earlier and unchanged since.
        unsafe { Component::deserialize(&self.engine, code) }.map_err(LoadError::Deserialize)
    }

    pub fn module(&self, wasm: &[u8]) -> Result<Module, LoadError> {
        let code = self.compile(Product::MachineCode, wasm)?;
        // SAFETY: `code` is what wasmtime made of `wasm`: just now, or earlier and unchanged since.
        unsafe { Module::deserialize(&self.engine, code) }.map_err(LoadError::Deserialize)
    }

    /// Gives none if the file has no DWARF, or that cannot be read. The plugin runs all the same.
    pub fn line_table(&self, wasm: &[u8]) -> Option<LineTable> {
        let built = LineTable::is_possible_for(wasm).then(|| self.compile(Product::LineTable, wasm))?;
        LineTable::decode(
            &built.inspect_err(|error| tracing::warn!("a plugin's stacks will have no lines: {error}")).ok()?,
        )
    }

    fn compile(&self, product: Product, wasm: &[u8]) -> Result<Vec<u8>, CompileError> {
        let Some(folder) = &self.folder else { return self.compiler.compile(product, &self.engine, wasm) };
        let name = match product {
            Product::MachineCode => self.file_name(wasm),
            Product::LineTable => format!("{}-lines-{LINE_TABLE_FORMAT}", super::digest(wasm)),
        };
        match read(folder, &name) {
            Ok(code) => return Ok(code),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => {
                tracing::warn!("compiling again, since {} is of no use: {error}", folder.join(&name).display())
            }
        }
        let code = self.compiler.compile(product, &self.engine, wasm)?;
        if let Err(error) = write(folder, &name, &code).and_then(|()| evict(folder, MAX_CACHE_BYTES)) {
            tracing::warn!("compiled code cannot be cached in {}: {error}", folder.display());
        }
        Ok(code)
    }

    /// The name depends on the code, and on the version of wasmtime, its settings and the processor's features.
    fn file_name(&self, wasm: &[u8]) -> String {
        let mut compiler = DefaultHasher::new();
        self.engine.precompile_compatibility_hash().hash(&mut compiler);
        format!("{}-{:016x}", super::digest(wasm), compiler.finish())
    }
}

/// The checksum covers the file's name too, so that one plugin's code cannot pass for another's.
fn checksum(name: &str, code: &[u8]) -> [u8; CHECKSUM_LENGTH] {
    Sha256::new().chain_update(name).chain_update(code).finalize().into()
}

fn read(folder: &Path, name: &str) -> io::Result<Vec<u8>> {
    let mut file = File::open(folder.join(name))?;
    let metadata = file.metadata()?;
    if metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("another user can write it"));
    }
    let (mut expected, mut code) = ([0; CHECKSUM_LENGTH], Vec::new());
    file.read_exact(&mut expected)?;
    file.read_to_end(&mut code)?;
    if checksum(name, &code) != expected {
        return Err(io::Error::other("it is damaged"));
    }
    // `evict` deletes the oldest files by this time. Setting it fails in a read-only cache, which is harmless, since
    // nothing is evicted from one.
    let _ = file.set_modified(SystemTime::now());
    Ok(code)
}

fn write(folder: &Path, name: &str, code: &[u8]) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(&checksum(name, code))?;
    file.write_all(code)?;
    file.persist(folder.join(name))?;
    Ok(())
}

/// Keeps the most recently used files that fit in `capacity`, and always the latest one.
fn evict(folder: &Path, capacity: u64) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    // Another process may delete a file at any moment, so one that has gone is no error.
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    files.sort();
    let mut total = 0;
    for (rank, (_, size, path)) in files.into_iter().rev().enumerate() {
        total += size;
        if total > capacity
            && rank > 0
            && let Err(error) = fs::remove_file(&path)
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!("{} cannot be evicted from the cache of compiled code: {error}", path.display());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_file_that_is_damaged_renamed_or_open_to_others_is_not_used() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, path) = (folder.path(), folder.path().join("a"));
        write(folder, "a", b"code").unwrap();
        assert_eq!(read(folder, "a").unwrap(), b"code");

        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped[..], &whole[..at]] {
                fs::write(&path, damaged).unwrap();
                assert!(read(folder, "a").is_err());
            }
        }
        fs::write(&path, &whole).unwrap();
        fs::copy(&path, folder.join("b")).unwrap();
        assert_eq!(read(folder, "b").unwrap_err().to_string(), "it is damaged");
        fs::set_permissions(&path, fs::Permissions::from_mode(0o620)).unwrap();
        assert_eq!(read(folder, "a").unwrap_err().to_string(), "another user can write it");
    }

    #[test]
    fn the_files_that_were_used_longest_ago_are_evicted() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        for (name, second) in [("a", 1), ("b", 2), ("c", 3)] {
            write(folder, name, &[0; 68]).unwrap();
            let written = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(second);
            File::open(folder.join(name)).unwrap().set_modified(written).unwrap();
        }
        read(folder, "a").unwrap();
        let kept = |capacity| evict(folder, capacity).map(|()| ["a", "b", "c"].map(|name| folder.join(name).exists()));
        assert_eq!(kept(250).unwrap(), [true, false, true]);
        assert_eq!(kept(1).unwrap(), [true, false, false]);
    }
}
