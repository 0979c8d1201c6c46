//! The grants that a guest finds through WASI: its folders and its environment.

use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

use super::Grants;
use crate::config::Folder;

impl Grants {
    pub fn set_environment(&self, wasi: &mut WasiCtxBuilder) {
        for (name, value) in self.variables() {
            wasi.env(name, value);
        }
    }

    /// Opens the granted folders for the guest. wasmtime resolves each path beneath its folder, so neither `..` nor a
    /// symlink leads out.
    pub fn open_folders(&self, wasi: &mut WasiCtxBuilder) -> wasmtime::Result<()> {
        for Folder { host, guest, write } in &self.config.dirs {
            let mut open = || -> wasmtime::Result<()> {
                if *write && !host.exists() {
                    thallo_core::private::create_folder(host)?;
                }
                let permissions = if *write { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
                wasi.preopened_dir(host, guest, permissions).map(drop)
            };
            open().map_err(|error| wasmtime::format_err!("{}: {}: {error}", self.key("dirs"), host.display()))?;
        }
        Ok(())
    }
}
