//! The outbox. Lua writes some of its messages, so those are not bincode.

use bytes::{Buf, Bytes};

use super::shard::SHARD_ONLY;
use super::{Redis, effects, scripts, values, wire};
use crate::job::{AttemptCounts, AttemptHistory, End, EndReport, Ends};
use crate::store::codec::{decode_record, encode_record};
use crate::store::request::{MAX_OUTBOX_BATCH_BYTES, OutboxMessage};
use crate::store::{OutboxBatch, ShardAddress, Signal, SignalOutcome};
use crate::time::Timestamp;
use crate::{Error, Result};

impl Redis {
    pub async fn origin(&self) -> Result<String> {
        match self.read("HGET", (self.keys.of_shard("meta"), "origin")).await? {
            Some(origin) => Ok(origin),
            None => self.run(&scripts::ORIGIN, SHARD_ONLY, |command| command).await,
        }
    }

    pub async fn has_open_waits(&self) -> Result<bool> {
        self.read("EXISTS", self.keys.of_shard("waits")).await
    }

    pub async fn outbox_addresses(&self) -> Result<Vec<ShardAddress>> {
        let addresses: Vec<String> = self.run(&scripts::OUTBOX_ADDRESSES, SHARD_ONLY, |command| command).await?;
        addresses.iter().map(|text| ShardAddress::parse(text)).collect()
    }

    pub async fn read_outbox(&self, to: &ShardAddress) -> Result<OutboxBatch> {
        let (origin, messages): (String, Vec<(i64, Vec<u8>)>) = self
            .run(&scripts::READ_OUTBOX, SHARD_ONLY, |command| command.arg(to.text()).arg(MAX_OUTBOX_BATCH_BYTES))
            .await?;
        let messages = messages.iter().map(|(number, message)| Ok((*number, decode(message)?)));
        Ok(OutboxBatch { origin, to: to.clone(), messages: messages.collect::<Result<_>>()? })
    }

    pub async fn deliver(
        &self,
        OutboxBatch { origin, to, messages }: &OutboxBatch,
    ) -> Result<Vec<(Signal, SignalOutcome)>> {
        // While this server would lose jobs, another shard's follow-ups are safer in that shard's outbox. This shard's
        // own are at risk either way.
        if let Err(refusal) = self.check_health().await
            && self.origin().await? != *origin
        {
            return Err(refusal);
        }
        let delivery = self.run(&scripts::DELIVER, to.text(), |command| {
            command.arg(origin).arg(messages.len());
            messages.iter().fold(command, |command, (number, message)| match message {
                OutboxMessage::Jobs(list) => command.arg(number).arg("j").arg(effects::packed(list)),
                OutboxMessage::Ended { wait, end } => command.arg(number).arg("e").arg(&**wait).arg(&[end.code()]),
                OutboxMessage::Reported { wait, report } => command.arg((number, "e", &**wait, &report.encode()[..])),
                OutboxMessage::Step { id, name, value } => command.arg((number, "s", &**id, name, &value[..])),
                OutboxMessage::Signal(signal) => command.arg((number, "g", values::signal_arguments(signal))),
                OutboxMessage::Release { id, ends } => {
                    let (history, mut status) =
                        (AttemptHistory { awaited: Some(Box::new(*ends)), ..AttemptHistory::default() }, Vec::new());
                    wire::encode_status(
                        b'-',
                        Timestamp::default(),
                        Some(&(AttemptCounts::default(), history)),
                        &mut status,
                    );
                    command.arg(number).arg("r").arg(&**id).arg(status)
                }
            })
        });
        let outcomes: Vec<(i64, String)> = delivery.await?;
        let signals = outcomes.into_iter().filter_map(|(number, outcome)| {
            match messages.get(messages.partition_point(|(other, _)| *other < number))? {
                (_, OutboxMessage::Signal(signal)) => Some((signal.clone(), values::signal_outcome(&outcome))),
                _ => None,
            }
        });
        Ok(signals.collect())
    }

    pub async fn discard(&self, batch: &OutboxBatch) -> Result<()> {
        self.run(&scripts::DISCARD, SHARD_ONLY, |command| command.arg(batch.to.text()).arg(batch.last_number())).await
    }
}

/// In a record, the byte after the version that says that an [`OutboxMessage`] is a list of jobs.
const JOBS_VARIANT: u8 = 0;
/// Starts a message that came from another store, and could not be read.
const UNREADABLE: u8 = b'?';

/// A stored message as an export has it. A list of jobs is not decoded, so it keeps its bytes even if it is damaged.
pub(super) fn to_record(stored: &[u8]) -> Vec<u8> {
    match stored {
        [b'j', version, list @ ..] => [&[*version, JOBS_VARIANT], list].concat(),
        [UNREADABLE, record @ ..] => record.to_vec(),
        _ => decode(stored).map_or_else(|_| stored.to_vec(), |message| encode_record(&message)),
    }
}

