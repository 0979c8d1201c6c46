//! Remembers the jobs that a bulk action has found, in a temporary file, so that millions take little memory.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use crate::job::{Job, JobId, Spec};
use crate::store::Store;
use crate::{Error, Result};

/// Up to this size, no file is made.
const MAX_BYTES_IN_MEMORY: usize = 4 << 20;

/// What is kept of a job between finding and amending it. The spec has no payload and no headers.
#[derive(Serialize, Deserialize)]
pub(super) struct Target {
    pub id: JobId,
    pub spec: Spec,
}

impl From<Job> for Target {
    fn from(Job { id, mut spec, .. }: Job) -> Self {
        (spec.payload, spec.options.headers) = Default::default();
        Self { id, spec }
    }
}

impl Target {
    /// How many callers wait for it.
    pub fn depth(&self) -> u32 {
        self.spec.options.caller.as_ref().map_or(0, |caller| caller.depth)
    }
}

/// Batches of targets. Those of the highest rank come back first, and those of one rank in reverse order.
pub(super) struct TargetStack {
    file: SpooledTempFile,
    /// By rank and start in the file: each batch's shard and size.
    batches: BTreeMap<(u32, u64), (Arc<Store>, usize)>,
    /// Where the last batch ends.
    end: u64,
}

impl TargetStack {
    pub fn new() -> Self {
        Self { file: tempfile::spooled_tempfile(MAX_BYTES_IN_MEMORY), batches: BTreeMap::new(), end: 0 }
    }

    /// Push every batch before the first pop.
    pub fn push(&mut self, rank: u32, store: Arc<Store>, targets: &[Target]) -> Result<()> {
        let bytes = bincode::serde::encode_to_vec(targets, bincode::config::standard()).map_err(io::Error::other);
        let size = bytes.and_then(|bytes| self.file.write_all(&bytes).map(|()| bytes.len())).map_err(file_error)?;
        self.batches.insert((rank, self.end), (store, size));
        self.end += size as u64;
        Ok(())
    }

    pub fn pop(&mut self) -> Result<Option<(Arc<Store>, Vec<Target>)>> {
        let Some(((_, start), (store, size))) = self.batches.pop_last() else { return Ok(None) };
        Ok(Some((store, self.read(start, size).map_err(file_error)?)))
    }

    fn read(&mut self, start: u64, size: usize) -> io::Result<Vec<Target>> {
        let mut bytes = vec![0; size];
        self.file.seek(SeekFrom::Start(start))?;
        self.file.read_exact(&mut bytes)?;
        Ok(bincode::serde::decode_from_slice(&bytes, bincode::config::standard()).map_err(io::Error::other)?.0)
    }
}

fn file_error(error: io::Error) -> Error {
    Error::Refused(format!("cannot keep the list of matching jobs in {}: {error}", std::env::temp_dir().display()))
}
