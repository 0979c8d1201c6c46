//! [`Blobs`]: a row for each chunk.

use bytes::Bytes;
use rusqlite::Row;

use super::Sqlite;
use super::tx::{Tx, value};
use crate::store::{Blob, BlobId, Blobs, Result};
use crate::time::Timestamp;

#[async_trait::async_trait]
impl Blobs for Sqlite {
    async fn write_chunk(&self, blob: &BlobId, number: u32, chunk: Bytes) -> Result<()> {
        let (blob, sql) = (blob.0.clone(), "INSERT OR REPLACE INTO chunks VALUES (?, ?, ?, ?)");
        self.writer.write(self.durability, move |tx| tx.run(sql, (blob, number, tx.now.0, &chunk[..])).map(drop)).await
    }

    async fn read_chunk(&self, blob: &BlobId, number: u32) -> Result<Option<Bytes>> {
        let (blob, sql) = (blob.0.clone(), "SELECT bytes FROM chunks WHERE blob = ? AND number = ?");
        Ok(self.reader.read(move |tx| tx.first(sql, (blob, number), value::<Vec<u8>>)).await?.map(Bytes::from))
    }

    async fn blobs(&self) -> Result<Vec<Blob>> {
        let sql = "SELECT blob, count(*), max(at) FROM chunks GROUP BY blob ORDER BY blob";
        let read =
            |row: &Row| Ok(Blob { id: BlobId(row.get(0)?), chunks: row.get(1)?, written_at: Timestamp(row.get(2)?) });
        self.reader.read(move |tx| tx.all(sql, [], read)).await
    }

    async fn delete_blob(&self, blob: &BlobId) -> Result<()> {
        // A few at a time, since SQLite visits every page that it frees.
        let sql = "DELETE FROM chunks WHERE rowid IN (SELECT rowid FROM chunks WHERE blob = ? LIMIT 4)";
        loop {
            let blob = blob.0.clone();
            if self.writer.write(self.durability, move |tx: &Tx| tx.run(sql, [blob])).await? == 0 {
                return Ok(());
            }
        }
    }
}
