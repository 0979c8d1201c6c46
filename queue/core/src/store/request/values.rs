//! The bytes that a store keeps beside jobs: plugins' state, and pushed files.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::cluster::BlobId;
use crate::job::JobId;
use crate::time::Timestamp;

/// A pushed file is stored in chunks of at most this many bytes, so that no request holds up the others.
pub const MAX_CHUNK_BYTES: usize = 1 << 20;

/// Tells one write of a key from every other. An absent key has the default version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version(pub i64);

impl Version {
    /// Versions are random, since a counter could repeat after a failover that lost writes.
    pub(crate) fn generate() -> Self {
        Self(fastrand::i64(1..))
    }
}

/// The value of a key of a plugin's state.
#[derive(Clone, Debug, PartialEq)]
pub struct Versioned {
    pub version: Version,
    pub value: Bytes,
}

/// Orders the jobs that reserve keys of state. The lowest number goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seniority(pub i64);

impl Seniority {
    /// The job that was enqueued first is the most senior. Its id decides within one millisecond.
    pub fn of(id: &JobId, enqueued_at: Timestamp) -> Self {
        Self(enqueued_at.0 * 1000 + id.bytes().fold(0, |hash, byte| (hash * 31 + i64::from(byte)) % 997))
    }
}

/// A pushed file, or as much of it as has been written.
#[derive(Clone, Debug, PartialEq)]
pub struct Blob {
    pub id: BlobId,
    pub chunks: u32,
    /// When a chunk was last written.
    pub written_at: Timestamp,
}
