//! Keeps the files that Thallo creates from the machine's other users, whatever the umask.
//!
//! A file is its owner's alone, unless its folder is set up for sharing: the folder's group may write
//! there, and the folder has the set-group-ID bit or is closed to all others. Then the group may use it too.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown, lchown};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

const SET_GROUP_ID: u32 = 0o2000;
const GROUP: u32 = 0o070;
const GROUP_READ: u32 = 0o040;
const GROUP_WRITE: u32 = 0o020;
const OTHERS: u32 = 0o007;
const OTHERS_WRITE: u32 = 0o002;

/// Creates an empty file, unless there is one.
pub fn create_file(path: &Path) -> io::Result<()> {
    create(path, |file| match sharing_group(path) {
        Some(group) if fchown(file, None, Some(group)).is_ok() => file.set_permissions(Permissions::from_mode(0o660)),
        _ => Ok(()),
    })
}

/// Opens a file that is only there to be locked. Whoever may use the file `guarded` may use it.
pub fn open_lock(path: &Path, guarded: &Path) -> io::Result<File> {
    let model = fs::metadata(guarded)?;
    create(path, |file| {
        // A file that root creates would shut out the owner of `guarded`, so it is given to that owner. For any other
        // user this may fail, which is fine: only root can give a file away.
        let _ = fchown(file, Some(model.uid()), None);
        Ok(())
    })?;
    copy_access(&model, path);
    File::open(path)
}

/// Creates a folder, and those above it that are missing.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let first_missing = path.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()).last();
    let is_shared = first_missing.and_then(sharing_group).is_some();
    DirBuilder::new().recursive(true).mode(if is_shared { 0o770 } else { 0o700 }).create(path)
}

/// Takes other users' access to a file away, if the file exists. Those of `companions` that exist get the same group
/// and mode.
pub fn restrict_file(path: &Path, companions: &[PathBuf]) {
    let Ok(found) = fs::symlink_metadata(path) else { return };
    // SQLite never creates a file that its group can write, and members who can only read cannot use a store. So in a
    // shared folder, a group that may read is allowed to write too.
    let is_shared = sharing_group(path) == Some(found.gid()) && found.mode() & GROUP_READ != 0;
    set_mode(path, &found, restricted(found.mode() | if is_shared { GROUP_WRITE } else { 0 }));
    if let Ok(model) = fs::metadata(path) {
        companions.iter().for_each(|companion| copy_access(&model, companion));
    }
}

/// If other users have access to a folder, takes it away there and on all that the folder holds. What cannot be listed
/// is skipped: it belongs to another user, so its mode could not be changed either.
pub fn restrict_folder(path: &Path) {
    let Ok(found) = fs::symlink_metadata(path) else { return };
    if found.mode() & OTHERS != 0 && !found.is_symlink() {
        set_mode(path, &found, restricted(found.mode()));
        fs::read_dir(path).into_iter().flatten().flatten().for_each(|entry| restrict_folder(&entry.path()));
    }
}

fn create(path: &Path, prepare: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    // Closing any handle to a file drops all of this process's SQLite locks on it. So a thread that
    // finds the file must not go on to open it as a database until the one that created it has closed it.
    static CREATING: Mutex<()> = Mutex::new(());
    let _guard = CREATING.lock();
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Ok(file) => prepare(&file),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

/// The group with which the folder around `path` is shared, if it is.
fn sharing_group(path: &Path) -> Option<u32> {
    let folder = fs::metadata(std::path::absolute(path).ok()?.parent()?).ok()?;
    let has = |bits| folder.mode() & bits != 0;
    (has(GROUP_WRITE) && !has(OTHERS_WRITE) && (has(SET_GROUP_ID) || !has(OTHERS))).then_some(folder.gid())
}

/// `mode` without access for other users. If they had access and the group cannot write, the group loses its access
/// too, since that came from the umask and not from anybody's choice.
fn restricted(mode: u32) -> u32 {
    if mode & OTHERS != 0 && mode & GROUP_WRITE == 0 { mode & !(GROUP | OTHERS) } else { mode & !OTHERS }
}

/// Gives the file at `path` the group and mode of `model`. A member of the group who creates a file gives it their own
/// primary group, which would shut out the other members.
fn copy_access(model: &Metadata, path: &Path) {
    let Some(found) = fs::symlink_metadata(path).ok().filter(Metadata::is_file) else { return };
    let has_group = found.gid() == model.gid() || lchown(path, None, Some(model.gid())).is_ok();
    set_mode(path, &found, restricted(model.mode()) & if has_group { !0 } else { !GROUP });
}

/// Sets the mode. A failure is no error, since only a file's owner can do this and others must still be able to use the
/// file. It is logged if it leaves the file open to other users.
fn set_mode(path: &Path, found: &Metadata, mode: u32) {
    if found.mode() != mode
        && let Err(error) = fs::set_permissions(path, Permissions::from_mode(mode))
        && error.kind() != ErrorKind::NotFound
        && found.mode() & OTHERS != 0
    {
        tracing::warn!("{} is open to other users until its owner runs `chmod o=` on it: {error}", path.display());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o777
    }

    #[test]
    fn only_a_folder_that_is_set_up_for_sharing_lets_its_group_in() {
        for (folder_mode, is_shared) in
            [(0o700, false), (0o755, false), (0o775, false), (0o2777, false), (0o770, true), (0o2775, true)]
        {
            let folder = tempfile::tempdir().unwrap();
            fs::set_permissions(&folder, Permissions::from_mode(folder_mode)).unwrap();
            let [new, old, log, lock] = ["new", "old", "old-wal", "old.lock"].map(|name| folder.path().join(name));
            create_file(&new).unwrap();
            for file in [&old, &log] {
                File::create(file).unwrap().set_permissions(Permissions::from_mode(0o644)).unwrap();
            }
            restrict_file(&old, std::slice::from_ref(&log));
            open_lock(&lock, &old).unwrap();
            let expected = if is_shared { 0o660 } else { 0o600 };
            assert_eq!([new, old, log, lock].map(|file| mode(&file)), [expected; 4], "{folder_mode:o}");
        }
    }

    #[test]
    fn a_group_that_was_let_in_on_purpose_stays() {
        assert_eq!([0o640, 0o660, 0o664, 0o644, 0o755].map(restricted), [0o640, 0o660, 0o660, 0o600, 0o700]);
    }
}
