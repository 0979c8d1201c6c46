//! The settings of a spool.

use std::path::PathBuf;

use thallo_core::producer;

/// A local file for jobs that cannot be sent yet. The processes of one machine may share it.
///
/// While it holds jobs for one store or source, a client of any other is refused.
#[derive(Clone, Debug)]
pub struct Spool(pub(super) producer::Spool);

impl Spool {
    /// The file is created if it does not exist.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(producer::Spool::at(path))
    }

    /// Jobs that would take the file past this size are refused. 256 MiB if unset.
    pub fn limit(self, bytes: u64) -> Self {
        Self(self.0.limit(bytes))
    }
}
