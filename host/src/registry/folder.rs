//! Lists and reads plugin files.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use thallo_core::job::Digest;

pub const MAX_FILE: ByteSize = ByteSize::mib(256);
/// The coarsest resolution with which file systems keep modification times.
const TIME_RESOLUTION: Duration = Duration::from_secs(2);

pub struct PluginFile {
    pub stem: String,
    pub path: PathBuf,
    pub stamp: Stamp,
    /// The file was written so recently that another write might leave `stamp` the same.
    pub recent: bool,
}

/// Changes when a file is written or replaced, or when a link to it is pointed elsewhere.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        let (modified, changed) = ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
        Self { inode: file.ino(), size: file.len(), modified, changed }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is past the limit of {MAX_FILE} for a plugin file")]
    TooLarge,
    #[error("it cannot be read: {0}")]
    Io(io::Error),
}

// With `#[from]`, the inner error would also be this one's source, and so be printed twice.
impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// The visible `*.wasm` files in `dir`, through any symbolic links. It blocks.
pub fn list(dir: &Path) -> io::Result<Vec<PluginFile>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut files = Vec::new();
    for entry in entries {
        let entry = entry?;
        let (name, path) = (entry.file_name(), entry.path());
        let name = name.to_string_lossy();
        let Some(stem) = name.strip_suffix(".wasm").filter(|_| !name.starts_with('.')) else { continue };
        // A broken link is listed as itself: reading it then fails, and replaces nothing. If the entry's own metadata
        // cannot be read either, it has just been deleted.
        let Ok(metadata) = fs::metadata(&path).or_else(|_| entry.metadata()) else { continue };
        if metadata.is_file() || metadata.is_symlink() {
            let recent = metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age < TIME_RESOLUTION));
            files.push(PluginFile { stem: stem.to_owned(), path, stamp: (&metadata).into(), recent });
        }
    }
    Ok(files)
}

/// Reads a plugin file, unless it is past the size limit. It blocks.
pub fn read(path: &Path) -> Result<Vec<u8>, ReadError> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > MAX_FILE.0 {
        return Err(ReadError::TooLarge);
    }
    // The file may be growing. What is added now belongs to the next scan.
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub async fn read_with_digest(path: PathBuf) -> Result<(Vec<u8>, Digest), ReadError> {
    let read = tokio::task::spawn_blocking(move || {
        let bytes = read(&path)?;
        let digest = crate::sandbox::digest(&bytes);
        Ok((bytes, digest))
    });
    read.await.map_err(io::Error::from)?
}
