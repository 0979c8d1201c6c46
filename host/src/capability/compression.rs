//! One deflate stream of `thallo:plugin/codecs`, in either direction.

use flate2::{Compress, Compression, Decompress, DecompressError, FlushCompress, FlushDecompress, Status};

use super::bindings::thallo::plugin::codecs::{Flush, Format, Options};
use super::{Charge, Error};

/// The most that one `convert` reads or writes. A guest cannot be interrupted during a call, so each must be short.
pub const MAX_STEP_BYTES: usize = 64 << 10;
const MAX_WINDOW_BITS: u8 = 15;

/// A compression or decompression that is under way.
pub struct Codec {
    pub direction: Direction,
    pub _memory: Charge,
}

pub enum Direction {
    Compress(Compress),
    /// The zlib format asks for its dictionary only after the header, so the dictionary is kept until then.
    Decompress {
        stream: Decompress,
        dictionary: Vec<u8>,
    },
}

impl Direction {
    pub fn new(Options { format, level, window_bits, dictionary }: Options) -> Result<Self, Error> {
        if !(9..=MAX_WINDOW_BITS).contains(&window_bits) || level.is_some_and(|level| level > 9) {
            return Err(Error::Invalid("a level is from 0 to 9, and a window from 9 to 15 bits".into()));
        }
        if dictionary.len() > MAX_STEP_BYTES {
            return Err(Error::TooLarge(format!("a dictionary is past the limit of {MAX_STEP_BYTES} bytes")));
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

    /// How many bytes the stream has read and written so far.
    pub fn totals(&self) -> (u64, u64) {
        match self {
            Self::Compress(stream) => (stream.total_in(), stream.total_out()),
            Self::Decompress { stream, .. } => (stream.total_in(), stream.total_out()),
        }
    }

    pub fn convert(&mut self, input: &[u8], output: &mut [u8], flush: Flush) -> Result<Status, Error> {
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
