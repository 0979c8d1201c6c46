//! Keeps guests from creating symbolic links.
//!
//! A guest cannot follow a link out of its folder, but the node and other programs do. If one grant lies inside
//! another that is writable, a guest could replace it with a link, and the node would then open the store for it.

use super::guest::Guest;

/// `ErrorCode::NotPermitted`, as preview 1 numbers it.
const NOT_PERMITTED: i32 = 63;

/// Replaces `path_symlink` for core modules, so call this after WASI has been added to the linker. `files::link` does
/// the same for components.
pub fn forbid(modules: &mut wasmtime::Linker<Guest>) -> wasmtime::Result<()> {
    let refuse = |_: i32, _: i32, _: i32, _: i32, _: i32| NOT_PERMITTED;
    modules.allow_shadowing(true).func_wrap("wasi_snapshot_preview1", "path_symlink", refuse)?;
    Ok(())
}
