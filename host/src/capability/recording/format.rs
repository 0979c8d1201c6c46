//! A recording as it is stored: a line that names its format, and then its fields as bincode in gzip.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, bail};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use thallo_core::job::{Digest, Ends, JobId, Spec};

const MAGIC: &str = "thallo recording ";
const FORMAT: u32 = 1;
/// Bounds what a damaged recording can make the decoder allocate. A payload alone may have 128 MiB.
const MAX_DECODED: usize = 256 << 20;

/// The order of fields and variants here is part of the format.
#[derive(Serialize, Deserialize)]
pub struct Recording {
    pub id: JobId,
    pub spec: Spec,
    pub attempt: u32,
    pub max_attempts: u32,
    pub timeout: Duration,
    pub max_result: usize,
    pub awaited: Option<Box<Ends>>,
    /// The version that ran.
    pub digest: Digest,
    pub(super) settings: Settings,
    pub(super) inputs: Inputs,
}

/// The part of the plugin's settings that the guest can notice with no call to the outside.
#[derive(Serialize, Deserialize)]
pub(super) struct Settings {
    pub memory: usize,
    /// With secrets overwritten.
    pub variables: Vec<(String, String)>,
    /// How long the masked secrets were.
    pub secret_lengths: Vec<usize>,
    pub enqueue: Vec<String>,
    /// Each granted folder's path in the guest, and whether it may be written.
    pub folders: Vec<(String, bool)>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Inputs {
    /// All the guest's random bytes follow from this.
    pub seed: [u8; 32],
    pub calls: Vec<RecordedCall>,
    /// Each reading of each [`Clock`], with the number of required calls that had been answered by then.
    pub readings: [Vec<(usize, Duration)>; 3],
    pub follow_up_ids: Vec<JobId>,
    /// The results of steps that earlier attempts had saved.
    pub steps: BTreeMap<String, Vec<u8>>,
    /// What each read of each key of state found.
    pub state: BTreeMap<String, Vec<Option<Vec<u8>>>>,
    /// What the guest found in its granted folders, by the folder's number and the path in it.
    pub files: BTreeMap<(usize, String), RecordedFile>,
    /// The attempt got more than a recording may hold, so the rest is missing.
    pub is_cut: bool,
}

#[derive(Clone, Copy)]
pub enum Clock {
    Wall,
    Monotonic,
    Store,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RecordedCall {
    /// The function and its arguments, as a person reads them.
    pub text: String,
    /// As bincode. There is none if the attempt ended during the call.
    pub answer: Option<Vec<u8>>,
    /// The bytes that the call read from a stream, with that stream's id.
    pub data: Option<(u32, Vec<u8>)>,
    /// It was a wait that brought nothing, so a replay may leave it out.
    pub is_optional: bool,
}

/// A path as it was before the attempt changed it.
#[derive(Serialize, Deserialize)]
pub(super) enum RecordedFile {
    Absent,
    Folder {
        is_listed: bool,
    },
    /// It has no `content` if the guest only looked at it.
    File {
        size: u64,
        modified: SystemTime,
        content: Option<Vec<u8>>,
    },
}

impl Recording {
    pub fn encode(&self) -> Vec<u8> {
        let mut gzip = GzEncoder::new(format!("{MAGIC}{FORMAT}\n").into_bytes(), Compression::fast());
        std::io::Write::write_all(&mut gzip, &encode(self)).and_then(|()| gzip.finish()).expect("a Vec takes any write")
    }

    pub fn decode(bytes: &[u8]) -> anyhow::Result<Self> {
        let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
        let format = parts.next().and_then(|line| str::from_utf8(line).ok()?.strip_prefix(MAGIC)?.parse::<u32>().ok());
        match format {
            Some(FORMAT) => {}
            Some(newer) if newer > FORMAT => {
                bail!("the recording is in format {newer}, and this program reads {FORMAT}: upgrade it")
            }
            _ => bail!("it is not a Thallo recording, or its start is damaged"),
        }
        let mut fields = Vec::new();
        let unpacked =
            GzDecoder::new(parts.next().unwrap_or_default()).take(MAX_DECODED as u64).read_to_end(&mut fields);
        unpacked.ok().and_then(|_| decode(&fields)).context("the recording is damaged or cut short")
    }
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, bincode::config::standard()).expect("a recording holds plain data")
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let config = bincode::config::standard().with_limit::<MAX_DECODED>();
    bincode::serde::decode_from_slice(bytes, config).ok().map(|(value, _)| value)
}
