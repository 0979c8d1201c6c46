//! Records the files of granted folders that an attempt uses, each as it was before its first use. A replay runs on
//! copies of them, so that it can write too and still changes nothing.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use anyhow::Context as _;

use super::format::RecordedFile;
use super::recorder::MAX_RECORDED;
use super::replayer::Halt;
use super::tape::{Mode, Tape};
use crate::config::Folder;

type Files = BTreeMap<(usize, String), RecordedFile>;

/// What a guest is about to do with a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileUse {
    /// Look at its type, size and time.
    Look,
    /// Read it, or the file as a whole is moved.
    Read,
    List,
    /// Create, overwrite or remove it.
    Change,
}

impl Tape {
    /// Call this before the guest uses `path`, which is relative to the granted folder with that number. It fails in a
    /// replay whose recording lacks what the guest would see.
    pub async fn before_file_use(&self, folder: usize, path: &Path, how: FileUse) -> Result<(), Halt> {
        // A path that leaves its folder is refused anyway.
        let Some(path) = normalize(path) else { return Ok(()) };
        if let Mode::Replaying(replayer) = &mut *self.mode() {
            if how == FileUse::Change {
                // What the guest reads there from now on is its own work.
                let known = replayer.inputs.files.entry((folder, path)).or_insert(RecordedFile::Absent);
                if matches!(known, RecordedFile::File { .. }) {
                    *known = RecordedFile::Absent;
                }
            } else if !is_known(&replayer.inputs.files, folder, &path, how) {
                let guest = Path::new(&self.grants.config.dirs[folder].guest).join(path);
                let halt = replayer.missing(format!("read {}", guest.display()));
                return Err(replayer.halt.insert(halt).clone());
            }
            return Ok(());
        }
        let tape = self.clone();
        // This fails only if the closure panics, which the panic hook logs.
        let _ = tokio::task::spawn_blocking(move || tape.keep(folder, &path, how)).await;
        Ok(())
    }

    /// Records all that the granted folders hold, for a guest whose uses of files the node does not see.
    pub async fn keep_all_files(&self) {
        let tape = self.clone();
        let keep_all = move || {
            for (number, Folder { host, .. }) in tape.grants.config.dirs.iter().enumerate() {
                for entry in walkdir::WalkDir::new(host).into_iter().flatten() {
                    let path = entry.path().strip_prefix(host).ok().and_then(normalize);
                    if path.is_some_and(|path| !tape.keep(number, &path, FileUse::Read)) {
                        return;
                    }
                }
            }
        };
        // As above.
        let _ = tokio::task::spawn_blocking(keep_all).await;
    }

    /// Gives false once the recording is full. It blocks.
    fn keep(&self, folder: usize, path: &str, how: FileUse) -> bool {
        match &mut *self.mode() {
            Mode::Recording(recorder) if !recorder.inputs.is_cut => {
                let is_changed = recorder.changed_files.contains(&(folder, path.into()));
                if how == FileUse::Change && !is_changed && recorder.admit(path.len()) {
                    recorder.changed_files.insert((folder, path.into()));
                }
                if is_changed || is_known(&recorder.inputs.files, folder, path, how) {
                    return true;
                }
            }
            _ => return false,
        }
        let root = &self.grants.config.dirs[folder].host;
        let found = inspect(root, path, how);
        if matches!(found, RecordedFile::Folder { is_listed: true }) {
            let names = fs::read_dir(root.join(path)).into_iter().flatten().flatten().map(|entry| entry.file_name());
            let mut children = names.filter_map(|name| normalize(&Path::new(path).join(name)));
            if !children.all(|child| self.keep(folder, &child, FileUse::Look)) {
                return false;
            }
        }
        // What a guest changes may be a new file, whose folder must exist in the replay too.
        if let Some(parent) =
            Path::new(path).parent().and_then(Path::to_str).filter(|_| matches!(found, RecordedFile::Absent))
        {
            self.keep(folder, parent, FileUse::Look);
        }
        let size = if let RecordedFile::File { content: Some(content), .. } = &found { content.len() } else { 0 };
        let Mode::Recording(recorder) = &mut *self.mode() else { return false };
        recorder.admit(path.len() + size).then(|| recorder.inputs.files.insert((folder, path.into()), found)).is_some()
    }
}

/// Whether `files` has all that a guest learns by that use of `path`.
fn is_known(files: &Files, folder: usize, path: &str, how: FileUse) -> bool {
    let find = |path: &Path| files.get(&(folder, path.to_string_lossy().into_owned()));
    match (find(path.as_ref()), how) {
        (Some(RecordedFile::File { content: None, .. }), FileUse::Read) => false,
        (Some(RecordedFile::Folder { is_listed }), FileUse::List) => *is_listed,
        (Some(_), _) => true,
        // The path did not exist if its folder was listed without it, or did not exist itself.
        (None, _) => {
            let nearest = Path::new(path).ancestors().find_map(find);
            matches!(nearest, Some(RecordedFile::Absent | RecordedFile::Folder { is_listed: true }))
        }
    }
}

/// What cannot be read counts as absent, and so does a link out of the folder, which the guest cannot follow either.
fn inspect(root: &Path, path: &str, how: FileUse) -> RecordedFile {
    let read = || -> io::Result<_> {
        let real = root.join(path).canonicalize()?;
        let found = fs::metadata(&real)?;
        Ok(if !real.starts_with(root.canonicalize()?) {
            RecordedFile::Absent
        } else if found.is_dir() {
            RecordedFile::Folder { is_listed: how == FileUse::List }
        } else {
            let mut content = None;
            if how == FileUse::Read && found.is_file() {
                File::open(real)?.take(MAX_RECORDED as u64).read_to_end(content.insert(Vec::new()))?;
            }
            RecordedFile::File { size: found.len(), modified: found.modified()?, content }
        })
    };
    read().unwrap_or(RecordedFile::Absent)
}

/// Resolves `.` and `..`. Gives none for a path that leads out of its folder.
fn normalize(path: &Path) -> Option<String> {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => normal.push(name),
            Component::CurDir => {}
            Component::ParentDir if normal.pop() => {}
            _ => return None,
        }
    }
    normal.into_os_string().into_string().ok()
}

/// Writes the recorded files into `folders`. One that the guest only looked at gets its size and no data.
pub(super) fn restore(files: &Files, folders: &[Folder]) -> anyhow::Result<()> {
    folders.iter().try_for_each(|folder| fs::create_dir_all(&folder.host))?;
    for ((number, path), recorded) in files {
        let place = folders.get(*number).zip(normalize(path.as_ref())).map(|(folder, path)| folder.host.join(path));
        let place = place.context("the recording is damaged: it has a file outside its folders")?;
        let write = || match recorded {
            RecordedFile::Absent => Ok(()),
            RecordedFile::Folder { .. } => fs::create_dir_all(&place),
            RecordedFile::File { size, modified, content } => {
                fs::create_dir_all(place.with_file_name(""))?;
                fs::write(&place, content.as_deref().unwrap_or_default())?;
                let file = File::options().write(true).open(&place)?;
                file.set_len(*size).and_then(|()| file.set_modified(*modified))
            }
        };
        write().with_context(|| format!("cannot make a copy of the recorded file {path:?}"))?;
    }
    Ok(())
}
