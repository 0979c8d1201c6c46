//! Pushed files: a hash of chunks for each, and one hash that lists them.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::shard::SHARD_ONLY;
use super::{Redis, scripts};
use crate::Result;
use crate::cluster::BlobId;
use crate::store::Blob;
use crate::time::Timestamp;

impl Redis {
    pub async fn write_chunk(&self, blob: &BlobId, number: u32, chunk: Bytes) -> Result<()> {
        let blob = blob.as_str();
        self.run(&scripts::WRITE_CHUNK, SHARD_ONLY, |command| command.arg(blob).arg(number).arg(&chunk[..])).await
    }

    pub async fn read_chunk(&self, blob: &BlobId, number: u32) -> Result<Option<Bytes>> {
        let chunk: Option<Vec<u8>> = self.read("HGET", (self.keys.named("blob", blob.as_str()), number)).await?;
        Ok(chunk.map(Bytes::from))
    }

    pub async fn blobs(&self) -> Result<Vec<Blob>> {
        let listed: BTreeMap<String, i64> = self.read("HGETALL", self.keys.of_shard("blobs")).await?;
        let mut blobs = Vec::new();
        for (id, written_at) in listed {
            let chunks = self.read("HLEN", self.keys.named("blob", &id)).await?;
            blobs.push(Blob { id: id.into(), chunks, written_at: Timestamp(written_at) });
        }
        Ok(blobs)
    }

    /// Redis frees the memory in the background, so one request deletes all of a blob.
    pub async fn shrink_blob(&self, blob: &BlobId) -> Result<bool> {
        self.run(&scripts::DELETE_BLOB, SHARD_ONLY, |command| command.arg(blob.as_str())).await.map(|()| false)
    }
}
