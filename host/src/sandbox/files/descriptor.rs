//! An open file or folder of a [`Volume`], and the streams that read and write it.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;
use rustix::io::Errno;
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, ErrorCode, NewTimestamp, OpenFlags,
};
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::volume::{Content, Node, Result, Volume, WritableFile};
use crate::capability::{Budget, Charge};

/// The most bytes that one call reads or writes.
const MAX_TRANSFER: usize = 1 << 20;
/// Packed files all have this time, 1980-01-02, so that a build can be repeated and a guest can still zip them.
const PACKED_TIME: Datetime = Datetime { seconds: 315_619_200, nanoseconds: 0 };

#[derive(Clone)]
pub struct Descriptor {
    pub volume: Arc<Volume>,
    pub node: Arc<Node>,
    pub flags: DescriptorFlags,
    /// The path in the volume at which the descriptor was opened.
    path: Arc<str>,
    /// A packed file's bytes, from its first read until it is closed.
    unpacked: Arc<OnceLock<(Bytes, Charge)>>,
    /// The instance's budget for unpacked files and open listings.
    budget: Budget,
}

impl Descriptor {
    pub fn root(volume: Arc<Volume>, budget: Budget) -> Self {
        let flags = folder_flags(&volume);
        Self { node: volume.root(), volume, flags, path: "".into(), unpacked: Arc::default(), budget }
    }

    /// The path in the volume that `relative` leads to from this folder.
    pub fn resolve(&self, relative: &str) -> Result<String> {
        if !self.node.is_folder() {
            return Err(ErrorCode::NotDirectory);
        } else if relative.starts_with('/') {
            return Err(ErrorCode::NotPermitted);
        }
        let mut path = self.path.to_string();
        for part in relative.split('/').filter(|part| !matches!(*part, "" | ".")) {
            match part {
                ".." if path.is_empty() => return Err(ErrorCode::NotPermitted),
                ".." => path.truncate(path.rfind('/').unwrap_or(0)),
                name if path.is_empty() => path.push_str(name),
                name => path.extend(["/", name]),
            }
        }
        Ok(path)
    }

    pub fn find(&self, relative: &str) -> Result<Arc<Node>> {
        self.volume.get(&self.resolve(relative)?)
    }

