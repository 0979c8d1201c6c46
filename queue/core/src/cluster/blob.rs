//! Names a pushed file in a store.

use serde::{Deserialize, Serialize};

use crate::job::{Digest, JobId};

/// Each upload of a file has an id of its own, so that deleting an old copy cannot harm a new one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BlobId(String);

impl BlobId {
    pub fn generate(digest: Digest) -> Self {
        Self(format!("{digest}.{}", JobId::generate()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for BlobId {
    fn from(id: String) -> Self {
        Self(id)
    }
}
