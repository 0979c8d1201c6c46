//! Follows one plugin's file in the folder.

use std::time::{Duration, Instant};

use thallo_core::job::Digest;

use super::folder::{self, PluginFile, Stamp};

/// Many tools replace a file by deleting it first, so one counts as removed only after this long.
pub const REMOVAL_GRACE: Duration = Duration::from_millis(500);

/// An error, with the digest of the file that caused it. The digest lets each new bad file be published, even if its
/// error reads the same.
pub type VersionError = (Option<Digest>, String);

#[derive(Default)]
pub struct WatchedFile {
    /// Whether there has been a file since the node started, and it has not been removed.
    present: bool,
    /// The file's stamp when it was last read.
    stamp: Option<Stamp>,
    /// The file was so new when it was last read that it may have changed again under the same stamp.
    recent: bool,
    digest: Option<Digest>,
    missing_since: Option<Instant>,
    /// Why the file did not load.
    pub error: Option<String>,
}

impl WatchedFile {
    /// Gives the file's content if it may have changed.
    pub async fn read(&mut self, file: PluginFile) -> Option<(Vec<u8>, Digest)> {
        (self.present, self.missing_since) = (true, None);
        let touched = self.stamp != Some(file.stamp);
        if !touched && !self.recent {
            return None;
        }
        (self.stamp, self.recent) = (Some(file.stamp), file.recent);
        match folder::read_with_digest(file.path).await {
            Ok((bytes, digest)) => (self.digest.replace(digest) != Some(digest) || touched).then_some((bytes, digest)),
            Err(error) => {
                // The cause may pass with no change to the file, so the next scan reads it again.
                (self.stamp, self.digest, self.error) = (None, None, Some(error.to_string()));
                None
            }
        }
    }

    /// Records a scan that did not find the file. Says whether the file now counts as removed.
    pub fn is_removed(&mut self) -> bool {
        if self.present && self.missing_since.get_or_insert_with(Instant::now).elapsed() >= REMOVAL_GRACE {
            *self = Self::default();
        }
        !self.present
    }

    pub fn awaits_removal(&self) -> bool {
        self.missing_since.is_some()
    }

    /// Has the next scan try the file again.
    pub fn forget_stamp(&mut self) {
        self.stamp = None;
    }

    pub fn current_error(&self) -> Option<VersionError> {
        Some((self.digest, self.error.clone()?))
    }
}
