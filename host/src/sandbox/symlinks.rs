//! Keeps guests from creating symbolic links.
//!
//! A guest cannot follow a link out of its folder, but the node and other programs do. If one grant lies inside
//! another that is writable, a guest could replace it with a link, and the node would then open the store for it.

use wasmtime::component::{self, Resource};
use wasmtime_wasi::filesystem::Descriptor;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

use super::guest::Guest;

/// At the version that wasmtime defines. A test fails if they differ.
const FILESYSTEM: &str = "wasi:filesystem/types@0.2.12";
/// `ErrorCode::NotPermitted`, as preview 1 numbers it.
const NOT_PERMITTED: i32 = 63;

/// Replaces WASI's own definitions, which both linkers must have already.
pub fn forbid(
    components: &mut component::Linker<Guest>,
    modules: &mut wasmtime::Linker<Guest>,
) -> wasmtime::Result<()> {
    components
        .allow_shadowing(true)
        .instance(FILESYSTEM)?
        .func_wrap("[method]descriptor.symlink-at", |_, _: (Resource<Descriptor>, String, String)| {
            Ok((Err::<(), _>(ErrorCode::NotPermitted),))
        })?;
    let refuse = |_: i32, _: i32, _: i32, _: i32, _: i32| NOT_PERMITTED;
    modules.allow_shadowing(true).func_wrap("wasi_snapshot_preview1", "path_symlink", refuse)?;
    Ok(())
}
