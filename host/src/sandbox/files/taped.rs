//! Tells a guest's tape which paths of its granted folders the guest uses.

use std::path::PathBuf;

use wasmtime_wasi::p2::bindings::filesystem::types::OpenFlags;
use wasmtime_wasi::p2::{FsError, FsResult};

use crate::capability::recording::FileUse;
use crate::sandbox::guest::Guest;

/// A granted folder's number, and a path in it.
pub(super) type GrantedPath = (usize, PathBuf);

/// Call this before the guest uses `path`, which is relative to `handle`. It gives none unless there is a tape and the
/// handle is in a granted folder.
pub(super) async fn before_use(
    guest: &mut Guest,
    handle: u32,
    path: &str,
    how: FileUse,
) -> FsResult<Option<GrantedPath>> {
    let (Some(tape), Some((folder, parent))) =
        (guest.capabilities.tape.clone(), guest.files.granted_paths.get(&handle))
    else {
        return Ok(None);
    };
    let (folder, path) = (*folder, parent.join(path));
    tape.before_file_use(folder, &path, how).await.map_err(FsError::trap)?;
    Ok(Some((folder, path)))
}

/// Notes the path of a new handle. That may have the number of one that was closed.
pub(super) fn opened(guest: &mut Guest, handle: u32, path: Option<GrantedPath>) {
    match path.filter(|_| guest.capabilities.tape.is_some()) {
        Some(path) => _ = guest.files.granted_paths.insert(handle, path),
        None => _ = guest.files.granted_paths.remove(&handle),
    }
}

pub(super) fn use_of_opening(how: OpenFlags) -> FileUse {
    if how.intersects(OpenFlags::TRUNCATE | OpenFlags::EXCLUSIVE) { FileUse::Change } else { FileUse::Read }
}
