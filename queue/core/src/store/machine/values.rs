//! The bytes that a store keeps beside jobs: plugins' state, and pushed files.

use std::ops::Bound;

use bytes::Bytes;

use super::effects::state_row_key;
use super::{ChunkRow, Reservation, Scan, Transaction};
use crate::Result;
use crate::cluster::BlobId;
use crate::job::{JobId, PluginName, StateKey};
use crate::store::request::{Blob, MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, Seniority, Version, Versioned};

/// A database may visit every page that it frees, so one transaction deletes only this many chunks.
const CHUNKS_DELETED_AT_ONCE: usize = 4;

impl Transaction<'_> {
    pub fn read_state(&mut self, plugin: &PluginName, key: &StateKey) -> Result<Option<Versioned>> {
        self.read(state_row_key(plugin, key))
    }

    pub fn reserve_state(
        &mut self,
        plugin: &PluginName,
        key: &StateKey,
        id: &JobId,
        seniority: Seniority,
    ) -> Result<Option<Versioned>> {
        let key = state_row_key(plugin, key);
        let senior = self.read::<Reservation>(key.clone())?.filter(|other| other.seniority < seniority);
        let is_taken = match senior {
            Some(other) => self.find_job(&other.job)?.is_some_and(|job| other.is_held_by(&job)),
            None => false,
        };
        let running = self.find_job(id)?.filter(|job| job.position.holder().is_some());
        if let Some(claimed_at) = running.and_then(|job| job.position.at).filter(|_| !is_taken) {
            self.write(key.clone(), Reservation { job: id.clone(), claimed_at, seniority })?;
        }
        self.read(key)
    }

    pub fn write_state(&mut self, plugin: &PluginName, key: &StateKey, value: Option<Bytes>) -> Result<bool> {
        let key = state_row_key(plugin, key);
        let existed = self.tables.state_versions(std::slice::from_ref(&key))? != [Version::default()];
        self.write_all(vec![(key, value.map(|value| Versioned { version: Version::generate(), value }))])?;
        Ok(existed)
    }

    pub fn list_state(
        &mut self,
        plugin: &PluginName,
        prefix: &str,
        after: Option<StateKey>,
    ) -> Result<Vec<(StateKey, Bytes)>> {
        let from = match after {
            Some(after) => Bound::Excluded(state_row_key(plugin, &after)),
            None => Bound::Included((plugin.clone(), prefix.into())),
        };
        // UTF-8 never holds the byte 0xff, so this is past every key with the prefix.
        let to = Bound::Excluded((plugin.clone(), [prefix.as_bytes(), &[0xff]].concat()));
        let scan = Scan { max_rows: MAX_REQUEST_JOBS, max_bytes: MAX_REQUEST_BYTES, ..Scan::of((from, to)) };
        let rows = self.scan::<Versioned>(scan)?.into_iter();
        rows.map(|((_, key), row)| Ok((String::from_utf8_lossy(&key).parse()?, row.value))).collect()
    }

    pub fn write_chunk(&mut self, blob: &BlobId, number: u32, bytes: Bytes) -> Result<()> {
        self.write((blob.clone(), number), ChunkRow { written_at: self.now, bytes })
    }

    pub fn read_chunk(&mut self, blob: &BlobId, number: u32) -> Result<Option<Bytes>> {
        Ok(self.read::<ChunkRow>((blob.clone(), number))?.map(|chunk| chunk.bytes))
    }

    pub fn blobs(&mut self) -> Result<Vec<Blob>> {
        self.tables.blobs()
    }

    /// Deletes some of a blob. Says whether more of it may be left.
    pub fn shrink_blob(&mut self, blob: &BlobId) -> Result<bool> {
        Ok(self.tables.delete_chunks(blob, CHUNKS_DELETED_AT_ONCE)? == CHUNKS_DELETED_AT_ONCE)
    }
}
