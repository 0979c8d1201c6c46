//! Large files, kept in chunks so that no request holds up the others.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Result;
use crate::job::{Digest, JobId};
use crate::time::Timestamp;

/// The most bytes in one chunk.
pub const CHUNK: usize = 1 << 20;

#[async_trait::async_trait]
pub trait Blobs {
    /// Creates the blob if need be. The chunk replaces any other of its number.
    async fn write_chunk(&self, blob: &BlobId, number: u32, chunk: Bytes) -> Result<()>;

    async fn read_chunk(&self, blob: &BlobId, number: u32) -> Result<Option<Bytes>>;

    /// Every blob, in the order of their ids.
    async fn blobs(&self) -> Result<Vec<Blob>>;

    /// If it is cut short, what is left of the blob is still listed.
    async fn delete_blob(&self, blob: &BlobId) -> Result<()>;
}

/// Names one upload of a file, so that deleting an old copy cannot harm a new one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BlobId(pub(super) String);

impl BlobId {
    pub fn generate(digest: Digest) -> Self {
        Self(format!("{digest}.{}", JobId::generate()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Blob {
    pub id: BlobId,
    pub chunks: u32,
    /// When a chunk was last written.
    pub written_at: Timestamp,
}
