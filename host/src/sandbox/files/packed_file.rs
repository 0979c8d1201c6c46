//! One file of the archive that a plugin carries. It stays compressed until a guest reads it.

use std::io::Read;
use std::sync::{Arc, Once};

use anyhow::ensure;
use bytes::Bytes;
use flate2::bufread::DeflateDecoder;
use rawzip::{ZipArchiveEntryWayfinder, ZipSliceArchive};

pub struct PackedFile {
    pub archive: Arc<ZipSliceArchive<Vec<u8>>>,
    pub place: ZipArchiveEntryWayfinder,
    pub is_deflated: bool,
    pub size: usize,
    pub log_damage: Once,
}

impl PackedFile {
    /// Gives exactly `size` bytes, whatever the compressed data would expand to.
    pub fn unpack(&self) -> anyhow::Result<Bytes> {
        let entry = self.archive.get_entry(self.place)?;
        let data: Box<dyn Read> =
            if self.is_deflated { Box::new(DeflateDecoder::new(entry.data())) } else { Box::new(entry.data()) };
        let mut bytes = Vec::with_capacity(self.size);
        // The extra byte makes the reader reach the end, where it checks the checksum.
        entry.verifying_reader(data).take(self.size as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() == self.size, "it is not of its stated size");
        Ok(bytes.into())
    }
}