    pub fn open(&self, relative: &str, how: OpenFlags, flags: DescriptorFlags) -> Result<Self> {
        let path = self.resolve(relative)?;
        let node = match self.volume.get(&path) {
            Ok(_) if how.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE) => return Err(ErrorCode::Exist),
            Err(ErrorCode::NoEntry) if how.contains(OpenFlags::CREATE) => self.volume.create_file(&path)?,
            found => found?,
        };
        if flags.contains(DescriptorFlags::WRITE) || how.contains(OpenFlags::TRUNCATE) {
            change(&node, |file| if how.contains(OpenFlags::TRUNCATE) { file.resize(0) } else { Ok(()) })?;
        }
        if how.contains(OpenFlags::DIRECTORY) && !node.is_folder() {
            return Err(ErrorCode::NotDirectory);
        }
        let flags = if node.is_folder() { folder_flags(&self.volume) } else { flags };
        Ok(Self { node, flags, path: path.into(), unpacked: Arc::default(), ..self.clone() })
    }

    /// The folder's entries, and the charge for holding them.
    pub fn list(&self) -> Result<(Vec<DirectoryEntry>, Charge)> {
        let nodes = self.volume.list(&self.resolve(".")?).into_iter();
        let entries: Vec<_> =
            nodes.map(|(name, node)| DirectoryEntry { type_: self.stat(&node).type_, name }).collect();
        let size = entries.iter().map(|entry| size_of_val(entry) + entry.name.len()).sum();
        Ok((entries, self.budget.charge(size).map_err(|_| ErrorCode::InsufficientMemory)?))
    }

    /// Gives no bytes at the end of the file.
    pub fn read(&self, offset: u64, length: u64) -> Result<Bytes> {
        let range = |size: usize| {
            let start = offset.min(size as u64) as usize;
            start..start + (size - start).min(length.min(MAX_TRANSFER as u64) as usize)
        };
        match self.node.content.as_ref().ok_or(ErrorCode::IsDirectory)? {
            Content::Null => Ok(Bytes::new()),
            Content::Writable(written) => {
                let bytes = &written.lock().bytes;
                Ok(Bytes::copy_from_slice(&bytes[range(bytes.len())]))
            }
            Content::Packed(_) if let Some((bytes, _)) = self.unpacked.get() => Ok(bytes.slice(range(bytes.len()))),
            Content::Packed(file) => {
                let charge = self.budget.charge(file.size).map_err(|_| ErrorCode::InsufficientMemory)?;
                let bytes = file.unpack().map_err(|error| {
                    // The guest gets only a code. It may read again and again, so the cause is logged once.
                    file.log_damage.call_once(|| {
                        tracing::warn!("the file {:?} that a plugin carries cannot be unpacked: {error:#}", self.path);
                    });
                    ErrorCode::Io
                })?;
                Ok(self.unpacked.get_or_init(|| (bytes, charge)).0.slice(range(file.size)))
            }
        }
    }

    /// Changes the file's content. Fails unless the file was opened for writing.
    pub fn change(&self, edit: impl FnOnce(&mut WritableFile) -> Result<()>) -> Result<()> {
        if self.flags.contains(DescriptorFlags::WRITE) {
            change(&self.node, edit)
        } else {
            Err(ErrorCode::BadDescriptor)
        }
    }

    /// Describes a node of the same volume.
    pub fn stat(&self, node: &Node) -> DescriptorStat {
        let datetime = |time: SystemTime| {
            let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            Datetime { seconds: since.as_secs(), nanoseconds: since.subsec_nanos() }
        };
        let (type_, size, time) = match &node.content {
            // Python caches a listing until this time changes, so a writable folder always reports the current time.
            None if self.volume.is_writable => (DescriptorType::Directory, 0, datetime(SystemTime::now())),
            None => (DescriptorType::Directory, 0, PACKED_TIME),
            Some(Content::Null) => (DescriptorType::CharacterDevice, 0, PACKED_TIME),
            Some(Content::Packed(file)) => (DescriptorType::RegularFile, file.size, PACKED_TIME),
            Some(Content::Writable(written)) => {
                let written = written.lock();
                (DescriptorType::RegularFile, written.bytes.len(), datetime(written.modified))
            }
        };
        DescriptorStat {
            type_,
            link_count: 1,
            size: size as u64,
            data_access_timestamp: Some(time),
            data_modification_timestamp: Some(time),
            status_change_timestamp: Some(time),
        }
    }

    /// Sets a file's modification time. Other times, and those of folders, are not stored.
    pub fn set_modified(&self, node: &Node, time: NewTimestamp) -> Result<()> {
        self.volume.check_writable()?;
        let Some(Content::Writable(written)) = &node.content else { return Ok(()) };
        let mut written = written.lock();
        written.modified = match time {
            NewTimestamp::NoChange => written.modified,
            NewTimestamp::Now => SystemTime::now(),
            NewTimestamp::Timestamp(Datetime { seconds, nanoseconds }) => {
                let since = std::time::Duration::new(seconds, nanoseconds.min(999_999_999));
                SystemTime::UNIX_EPOCH.checked_add(since).ok_or(ErrorCode::Overflow)?
            }
        };
        Ok(())
    }
}

fn folder_flags(volume: &Volume) -> DescriptorFlags {
    if volume.is_writable { DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY } else { DescriptorFlags::READ }
}

fn change(node: &Node, edit: impl FnOnce(&mut WritableFile) -> Result<()>) -> Result<()> {
    match &node.content {
        Some(Content::Writable(written)) => edit(&mut written.lock()),
        Some(Content::Null) => Ok(()),
        Some(Content::Packed(_)) => Err(ErrorCode::ReadOnly),
        None => Err(ErrorCode::IsDirectory),
    }
}

/// Reads or writes a file, starting at an offset. It never blocks.
pub struct FileStream {
    pub file: Descriptor,
    /// None if the stream appends.
    pub offset: Option<u64>,
}

impl FileStream {
    fn advance(&mut self, length: usize) {
        self.offset = self.offset.map(|offset| offset.saturating_add(length as u64));
    }
}

#[async_trait::async_trait]
impl Pollable for FileStream {
    async fn ready(&mut self) {}
}

impl InputStream for FileStream {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let bytes = self.file.read(self.offset.unwrap_or_default(), size as u64).map_err(stream_error)?;
        self.advance(bytes.len());
        if bytes.is_empty() && size > 0 { Err(StreamError::Closed) } else { Ok(bytes) }
    }
}

impl OutputStream for FileStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.file.change(|file| file.write(self.offset, &bytes)).map_err(stream_error)?;
        self.advance(bytes.len());
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_TRANSFER)
    }
}

/// Wraps `code` in an `io::Error`, since wasmtime derives a stream's error code from the errno of that.
fn stream_error(code: ErrorCode) -> StreamError {
    let errno = match code {
        ErrorCode::InsufficientSpace => Errno::NOSPC,
        ErrorCode::InsufficientMemory => Errno::NOMEM,
        _ => Errno::IO,
    };
    StreamError::LastOperationFailed(io::Error::from(errno).into())
}
