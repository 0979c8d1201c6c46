//! A tree of files in memory.
//!
//! The tree is one flat map, so that no depth of folders can overflow the node's stack. A path is relative to the
//! volume's root, which is the empty path, and holds no `.` or `..`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::{Mutex, RwLock};
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

use super::packed_file::PackedFile;
use crate::capability::{Budget, Charge};

/// The same limit as on Linux.
const MAX_PATH: usize = 4096;
/// What an entry takes of the node's memory beside its path.
const ENTRY_OVERHEAD: usize = 320;

pub type Result<T> = std::result::Result<T, ErrorCode>;

pub struct Volume {
    pub is_writable: bool,
    root: Arc<Node>,
    /// Keyed by the folder's path and then the name, so that a folder's entries are next to each other.
    entries: RwLock<BTreeMap<(String, String), Entry>>,
    budget: Budget,
}

struct Entry {
    node: Arc<Node>,
    _charge: Charge,
}

/// A file or a folder. An open file outlives its entry, as on Unix.
pub struct Node {
    /// Tells nodes apart, as an inode's number does.
    pub number: u64,
    /// None for a folder.
    pub content: Option<Content>,
}

pub enum Content {
    Packed(PackedFile),
    Writable(Mutex<WritableFile>),
    /// `/dev/null`, which is always empty, and takes any write.
    Null,
}

pub struct WritableFile {
    pub bytes: Vec<u8>,
    pub modified: SystemTime,
    charge: Charge,
}

impl Volume {
    pub fn new(budget: Budget, is_writable: bool) -> Self {
        Self { is_writable, root: Node::new(None), entries: RwLock::default(), budget }
    }

    pub fn root(&self) -> Arc<Node> {
        self.root.clone()
    }

    pub fn get(&self, path: &str) -> Result<Arc<Node>> {
        if path.is_empty() {
            return Ok(self.root());
        }
        let (entries, key) = (self.entries.read(), key(path));
        match entries.get(&key) {
            Some(entry) => Ok(entry.node.clone()),
            None if entries.get(&self::key(&key.0)).is_some_and(|parent| !parent.node.is_folder()) => {
                Err(ErrorCode::NotDirectory)
            }
            None => Err(ErrorCode::NoEntry),
        }
    }

    /// The names in a folder, and their nodes.
    pub fn list(&self, path: &str) -> Vec<(String, Arc<Node>)> {
        let entries = self.entries.read();
        let inside = entries.range((path.to_owned(), String::new())..).take_while(|((folder, _), _)| folder == path);
        inside.map(|((_, name), entry)| (name.clone(), entry.node.clone())).collect()
    }

    /// Adds an entry and its missing parents, even to a read-only volume. With no `content`, the entry is a folder.
    pub fn add_with_parents(&self, path: &str, content: Option<Content>) -> Result<()> {
        if self.get(&key(path).0).is_err() {
            let mut missing = path.match_indices('/').map(|(end, _)| &path[..end]).filter(|it| self.get(it).is_err());
            missing.try_for_each(|folder| self.add(folder, Node::new(None)))?;
        }
        if content.is_none() && self.get(path).is_ok_and(|node| node.is_folder()) {
            return Ok(());
        }
        self.add(path, Node::new(content))
    }

    pub fn create_folder(&self, path: &str) -> Result<()> {
        if self.get(path).is_ok() {
            return Err(ErrorCode::Exist);
        }
        self.check_writable()?;
        self.add(path, Node::new(None))
    }

    pub fn create_file(&self, path: &str) -> Result<Arc<Node>> {
        self.check_writable()?;
        let charge = self.budget.charge(0).map_err(|_| ErrorCode::InsufficientSpace)?;
        let written = WritableFile { bytes: Vec::new(), modified: SystemTime::now(), charge };
        let node = Node::new(Some(Content::Writable(Mutex::new(written))));
        self.add(path, node.clone()).map(|()| node)
    }

    /// `is_folder` says what the caller expects to remove.
    pub fn remove(&self, path: &str, is_folder: bool) -> Result<()> {
        self.check_writable()?;
        self.check_removable(path, is_folder)?;
        self.entries.write().remove(&key(path));
        Ok(())
    }

