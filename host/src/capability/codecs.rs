//! `thallo:plugin/codecs`: compression and checksums, for guests whose own code is too slow for them.

use flate2::Status;
use md5::{Digest, Md5};

use super::bindings::thallo::plugin::codecs::{Converted, Flush, Host, Id, Options};
use super::compression::{Codec, Direction, MAX_STEP_BYTES};
use super::{Capabilities, Error};

const MAX_CHECKSUM_INPUT: usize = 32 << 20;
/// About how much of the node's memory each kind of codec holds.
const COMPRESSOR_BYTES: usize = 384 << 10;
const DECOMPRESSOR_BYTES: usize = 48 << 10;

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
            if input.len() > MAX_STEP_BYTES { (&input[..MAX_STEP_BYTES], Flush::None) } else { (&input[..], flush) };
        let mut output = vec![0; (limit as usize).clamp(1, MAX_STEP_BYTES)];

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
