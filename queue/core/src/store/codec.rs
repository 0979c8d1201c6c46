//! Stored values: a version byte, then bincode for job records and JSON for cluster documents.
//!
//! JSON lets nodes of different releases share a cluster: a field can be added with no new version.

use bincode::enc::write::Writer;
use bincode::error::EncodeError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::job::{AttemptHistory, CallRecord, Options, Spec};
use crate::{Error, Result};

const VERSION: u8 = 1;
/// Version 1 of a job's history lacks the last field, `usage`.
const HISTORY_VERSION: u8 = 2;
/// Bounds what a damaged length prefix can make the decoder allocate.
const LARGEST: usize = 256 << 20;

pub(super) fn encode_record(record: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::with_capacity(128);
    append_record(record, &mut out);
    out
}

pub(super) fn append_record(record: &impl Serialize, out: &mut Vec<u8>) {
    append(VERSION, record, out);
}

pub(super) fn encode_spec(spec: &Spec) -> Vec<u8> {
    let mut out = Vec::with_capacity(128);
    append_spec(spec, &mut out);
    out
}

/// A debounced job's spec is followed by the parts that later enqueues replace, and then by their length in four bytes.
/// So Redis's scripts can replace them without reading the record.
pub(super) fn append_spec(spec: &Spec, out: &mut Vec<u8>) {
    if spec.options.debounce.is_none() {
        return append_record(spec, out);
    }
    let Options { headers, due, .. } = &spec.options;
    let options = Options { headers: Default::default(), due: None, ..spec.options.clone() };
    append_record(&Spec { payload: Default::default(), options, ..spec.clone() }, out);
    let start = out.len();
    append_record(&(&spec.payload, headers, due), out);
    out.extend(((out.len() - start) as u32).to_be_bytes());
}

pub(super) fn decode_spec(bytes: &[u8]) -> Result<Spec> {
    let fields = body("a job record", VERSION, bytes)?;
    let (mut spec, length): (Spec, _) = decode_start(fields)?;
    if spec.options.debounce.is_some() {
        (spec.payload, spec.options.headers, spec.options.due) = decode_record(&fields[length..])?;
    }
    Ok(spec)
}

pub(super) fn encode_history(history: &AttemptHistory) -> Vec<u8> {
    let mut out = Vec::with_capacity(128);
    append_history(history, &mut out);
    out
}

pub(super) fn append_history(history: &AttemptHistory, out: &mut Vec<u8>) {
    append(HISTORY_VERSION, history, out);
}

impl CallRecord {
    pub fn encode(&self) -> bytes::Bytes {
        encode_record(self).into()
    }

    pub fn decode(stored: &[u8]) -> Result<Self> {
        decode_record(stored)
    }
}

fn append(version: u8, record: &impl Serialize, out: &mut Vec<u8>) {
    out.push(version);
    bincode::serde::encode_into_writer(record, Appender(out), bincode::config::standard())
        .expect("records are plain data, and a Vec takes any write");
}

/// bincode writes most fields a byte at a time. Through `io::Write`, each of those would be a call that can fail.
struct Appender<'a>(&'a mut Vec<u8>);

impl Writer for Appender<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> std::result::Result<(), EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

pub(super) fn decode_record<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode(body("a job record", VERSION, bytes)?)
}

pub(super) fn decode_history(bytes: &[u8]) -> Result<AttemptHistory> {
    match bytes {
        // The zero is the length of an empty `usage`.
        [1, fields @ ..] => decode(&[fields, &[0]].concat()),
        _ => decode(body("a job's history", HISTORY_VERSION, bytes)?),
    }
}

/// Reads the first of several records that were appended to each other, and moves `bytes` past it.
#[cfg(feature = "postgres")]
pub(super) fn decode_first_record<'b, T: Deserialize<'b>>(bytes: &mut &'b [u8]) -> Result<T> {
    let fields = body("a job record", VERSION, bytes)?;
    let (record, length) = decode_start(fields)?;
    *bytes = &fields[length..];
    Ok(record)
}

fn decode<T: DeserializeOwned>(fields: &[u8]) -> Result<T> {
    decode_start(fields).map(|(record, _)| record)
}

/// Also gives how many bytes it has read.
fn decode_start<'b, T: Deserialize<'b>>(fields: &'b [u8]) -> Result<(T, usize)> {
    let config = bincode::config::standard().with_limit::<LARGEST>();
    bincode::serde::borrow_decode_from_slice(fields, config).map_err(|error| {
        Error::Unreadable(format!("a job record is damaged, or was written by a newer Thallo: {error}"))
    })
}

pub(super) fn encode_document(document: &impl Serialize) -> Vec<u8> {
    let mut out = vec![VERSION];
    serde_json::to_writer(&mut out, document).expect("documents are plain data with string keys");
    out
}

pub(super) fn decode_document<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(body("the cluster's state", VERSION, bytes)?)
        .map_err(|error| Error::Unreadable(format!("the cluster's state is damaged: {error}")))
}

fn body<'a>(what: &str, version: u8, bytes: &'a [u8]) -> Result<&'a [u8]> {
    match bytes.split_first() {
        Some((&found, body)) if found == version => Ok(body),
        Some((&found, _)) if found > version => Err(Error::newer(what, found, version)),
        _ => Err(Error::Unreadable(format!("{what} is damaged: it has no version"))),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::job::{Digest, Failure, NewJob};

    #[test]
    fn a_newer_record_is_refused_by_name() {
        let error = decode_spec(&[2, 0, 0]).unwrap_err().to_string();
        assert!(error.contains("format 2") && error.contains("upgrade"), "{error}");
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn any_payload_and_group_survive(payload: Vec<u8>, group in "(?s).{1,60}", priority: i32, debounces: bool) {
            let debounce = debounces.then_some("1s");
            let json = serde_json::json!({
                "task": "a.b", "group": group, "priority": priority, "unique": "k", "debounce": debounce,
                "headers": {"k": "v"},
            });
            let mut spec = NewJob::from_json(&json.to_string(), 0).unwrap().spec;
            spec.payload = payload.into();
            prop_assert_eq!(decode_spec(&encode_spec(&spec)).unwrap(), spec);
        }

        #[test]
        fn a_damaged_record_is_refused_or_read_and_never_panics(damage in crate::fuzz::damage()) {
            let (mut spec, mut history) = (Vec::new(), Vec::new());
            append_record(&NewJob::from_json(crate::fuzz::JOB, 64).unwrap().spec, &mut spec);
            let failures = vec![Failure { attempt: 1, at: Default::default(), error: "no".into() }];
            let (digest, awaited) = (Some(Digest([7; 32])), Some(Box::default()));
            append_history(&AttemptHistory { digest, failures, awaited, result: Some("3".into()), ..AttemptHistory::default() }, &mut history);
            for error in [decode_spec(&damage.of(&spec)).err(), decode_history(&damage.of(&history)).err()] {
                prop_assert!(matches!(error, None | Some(Error::Unreadable(_))));
            }
        }

        #[test]
        fn a_cut_record_is_an_error(error in ".{1,40}", cut in 1..6usize) {
            let mut bytes = Vec::new();
            append_history(&AttemptHistory { error: Some(error), ..AttemptHistory::default() }, &mut bytes);
            prop_assert!(decode_history(&bytes[..bytes.len() - cut]).is_err());
        }
    }
}
