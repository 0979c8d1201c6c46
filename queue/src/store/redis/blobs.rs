//! [`Blobs`]: a hash of chunks for each, and one hash that lists them.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{Redis, scripts};
use crate::store::{Blob, BlobId, Blobs, Result};
use crate::time::Timestamp;

#[async_trait::async_trait]
impl Blobs for Redis {
    async fn write_chunk(&self, BlobId(blob): &BlobId, number: u32, chunk: Bytes) -> Result<()> {
        self.run_making_room(&scripts::WRITE_CHUNK, ("", blob), |command| command.arg(blob).arg(number).arg(&chunk[..]))
            .await
    }

    async fn read_chunk(&self, BlobId(blob): &BlobId, number: u32) -> Result<Option<Bytes>> {
        let chunk: Option<Vec<u8>> = self.read("HGET", (self.keys.named("blob", blob), number)).await?;
        Ok(chunk.map(Bytes::from))
    }

    async fn blobs(&self) -> Result<Vec<Blob>> {
        let listed: BTreeMap<String, i64> = self.read("HGETALL", self.keys.of_shard("blobs")).await?;
        let mut blobs = Vec::new();
        for (id, written_at) in listed {
            let chunks = self.read("HLEN", self.keys.named("blob", &id)).await?;
            blobs.push(Blob { id: BlobId(id), chunks, written_at: Timestamp(written_at) });
        }
        Ok(blobs)
    }

    async fn delete_blob(&self, BlobId(blob): &BlobId) -> Result<()> {
        self.run(&scripts::DELETE_BLOB, ("", blob), |command| command.arg(blob)).await
    }
}
