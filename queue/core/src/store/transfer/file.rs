//! Writes and reads an export.
//!
//! The file is the line `thallo export 1`, and then bincode in gzip: the time of the export, its partition, each batch as
//! `Some`, and a last `None`. The checksum of gzip shows damage. The `None` shows that the export came to its end.

use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};

use bincode::error::{DecodeError, EncodeError};
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::batch::Batch;
use super::summary::{Counter, Summary};
use crate::job::PartitionName;
use crate::time::Timestamp;
use crate::{Error, Result};

/// What every export starts with.
pub const SIGNATURE: &str = "thallo export ";
const VERSION: u8 = 1;
/// Bounds what a damaged length prefix can make the decoder allocate.
const MAX_BATCH_BYTES: usize = 1 << 30;
const BUFFER_BYTES: usize = 64 << 10;

/// Where an export is written, and the partition that its header names.
pub(in crate::store) struct Output {
    pub stream: Box<dyn Write + Send>,
    pub partition: Option<PartitionName>,
}

pub(in crate::store) struct Writer {
    out: BufWriter<GzEncoder<Box<dyn Write + Send>>>,
    counter: Counter,
}

impl Writer {
    pub fn new(Output { mut stream, partition }: Output, exported_at: Timestamp) -> Result<Self> {
        writeln!(stream, "{SIGNATURE}{VERSION}").map_err(cannot_write)?;
        let out = BufWriter::with_capacity(BUFFER_BYTES, GzEncoder::new(stream, Compression::fast()));
        let mut writer = Self { out, counter: Counter::new(exported_at, partition.clone()) };
        writer.encode((exported_at, partition))?;
        Ok(writer)
    }

    pub fn write(&mut self, batch: Batch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        self.counter.add(&batch);
        self.encode(Some(batch))
    }

    /// How many jobs it has written so far.
    pub fn job_count(&self) -> u64 {
        self.counter.summary.total_jobs()
    }

    /// Marks the file as whole. A file whose writer is dropped before this counts as cut short.
    pub fn finish(mut self) -> Result<Summary> {
        self.encode(None::<Batch>)?;
        let gzip = self.out.into_inner().map_err(|error| cannot_write(error.into_error()))?;
        gzip.finish().and_then(|mut out| out.flush()).map_err(cannot_write)?;
        Ok(self.counter.summary)
    }

    fn encode(&mut self, value: impl Serialize) -> Result<()> {
        match bincode::serde::encode_into_std_write(value, &mut self.out, bincode::config::standard()) {
            Ok(_) => Ok(()),
            Err(EncodeError::Io { inner, .. }) => Err(cannot_write(inner)),
            Err(error) => Err(Error::Internal(format!("cannot encode the export: {error}"))),
        }
    }
}

fn cannot_write(error: io::Error) -> Error {
    Error::Refused(format!("cannot write the export: {error}"))
}

/// Reads an export batch by batch. Damage may show only at the end, so no batch can be trusted before that.
pub struct Reader<R> {
    input: BufReader<GzDecoder<BufReader<R>>>,
    /// What errors call the file.
    name: String,
    counter: Counter,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R, name: &str) -> Result<Self> {
        let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
        read_first_line(&mut input, name)?;
        let mut input = BufReader::with_capacity(BUFFER_BYTES, GzDecoder::new(input));
        let (exported_at, partition) = decode(&mut input, name)?;
        Ok(Self { input, name: name.into(), counter: Counter::new(exported_at, partition) })
    }

    /// Gives `None` once it has found the file to be whole. Do not call it again after that.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        let batch = decode(&mut self.input, &self.name)?;
        match &batch {
            Some(batch) => self.counter.add(batch),
            None => self.check_end()?,
        }
        Ok(batch)
    }

    /// Counts the batches that it has read so far.
    pub fn summary(&self) -> Summary {
        self.counter.summary.clone()
    }

    /// The decoder compares the checksum when it is asked for the byte after the last.
    fn check_end(&mut self) -> Result<()> {
        let is_at_end = |input: &mut dyn BufRead| input.fill_buf().map(<[u8]>::is_empty);
        let mut is_whole = || Ok(is_at_end(&mut self.input)? && is_at_end(self.input.get_mut().get_mut())?);
        match is_whole() {
            Ok(true) => Ok(()),
            Ok(false) => Err(damaged(&self.name, "it goes on after its end")),
            Err(error) => Err(cannot_read(&self.name, &error)),
        }
    }
}

fn read_first_line(input: &mut impl BufRead, name: &str) -> Result<()> {
    let (own, mut line) = (format!("{SIGNATURE}{VERSION}\n"), Vec::new());
    input.take(32).read_until(b'\n', &mut line).map_err(|error| cannot_read(name, &error))?;
    let line = String::from_utf8_lossy(&line);
    match line.strip_prefix(SIGNATURE).and_then(|rest| rest.strip_suffix('\n')?.parse::<u32>().ok()) {
        _ if line == own => Ok(()),
        _ if own.starts_with(&*line) => Err(cut_short(name)),
        Some(version) if version > VERSION.into() => Err(Error::newer(name, version, VERSION)),
        _ => Err(Error::Unreadable(format!("{name} is not a file that `thallo store export` wrote"))),
    }
}

fn decode<T: DeserializeOwned>(input: &mut impl Read, name: &str) -> Result<T> {
    let config = bincode::config::standard().with_limit::<MAX_BATCH_BYTES>();
    bincode::serde::decode_from_std_read(input, config).map_err(|error| match error {
        DecodeError::Io { inner, .. } => cannot_read(name, &inner),
        _ => damaged(name, "a part of it cannot be decoded"),
    })
}

pub(super) fn cannot_read(name: &str, error: &io::Error) -> Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => cut_short(name),
        ErrorKind::InvalidInput | ErrorKind::InvalidData => damaged(name, error),
        _ => Error::Unreadable(format!("cannot read {name}: {error}")),
    }
}

fn cut_short(name: &str) -> Error {
    Error::Unreadable(format!("{name} is cut short: its export or a copy of it did not finish, so make it again"))
}

fn damaged(name: &str, why: impl std::fmt::Display) -> Error {
    Error::Unreadable(format!("{name} is damaged ({why}): use another copy, or export the store again"))
}

/// Reads or writes on a thread that may wait for a disk or a pipe.
pub(in crate::store) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.map_err(|error| Error::Internal(format!("the work on an export's file was cut short: {error}")))?
}
