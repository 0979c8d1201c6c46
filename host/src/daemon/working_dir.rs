//! The working folder as the shell named it, which may lead through a link such as `/srv/app/current`.
//!
//! The system resolves such a link once, when the folder is entered. A reload enters it again, so that
//! relative paths lead to the release that the link names by then.

use std::env;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

pub(super) struct WorkingDir(Option<PathBuf>);

impl WorkingDir {
    /// Takes the name from `PWD`, unless that leads to another folder. It does if the parent process changed its
    /// folder and did not update the variable.
    pub fn at_start() -> Self {
        let identity = |path: &Path| path.metadata().ok().map(|folder| (folder.dev(), folder.ino()));
        let named = env::var_os("PWD").map(PathBuf::from);
        Self(named.filter(|named| named.is_absolute() && identity(named) == identity(Path::new("."))))
    }

    /// Enters the folder anew and runs `reload`. If that fails, the node goes back to where it was.
    pub async fn reenter<T>(&self, reload: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        let Some(named) = &self.0 else { return reload.await };
        let previous = File::open(".");
        env::set_current_dir(named).with_context(|| format!("cannot enter {}", named.display()))?;
        let reloaded = reload.await;
        if reloaded.is_err() {
            match previous {
                Ok(previous) => {
                    rustix::process::fchdir(previous).context("cannot go back to the earlier working folder")?
                }
                Err(error) => tracing::warn!("cannot go back to the earlier working folder: {error}"),
            }
        }
        reloaded
    }
}
