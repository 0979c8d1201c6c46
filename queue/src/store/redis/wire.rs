//! Values as the scripts read them: what Lua routes by stands in front of what it only carries.

use std::io::Write;

use redis::Cmd;

use crate::job::{JobId, Queue, Spec, State, Tally, Trail};
use crate::store::codec::{decode_record, encode_record};
use crate::store::effects::Arrival;
use crate::store::{Error, Lane, Loaded, Result, Settlement, Step};
use crate::time::{Timestamp, millis};

const STAMP: usize = 9;
const TALLY: usize = 5;

/// Nine bytes that sort in the order of claiming.
pub(super) fn lane(lane: Lane) -> String {
    let letter = match lane.priority {
        _ if lane.alone => 'x',
        1.. => 'h',
        0 => 'i',
        _ => 'l',
    };
    format!("{letter}{:08x}", i32::MAX.abs_diff(lane.priority))
}

/// The queue, a line break, the record.
fn encode_spec(spec: &Spec, out: &mut Vec<u8>) {
    out.extend_from_slice(spec.queue.as_bytes());
    out.push(b'\n');
    encode_record(spec, out);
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
pub(super) fn add_jobs<'a>(command: &'a mut Cmd, jobs: &[Arrival]) -> &'a mut Cmd {
    let mut record = Vec::new();
    for job in jobs {
        record.clear();
        encode_spec(&job.spec, &mut record);
        command.arg(&*job.id).arg(&record[..]).arg(route(job));
    }
    command
}

/// Where a new job goes. Empty for most, which go straight to the plain lane.
fn route(Arrival { due, spec, .. }: &Arrival) -> String {
    let options = &spec.options;
    match (Lane::of(options), due, options.unique.as_deref(), options.group.as_deref()) {
        (Lane { priority: 0, alone: false }, None, None, None) => String::new(),
        (its_lane, due, unique, group) => {
            let (due, unique) = (due.map_or_else(String::new, |due| due.0.to_string()), unique.unwrap_or(""));
            let until = spec.unique_until().0.max(0);
            format!("{}{due}\n{until}\n{}\n{unique}{}", lane(its_lane), unique.len(), group.unwrap_or(""))
        }
    }
}

/// Adds the three arguments of each settlement. `effects` says where those of each success stand in ARGV.
pub(super) fn add_settlements(command: &mut Cmd, settlements: &[Settlement], effects: &[usize]) {
    let (mut step, mut status, mut effects) = (Vec::new(), Vec::new(), effects.iter());
    for settlement in settlements {
        step.clear();
        let lane = || lane(settlement.lane);
        let (written, end) = match &settlement.step {
            Step::Succeed => match settlement.effects.as_ref().and_then(|_| effects.next()) {
                Some(at) => (write!(step, "e{}{at}", lane()), b's'),
                None => (write!(step, "s"), b's'),
            },
            Step::Die { halt } => (write!(step, "{}{}", if *halt { 'h' } else { 'd' }, lane()), b'd'),
            Step::Retry(delay) => (write!(step, "r{}{}", lane(), millis(*delay)), b'-'),
            Step::Snooze(delay) => (write!(step, "z{}{}", lane(), millis(*delay)), b'-'),
            Step::Park(task) => (write!(step, "p{}{task}", lane()), b'-'),
            Step::Release => (write!(step, "f{}", lane()), b'-'),
        };
        written.expect("a Vec takes any write");
        status.clear();
        encode_status(end, settlement.at, settlement.record.as_ref(), &mut status);
        command.arg(&*settlement.id).arg(&step[..]).arg(&status[..]);
    }
}

pub(super) fn encode_status(end: u8, at: Timestamp, record: Option<&(Tally, Trail)>, out: &mut Vec<u8>) {
    out.push(end);
    out.extend(at.0.to_be_bytes());
    if let Some((tally, trail)) = record {
        out.extend(tally.attempts.to_be_bytes());
        out.push(tally.crashes);
        encode_record(trail, out);
    }
}

/// A job's stamp, counters and trail. Any tail of it may be absent.
pub(super) struct Status<'a>(pub &'a [u8]);

impl Status<'_> {
    fn end(&self) -> Option<(State, Timestamp)> {
        let (letter, rest) = self.0.split_first()?;
        let state = match letter {
            b's' => State::Succeeded,
            b'd' => State::Dead,
            b'c' => State::Cancelled,
            _ => return None,
        };
        Some((state, Timestamp(i64::from_be_bytes(*rest.first_chunk()?))))
    }

    pub fn tally(&self) -> Tally {
        match self.0.get(STAMP..STAMP + TALLY) {
            Some(&[a, b, c, d, crashes]) => Tally { attempts: u32::from_be_bytes([a, b, c, d]), crashes },
            _ => Tally::default(),
        }
    }

    pub fn trail(&self) -> Result<Trail> {
        self.0
            .get(STAMP + TALLY..)
            .filter(|trail| !trail.is_empty())
            .map_or_else(|| Ok(Trail::default()), decode_record)
    }
}

/// A job's record, status, hold and seat.
pub(super) type StoredJob = (Vec<u8>, Option<Vec<u8>>, Option<String>, Option<String>);

pub(super) fn loaded(id: &JobId, (spec, status, hold, seat): StoredJob) -> Result<Loaded> {
    let status = status.unwrap_or_default();
    let status = Status(&status);
    let seat = seat.unwrap_or_default();
    let due = || seat.get(10..22).and_then(|hex| i64::from_str_radix(hex, 16).ok()).map(Timestamp);
    let (state, at) = match (&hold, status.end(), seat.chars().next()) {
        (Some(hold), ..) => (State::Running, hold.rsplit('\n').next().and_then(|at| at.parse().ok()).map(Timestamp)),
        (_, Some((state, at)), _) => (state, Some(at)),
        (.., Some('s')) => (State::Scheduled, due()),
        (.., Some('r')) => (State::Retrying, due()),
        (.., Some('p')) => (State::Parked, None),
        _ => (State::Ready, None),
    };
    let holder = hold.and_then(|hold| Some(hold.split_once('\n')?.0.to_owned().into()));
    let (spec, tally, trail) = (decode_spec(&spec)?, status.tally(), status.trail()?);
    Ok(Loaded { job: crate::job::Job { id: id.clone(), spec, state, at, tally, trail }, holder })
}

pub(super) fn ids(texts: Vec<String>) -> Result<Vec<JobId>> {
    texts.iter().map(|id| Ok(id.parse()?)).collect()
}

pub(super) fn damaged(why: &str) -> Error {
    Error::Unreadable(format!("a job record is damaged: {why}"))
}