/// The reverse of [`to_record`].
pub(super) fn from_record(record: &[u8]) -> Vec<u8> {
    if let [version, JOBS_VARIANT, list @ ..] = record {
        return [&[b'j', *version], list].concat();
    }
    match decode_record(record) {
        Ok(OutboxMessage::Ended { wait, end }) => [&[b'e', end.code()], wait.as_bytes()].concat(),
        Ok(OutboxMessage::Reported { wait, report }) => [format!("v{wait}\n").as_bytes(), &report.encode()].concat(),
        Ok(OutboxMessage::Step { id, name, value }) => [format!("s{id}\n{name}\n").as_bytes(), &value].concat(),
        Ok(OutboxMessage::Signal(signal)) => [b"g", &*encode_record(&signal)].concat(),
        Ok(OutboxMessage::Release { id, ends: Ends { succeeded, dead, cancelled, duplicates } }) => {
            let counts = [succeeded, dead, cancelled, duplicates].map(|count| (count as u32).to_be_bytes());
            [b"r", counts.as_flattened(), id.as_bytes()].concat()
        }
        Ok(OutboxMessage::Jobs(_)) | Err(_) => [&[UNREADABLE], record].concat(),
    }
}

fn decode(message: &[u8]) -> Result<OutboxMessage> {
    let damaged = || Error::Unreadable("a message in the outbox is damaged, or was written by a newer Thallo".into());
    let id = |bytes| String::from_utf8_lossy(bytes).parse();
    Ok(match message {
        [b'j', list @ ..] => OutboxMessage::Jobs(decode_record(list)?),
        [b'g', signal @ ..] => OutboxMessage::Signal(decode_record(signal)?),
        [b'e', end, wait @ ..] => {
            OutboxMessage::Ended { wait: id(wait)?, end: End::from_code(*end).ok_or_else(damaged)? }
        }
        [b'v', rest @ ..] => {
            let (wait, report) = split_line(rest).ok_or_else(damaged)?;
            let report = EndReport::decode(&Bytes::copy_from_slice(report)).ok_or_else(damaged)?;
            OutboxMessage::Reported { wait: id(wait)?, report }
        }
        [b's', rest @ ..] => {
            let (job, rest) = split_line(rest).ok_or_else(damaged)?;
            let (name, value) = split_line(rest).ok_or_else(damaged)?;
            let (name, value) = (String::from_utf8_lossy(name).into(), Bytes::copy_from_slice(value));
            OutboxMessage::Step { id: id(job)?, name, value }
        }
        [b'r', rest @ ..] => {
            let (mut counts, job) = rest.split_at_checked(16).ok_or_else(damaged)?;
            let [succeeded, dead, cancelled, duplicates] = [(); 4].map(|()| counts.get_u32().into());
            OutboxMessage::Release { id: id(job)?, ends: Ends { succeeded, dead, cancelled, duplicates } }
        }
        _ => return Err(damaged()),
    })
}

fn split_line(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let line_end = bytes.iter().position(|byte| *byte == b'\n')?;
    Some((&bytes[..line_end], &bytes[line_end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::request::JobList;

    #[test]
    fn a_message_of_an_export_keeps_its_meaning_and_its_bytes() {
        let ends = Ends { succeeded: 1, dead: 2, cancelled: 3, duplicates: 4 };
        for message in [
            OutboxMessage::Jobs(JobList { link: None, jobs: Vec::new() }),
            OutboxMessage::Ended { wait: "w".parse().unwrap(), end: End::Duplicate },
            OutboxMessage::Release { id: "then".parse().unwrap(), ends },
            OutboxMessage::Reported {
                wait: "call-w".parse().unwrap(),
                report: EndReport { id: "child".parse().unwrap(), end: End::Dead, value: "a\nb".into() },
            },
            OutboxMessage::Step { id: "parent".parse().unwrap(), name: "\u{2}w 000000".into(), value: "\n\0".into() },
            OutboxMessage::Signal(Signal::new(
                "a".parse().unwrap(),
                "a.b".parse().unwrap(),
                "go".parse().unwrap(),
                None,
                "1".into(),
            )),
        ] {
            let record = encode_record(&message);
            assert_eq!(encode_record(&decode(&from_record(&record)).unwrap()), record);
            assert_eq!(to_record(&from_record(&record)), record);
        }
    }

    #[test]
    fn a_message_that_cannot_be_read_keeps_its_bytes() {
        for record in [&b""[..], b"\x09\x00a list of a later release", b"\x01\x07another kind", b"just damage"] {
            assert!(decode(&from_record(record)).is_err());
            assert_eq!(to_record(&from_record(record)), record);
        }
    }
}
