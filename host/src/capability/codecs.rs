//! `thallo:plugin/codecs`: compression and checksums, for guests whose own code is too slow for them.

use flate2::{Compress, Compression, Decompress, DecompressError, FlushCompress, FlushDecompress, Status};
use md5::{Digest, Md5};

use super::bindings::thallo::plugin::codecs::{Converted, Flush, Format, Host, Id, Options};
use super::{Capabilities, Charge, Error};

/// The most that one `convert` reads or writes. A guest cannot be interrupted during a call, so each must be short.
const STEP_BYTES: usize = 64 << 10;
const MAX_CHECKSUM_INPUT: usize = 32 << 20;
/// About how much of the node's memory each kind of codec holds.
const COMPRESSOR_BYTES: usize = 384 << 10;
const DECOMPRESSOR_BYTES: usize = 48 << 10;
const MAX_WINDOW_BITS: u8 = 15;

/// A compression or decompression that is under way.
pub struct Codec {
    direction: Direction,
    _memory: Charge,
}

enum Direction {
    Compress(Compress),
    /// The zlib format asks for its dictionary only after the header, so it is kept until then.
    Decompress {
        stream: Decompress,
        dictionary: Vec<u8>,
    },
}

impl Direction {
    fn new(Options { format, level, window_bits, dictionary }: Options) -> Result<Self, Error> {
        if !(9..=MAX_WINDOW_BITS).contains(&window_bits) || level.is_some_and(|level| level > 9) {
            return Err(Error::Invalid("a level is from 0 to 9, and a window from 9 to 15 bits".into()));
        }
        if dictionary.len() > STEP_BYTES {
            return Err(Error::TooLarge(format!("a dictionary is past the limit of {STEP_BYTES} bytes")));
        }
        let Some(level) = level.map(|level| Compression::new(level.into())) else {
            let mut stream = match format {
                Format::Gzip => Decompress::new_gzip(window_bits),
                Format::Zlib | Format::Raw => Decompress::new_with_window_bits(format == Format::Zlib, window_bits),
            };
            if format == Format::Raw && !dictionary.is_empty() {
                stream.set_dictionary(&dictionary).map_err(damaged)?;
            }
            return Ok(Self::Decompress { stream, dictionary });
        };
        let mut stream = match format {
            Format::Gzip => Compress::new_gzip(level, window_bits),
            Format::Zlib | Format::Raw => Compress::new_with_window_bits(level, format == Format::Zlib, window_bits),
        };
        if format != Format::Gzip && !dictionary.is_empty() {
            stream.set_dictionary(&dictionary).map_err(|error| Error::Invalid(error.to_string()))?;
        }
        Ok(Self::Compress(stream))
    }

    /// How many bytes it has read and written so far.
    fn totals(&self) -> (u64, u64) {
        match self {
            Self::Compress(stream) => (stream.total_in(), stream.total_out()),
            Self::Decompress { stream, .. } => (stream.total_in(), stream.total_out()),
        }
    }

    fn convert(&mut self, input: &[u8], output: &mut [u8], flush: Flush) -> Result<Status, Error> {
        match self {
            Self::Compress(stream) => {
                let flush = match flush {
                    Flush::None => FlushCompress::None,
                    Flush::Sync => FlushCompress::Sync,
                    Flush::Full => FlushCompress::Full,
                    Flush::Finish => FlushCompress::Finish,
                };
                stream.compress(input, output, flush).map_err(|error| Error::Invalid(error.to_string()))
            }
            Self::Decompress { stream, dictionary } => match stream.decompress(input, output, FlushDecompress::None) {
                Err(error) if error.needs_dictionary().is_some() => match stream.set_dictionary(dictionary) {
                    Ok(_) => Ok(Status::Ok),
                    Err(_) => Err(Error::Failed("the data needs a dictionary that was not given".into())),
                },
                result => result.map_err(damaged),
            },
        }
    }
}

fn damaged(error: DecompressError) -> Error {
    Error::Failed(error.message().unwrap_or("the compressed data is damaged").into())
}

fn checksum_input(bytes: &[u8]) -> Result<&[u8], Error> {
    if bytes.len() > MAX_CHECKSUM_INPUT {
        return Err(Error::TooLarge(format!("a checksum's input is past the limit of {MAX_CHECKSUM_INPUT} bytes")));
    }
    Ok(bytes)
}

impl Host for Capabilities {
    fn open(&mut self, options: Options) -> Result<Id, Error> {
        let size = if options.level.is_some() { COMPRESSOR_BYTES } else { DECOMPRESSOR_BYTES };
        let memory =
            self.pending.limits(&self.grants).buffers.charge(size + options.dictionary.len()).map_err(|_| {
                Error::TooLarge(format!(
                    "the job's unfinished compression streams are past {}",
                    self.grants.key("memory")
                ))
            })?;
        let codec = Codec { direction: Direction::new(options)?, _memory: memory };
        let id = self.pending.next_id();
        self.pending.codecs.insert(id, codec);
        Ok(id)
    }

    fn convert(&mut self, id: Id, input: Vec<u8>, flush: Flush, limit: u32) -> Result<Converted, Error> {
        let closed = || Error::Invalid("the compression stream is closed, or its job has ended".into());
        let direction = &mut self.pending.codecs.get_mut(&id).ok_or_else(closed)?.direction;
        let (input, flush) =
            if input.len() > STEP_BYTES { (&input[..STEP_BYTES], Flush::None) } else { (&input[..], flush) };
        let mut output = vec![0; (limit as usize).clamp(1, STEP_BYTES)];

        let (read_before, written_before) = direction.totals();
        let status = direction.convert(input, &mut output, flush);
        let (read, written) = direction.totals();
        let has_ended = matches!(status, Ok(Status::StreamEnd));
        if has_ended || status.is_err() {
            self.close(id);
        }
        output.truncate((written - written_before) as usize);
        status.map(|_| Converted { consumed: (read - read_before) as u32, output, has_ended })
    }

    fn close(&mut self, id: Id) {
        self.pending.codecs.remove(&id);
    }

    fn md5(&mut self, bytes: Vec<u8>) -> Result<Vec<u8>, Error> {
        Ok(Md5::digest(checksum_input(&bytes)?).to_vec())
    }

    fn crc32(&mut self, bytes: Vec<u8>, previous: u32) -> Result<u32, Error> {
        let mut hasher = crc32fast::Hasher::new_with_initial(previous);
        hasher.update(checksum_input(&bytes)?);
        Ok(hasher.finalize())
    }
}
