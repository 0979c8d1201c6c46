//! The file itself: its released format, and what is wrong with a file that is refused.
//!
//! A released fixture never changes. To write that of a new format, raise `FORMAT` and run
//! `cargo test -p thallo-core --all-features write_export_fixture -- --ignored`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::NamedTempFile;
use thallo_core::Result;
use thallo_core::store::Store;
use thallo_core::store::transfer::{Reader, Summary, check, export, import};

use super::{assert_fails_with, batches, contents, everything, exported, kinds};
use crate::harness::*;

const FORMAT: u8 = 1;

fn fixture(format: u8) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../tests/fixtures/export-{format}"))
}

#[tokio::test]
#[ignore = "writes a fixture"]
async fn write_export_fixture() {
    let shard = Shard::sqlite().await;
    everything::fill(&shard).await;
    export(&shard, None, fs::File::create_new(fixture(FORMAT)).unwrap()).await.unwrap();
}

#[tokio::test]
async fn the_export_of_each_release_can_be_imported() {
    for format in 1..=FORMAT {
        // Remembered ids and tombstones last for days, so this store's clock stays at the time of the export.
        let then = check(&fixture(format)).await.unwrap().exported_at;
        let shard = Shard::of(Store::in_memory(Arc::new(move || then)));
        import(&shard, &fixture(format)).await.unwrap();
        everything::check(&shard).await;
    }
}

async fn import_bytes(shard: &Shard, bytes: &[u8]) -> Result<Summary> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    import(shard, file.path()).await
}

fn read_all(bytes: &[u8]) -> Result<Vec<thallo_core::store::transfer::Batch>> {
    let mut reader = Reader::new(bytes, "the file")?;
    std::iter::from_fn(|| reader.next_batch().transpose()).collect()
}

#[test]
fn a_file_that_is_cut_short_at_any_byte_is_refused() {
    let whole = fs::read(fixture(FORMAT)).unwrap();
    for length in 0..whole.len() {
        assert_fails_with(read_all(&whole[..length]), "the file is cut short");
    }
}

#[test]
fn a_file_with_any_byte_changed_is_refused_or_still_holds_the_same() {
    let (whole, expected) = (fs::read(fixture(FORMAT)).unwrap(), batches(&fixture(FORMAT)));
    for at in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[at] ^= 1 << (at % 8);
        // Some bytes say nothing of the contents, such as the time in the header of gzip.
        assert!(read_all(&bytes).ok().is_none_or(|read| read == expected), "byte {at}");
    }
}

#[tokio::test]
async fn a_bad_file_is_refused_before_anything_is_written() {
    let whole = fs::read(fixture(FORMAT)).unwrap();
    let mut wrong_checksum = whole.clone();
    wrong_checksum[whole.len() - 6] ^= 1;
    let newer = [format!("thallo export {}\n", FORMAT + 1).as_bytes(), b"anything"].concat();
    for kind in kinds() {
        let shard = (kind.shard)().await;
        let empty = contents(&shard).await;
        for (bytes, words) in [
            (&whole[..whole.len() - 1], "is cut short"),
            (&wrong_checksum, "is damaged"),
            (&whole.repeat(2), "goes on after its end"),
            (&newer, "upgrade Thallo"),
            (b"SQLite format 3\0", "is not a file that `thallo store export` wrote"),
        ] {
            assert_fails_with(import_bytes(&shard, bytes).await, words);
        }
        assert_fails_with(import(&shard, &fixture(0)).await, "cannot read");
        assert_fails_with(import(&shard, Path::new(env!("CARGO_MANIFEST_DIR"))).await, "is not a regular file");
        assert_eq!(contents(&shard).await, empty);
    }
}

/// Takes only so many bytes.
struct SmallDisk(fs::File, usize);

impl Write for SmallDisk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1 = self.1.checked_sub(bytes.len()).ok_or(io::ErrorKind::StorageFull)?;
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[tokio::test]
async fn an_export_that_cannot_write_its_last_bytes_fails() {
    for kind in kinds() {
        let (shard, file) = ((kind.shard)().await, NamedTempFile::new().unwrap());
        everything::fill(&shard).await;
        let room = exported(&shard).await.as_file().metadata().unwrap().len() as usize - 50;
        assert_fails_with(
            export(&shard, None, SmallDisk(file.reopen().unwrap(), room)).await,
            "cannot write the export",
        );
        assert!(check(file.path()).await.is_err());
    }
}
