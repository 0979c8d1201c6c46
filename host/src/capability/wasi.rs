//! The grants that a guest finds through WASI: its folders and its environment.

use std::io;

use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

use super::{Error, Grants};
use crate::config::Folder;

impl Grants {
    pub fn set_environment(&self, wasi: &mut WasiCtxBuilder) {
        for (name, value) in &self.config.env {
            wasi.env(&name.0, &value.0);
        }
    }

    /// wasmtime resolves each path beneath its folder, so neither `..` nor a symlink leads out.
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

/// For `thallo check`, which creates nothing.
pub(super) fn check(folder: &Folder) -> Result<String, Error> {
    let shown = folder.host.display();
    let tried = match std::fs::read_dir(&folder.host) {
        Err(error) if folder.write && error.kind() == io::ErrorKind::NotFound => Ok("will be created"),
        Err(error) => Err(error),
        Ok(_) if folder.write => tempfile::tempfile_in(&folder.host).map(|_| "can be written"),
        Ok(_) => Ok("can be read"),
    };
    tried.map(|state| format!("{shown} {state}")).map_err(|error| Error::Failed(format!("{shown}: {error}")))
}