    /// Moves `from` to `to`. A file may replace a file there, and a folder may replace an empty folder.
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.check_writable()?;
        let node = self.get(from)?;
        if from == to {
            return Ok(());
        } else if from.is_empty() || to.starts_with(&format!("{from}/")) {
            return Err(ErrorCode::Invalid);
        }
        match self.check_removable(to, node.is_folder()) {
            Err(ErrorCode::NoEntry) => self.check_parent(to)?,
            checked => checked?,
        }
        // All new entries are made before any old one goes, so a failure changes nothing.
        let (mut moved, mut left) = (Vec::new(), vec![(from.to_owned(), node)]);
        while let Some((old, node)) = left.pop() {
            left.extend(self.list(&old).into_iter().map(|(name, node)| (format!("{old}/{name}"), node)));
            let new = format!("{to}{}", &old[from.len()..]);
            moved.push((key(&old), key(&new), self.entry(&new, node)?));
        }
        let mut entries = self.entries.write();
        for (old, new, entry) in moved {
            entries.remove(&old);
            entries.insert(new, entry);
        }
        Ok(())
    }

    pub fn check_writable(&self) -> Result<()> {
        if self.is_writable { Ok(()) } else { Err(ErrorCode::ReadOnly) }
    }

    fn add(&self, path: &str, node: Arc<Node>) -> Result<()> {
        self.check_parent(path)?;
        if self.get(path).is_ok() {
            return Err(ErrorCode::Exist);
        }
        let entry = self.entry(path, node)?;
        self.entries.write().insert(key(path), entry);
        Ok(())
    }

    fn entry(&self, path: &str, node: Arc<Node>) -> Result<Entry> {
        if path.len() > MAX_PATH {
            return Err(ErrorCode::NameTooLong);
        }
        let charge = self.budget.charge(ENTRY_OVERHEAD + path.len()).map_err(|_| ErrorCode::InsufficientSpace)?;
        Ok(Entry { node, _charge: charge })
    }

    fn check_parent(&self, path: &str) -> Result<()> {
        if self.get(&key(path).0)?.is_folder() { Ok(()) } else { Err(ErrorCode::NotDirectory) }
    }

    fn check_removable(&self, path: &str, is_folder: bool) -> Result<()> {
        match (self.get(path)?.is_folder(), is_folder) {
            (true, false) => Err(ErrorCode::IsDirectory),
            (false, true) => Err(ErrorCode::NotDirectory),
            (true, true) if path.is_empty() => Err(ErrorCode::Busy),
            (true, true) if !self.list(path).is_empty() => Err(ErrorCode::NotEmpty),
            _ => Ok(()),
        }
    }
}

fn key(path: &str) -> (String, String) {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    (folder.into(), name.into())
}

impl Node {
    fn new(content: Option<Content>) -> Arc<Self> {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { number: LAST.fetch_add(1, Relaxed) + 1, content })
    }

    pub fn is_folder(&self) -> bool {
        self.content.is_none()
    }
}

impl WritableFile {
    /// Truncates the file, or extends it with zeros.
    pub fn resize(&mut self, length: u64) -> Result<()> {
        let length = usize::try_from(length).map_err(|_| ErrorCode::FileTooLarge)?;
        self.charge.set(length).map_err(|_| ErrorCode::InsufficientSpace)?;
        let is_shorter = length < self.bytes.len();
        self.bytes.resize(length, 0);
        if is_shorter {
            self.bytes.shrink_to_fit();
        }
        self.modified = SystemTime::now();
        Ok(())
    }

    /// Writes at `offset`, or appends if there is none.
    pub fn write(&mut self, offset: Option<u64>, bytes: &[u8]) -> Result<()> {
        let length = self.bytes.len() as u64;
        let start = offset.unwrap_or(length);
        if !bytes.is_empty() {
            self.resize(start.saturating_add(bytes.len() as u64).max(length))?;
            self.bytes[start as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(())
    }
}
