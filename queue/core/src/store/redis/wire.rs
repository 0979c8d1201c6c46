//! Values as the scripts read them: what Lua must read comes first, and what it only stores comes last.

use std::io::Write;

use redis::Cmd;

use crate::job::{AttemptCounts, AttemptHistory, JobId, Queue, Spec, State};
use crate::store::codec::{append_record, decode_record};
use crate::store::request::IncomingJob;
use crate::store::{PriorityClass, Settlement, StoredJob, Transition};
use crate::time::{Timestamp, millis};
use crate::{Error, Result};

const STAMP: usize = 9;
const COUNTS: usize = 5;

/// Nine bytes that sort in the order of claiming.
pub(super) fn class(class: PriorityClass) -> String {
    let code = match class.priority {
        _ if class.exclusive => 'x',
        1.. => 'h',
        0 => 'i',
        _ => 'l',
    };
    format!("{code}{:08x}", i32::MAX.abs_diff(class.priority))
}

/// The queue, a line break, the record.
fn encode_spec(spec: &Spec, out: &mut Vec<u8>) {
    out.extend_from_slice(spec.queue.as_bytes());
    out.push(b'\n');
    append_record(spec, out);
}

pub(super) fn queue_of(stored: &[u8]) -> Result<Queue> {
    Ok(String::from_utf8_lossy(split_spec(stored)?.0).parse()?)
}

pub(super) fn decode_spec(stored: &[u8]) -> Result<Spec> {
    decode_record(split_spec(stored)?.1)
}

fn split_spec(stored: &[u8]) -> Result<(&[u8], &[u8])> {
    let at = stored.iter().position(|byte| *byte == b'\n').ok_or_else(|| damaged("it names no queue"))?;
    Ok((&stored[..at], &stored[at + 1..]))
}

/// Adds the three arguments of each new job.
pub(super) fn add_jobs<'a>(command: &'a mut Cmd, jobs: &[IncomingJob]) -> &'a mut Cmd {
    let mut record = Vec::new();
    for job in jobs {
        record.clear();
        encode_spec(&job.spec, &mut record);
        command.arg(&*job.id).arg(&record[..]).arg(route(job));
    }
    command
}

/// Where a new job goes. Empty for most, which go straight to the default class.
fn route(IncomingJob { due, spec, .. }: &IncomingJob) -> String {
    let options = &spec.options;
    match (PriorityClass::of(options), due, options.unique.as_deref(), options.group.as_deref()) {
        (PriorityClass { priority: 0, exclusive: false }, None, None, None) => String::new(),
        (its_class, due, unique, group) => {
            let (due, unique) = (due.map_or_else(String::new, |due| due.0.to_string()), unique.unwrap_or(""));
            let until = spec.unique_until().0.max(0);
            format!("{}{due}\n{until}\n{}\n{unique}{}", class(its_class), unique.len(), group.unwrap_or(""))
        }
    }
}

/// Adds the three arguments of each settlement. `effects` says where those of each success stand in ARGV.
pub(super) fn add_settlements(command: &mut Cmd, settlements: &[Settlement], effects: &[usize]) {
    let (mut transition, mut status, mut effects) = (Vec::new(), Vec::new(), effects.iter());
    for settlement in settlements {
        transition.clear();
        let class = || class(settlement.class);
        let (written, end) = match &settlement.transition {
            Transition::Succeed => match settlement.effects.as_ref().and_then(|_| effects.next()) {
                Some(at) => (write!(transition, "e{}{at}", class()), b's'),
                None => (write!(transition, "s"), b's'),
            },
            Transition::Die { halt } => (write!(transition, "{}{}", if *halt { 'h' } else { 'd' }, class()), b'd'),
            Transition::Retry(delay) => (write!(transition, "r{}{}", class(), millis(*delay)), b'-'),
            Transition::Snooze(delay) => (write!(transition, "z{}{}", class(), millis(*delay)), b'-'),
            Transition::Park(task) => (write!(transition, "p{}{task}", class()), b'-'),
            Transition::Release => (write!(transition, "f{}", class()), b'-'),
        };
        written.expect("a Vec takes any write");
        status.clear();
        encode_status(end, settlement.at, settlement.record.as_ref(), &mut status);
        command.arg(&*settlement.id).arg(&transition[..]).arg(&status[..]);
    }
}

pub(super) fn encode_status(
    end: u8,
    at: Timestamp,
    record: Option<&(AttemptCounts, AttemptHistory)>,
    out: &mut Vec<u8>,
) {
    out.push(end);
    out.extend(at.0.to_be_bytes());
    if let Some((counts, history)) = record {
        out.extend(counts.attempts.to_be_bytes());
        out.push(counts.crashes);
        append_record(history, out);
    }
}

/// A job's stamp, counts and history. It may end after any of them, or be empty.
pub(super) struct Status<'a>(pub &'a [u8]);

impl Status<'_> {
    fn end(&self) -> Option<(State, Timestamp)> {
        let (code, rest) = self.0.split_first()?;
        let state = match code {
            b's' => State::Succeeded,
            b'd' => State::Dead,
            b'c' => State::Cancelled,
            _ => return None,
        };
        Some((state, Timestamp(i64::from_be_bytes(*rest.first_chunk()?))))
    }

    pub fn counts(&self) -> AttemptCounts {
        match self.0.get(STAMP..STAMP + COUNTS) {
            Some(&[a, b, c, d, crashes]) => AttemptCounts { attempts: u32::from_be_bytes([a, b, c, d]), crashes },
            _ => AttemptCounts::default(),
        }
    }

    pub fn history(&self) -> Result<AttemptHistory> {
        self.0
            .get(STAMP + COUNTS..)
            .filter(|history| !history.is_empty())
            .map_or_else(|| Ok(AttemptHistory::default()), decode_record)
    }
}

/// A job as load.lua gives it.
pub(super) type RawJob = (Vec<u8>, Option<Vec<u8>>, Option<String>, Option<String>, bool);

pub(super) fn stored_job(id: &JobId, (spec, status, hold, position, in_group): RawJob) -> Result<StoredJob> {
    let status = status.unwrap_or_default();
    let status = Status(&status);
    let position = position.unwrap_or_default();
    let due = || position.get(10..22).and_then(|hex| i64::from_str_radix(hex, 16).ok()).map(Timestamp);
    let (state, at) = match (&hold, status.end(), position.chars().next()) {
        (Some(hold), ..) => (State::Running, hold.rsplit('\n').next().and_then(|at| at.parse().ok()).map(Timestamp)),
        (_, Some((state, at)), _) => (state, Some(at)),
        (.., Some('s')) => (State::Scheduled, due()),
        (.., Some('r')) => (State::Retrying, due()),
        (.., Some('p')) => (State::Parked, None),
        _ => (State::Ready, None),
    };
    let holder = hold.and_then(|hold| Some(hold.split_once('\n')?.0.to_owned().into()));
    let (spec, counts, history) = (decode_spec(&spec)?, status.counts(), status.history()?);
    Ok(StoredJob { job: crate::job::Job { id: id.clone(), spec, state, at, counts, history }, holder, in_group })
}

pub(super) fn ids(texts: Vec<String>) -> Result<Vec<JobId>> {
    texts.iter().map(|id| Ok(id.parse()?)).collect()
}

pub(super) fn damaged(why: &str) -> Error {
    Error::Unreadable(format!("a job record is damaged: {why}"))
}
