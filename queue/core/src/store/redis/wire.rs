//! Values as the scripts read them: what Lua must read comes first, and what it only stores comes last.

use std::borrow::Cow;
use std::io::Write;

use redis::Cmd;

use super::flow::{self, RawFlow};
use crate::job::{AttemptCounts, AttemptHistory, JobId, NEVER, Queue, Spec, State};
use crate::store::codec::{self, append_history, append_spec, decode_history};
use crate::store::request::{IncomingJob, unreadable_record};
use crate::store::{
    FlowControl, GroupClaim, MAX_THROTTLE, PriorityClass, Settlement, StoredJob, Transition, UniqueClaim,
};
use crate::time::{Timestamp, millis};
use crate::{Error, Result};

const STAMP: usize = 9;
const COUNTS: usize = 6;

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

/// Reads what [`class`] gives.
pub(super) fn parse_class(text: &str) -> Option<PriorityClass> {
    let (code, hex) = text.split_at_checked(1)?;
    let priority = i32::MAX.checked_sub_unsigned(u32::from_str_radix(hex, 16).ok()?)?;
    Some(PriorityClass { priority, exclusive: code.eq_ignore_ascii_case("x") })
}

/// Reads what [`job_arguments`] stored: the task, a line break, and the record.
pub(super) fn decode_spec(stored: &[u8]) -> Result<Spec> {
    let at = stored.iter().position(|byte| *byte == b'\n');
    codec::decode_spec(&stored[at.ok_or_else(|| damaged("it is gone from Redis, which may have evicted it"))? + 1..])
}

/// Calls `add` with the three arguments of each new job, as insert.lua reads them.
pub(super) fn job_arguments(jobs: &[IncomingJob], mut add: impl FnMut(&[u8])) {
    let mut record = Vec::new();
    for job in jobs {
        record.clear();
        record.extend_from_slice(job.spec.task.as_bytes());
        record.push(b'\n');
        append_spec(&job.spec, &mut record);
        [job.id.as_bytes(), &record, route(job).as_bytes()].into_iter().for_each(&mut add);
    }
}

/// Where a new job goes. Most go straight to the default class.
fn route(IncomingJob { due, spec, .. }: &IncomingJob) -> Cow<'static, str> {
    let id_kind = if spec.options.has_chosen_id.is_some() { "c" } else { "g" };
    let flow = flow::text(&FlowControl::of(spec));
    match (PriorityClass::of(&spec.options), due, UniqueClaim::of(spec), GroupClaim::of(spec)) {
        (PriorityClass { priority: 0, exclusive: false }, None, None, None) if flow.is_empty() => id_kind.into(),
        (its_class, due, its_key, its_group) => {
            let (due, unique) = (due.map_or_else(String::new, |due| due.0.to_string()), unique(its_key.as_ref()));
            let (class, group) = (class(its_class), group(its_group.as_ref()));
            format!("{id_kind}{class}{due}\n{flow}\n{}\n{unique}{group}", unique.len()).into()
        }
    }
}

/// As uniques.lua reads it.
pub(super) fn unique(claim: Option<&UniqueClaim>) -> String {
    claim.map_or_else(String::new, |UniqueClaim { key, task, is_follow_up, until }| {
        format!("{}{}\n{task}\n{key}", if *is_follow_up { 'f' } else { 'p' }, until.0.max(0))
    })
}

/// As groups.lua reads it.
pub(super) fn group(claim: Option<&GroupClaim>) -> String {
    claim.map_or_else(String::new, |GroupClaim { name, tags }| format!("{}\n{name}", tags.0))
}

/// Adds the three arguments of each settlement. `effects` says where those of each settlement stand in ARGV.
pub(super) fn add_settlements(command: &mut Cmd, settlements: &[Settlement], effects: &[usize]) {
    let (mut transition, mut status, mut effects) = (Vec::new(), Vec::new(), effects.iter());
    for settlement in settlements {
        transition.clear();
        let class = || class(settlement.class);
        let (written, end) = match &settlement.transition {
            Transition::Succeed => match settlement.effects.as_ref().and_then(|_| effects.next()) {
                Some(at) => (write!(transition, "e{}{at}", class()), b's'),
                None => (write!(transition, "s{}", settlement.tenant.as_deref().unwrap_or_default()), b's'),
            },
            Transition::Die { halt } => (write!(transition, "{}{}", if *halt { 'h' } else { 'd' }, class()), b'd'),
            Transition::Retry(delay) => (write!(transition, "r{}{}", class(), millis(*delay)), b'-'),
            Transition::Snooze(delay) => (write!(transition, "z{}{}", class(), millis(*delay)), b'-'),
            Transition::Wait(wait) => {
                let at = settlement.effects.as_ref().and_then(|_| effects.next()).unwrap_or(&0);
                let deadline = wait.deadline.map_or(NEVER.0, |deadline| deadline.0.clamp(0, NEVER.0));
                let (name, value) = wait.record.as_ref().map_or(("", &[][..]), |(name, value)| (name, value));
                let (step, class) = (&wait.step, class());
                let head = write!(transition, "w{class}{at} {deadline} {} {} {step}{name}", step.len(), name.len());
                (head.and_then(|()| transition.write_all(value)), b'-')
            }
            Transition::Postpone(delay) => (write!(transition, "n{}{}", class(), millis(*delay)), b'-'),
            Transition::Throttle(delay, plugin) => {
                let (delay, hold) = (millis(*delay), millis(MAX_THROTTLE.min(*delay)));
                (write!(transition, "t{}{delay} {hold} {plugin}", class()), b'-')
            }
            Transition::Expire => (write!(transition, "x{}", class()), b'c'),
            Transition::Park(task) => (write!(transition, "p{}{task}", class()), b'-'),
            Transition::Release => (write!(transition, "f{}", class()), b'-'),
        };
        written.expect("a Vec takes any write");
        status.clear();
        encode_status(end, settlement.at, settlement.record.as_deref(), &mut status);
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
        append_counts(*counts, out);
        append_history(history, out);
    }
}

pub(super) fn append_counts(AttemptCounts { attempts, crashes, conflicts }: AttemptCounts, out: &mut Vec<u8>) {
    out.extend(attempts.to_be_bytes());
    out.extend([crashes, conflicts]);
}

/// A job's stamp, counts and history. It may end after any of them, or be empty.
pub(super) struct Status<'a>(pub &'a [u8]);

impl Status<'_> {
    pub fn end(&self) -> Option<(State, Timestamp)> {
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
            Some(&[a, b, c, d, crashes, conflicts]) => {
                AttemptCounts { attempts: u32::from_be_bytes([a, b, c, d]), crashes, conflicts }
            }
            _ => AttemptCounts::default(),
        }
    }

    pub fn history(&self) -> Result<AttemptHistory> {
        self.stored_history().map_or_else(|| Ok(AttemptHistory::default()), decode_history)
    }

    pub fn stored_history(&self) -> Option<&[u8]> {
        self.0.get(STAMP + COUNTS..).filter(|history| !history.is_empty())
    }
}

/// A job as load.lua gives it.
pub(super) type RawJob = (Vec<u8>, Option<Vec<u8>>, Option<String>, Option<String>, bool, bool, RawFlow);

pub(super) fn stored_job(
    queue: &Queue,
    id: &JobId,
    (spec, status, hold, position, in_group, has_started, flow): RawJob,
) -> StoredJob {
    let status = status.unwrap_or_default();
    let status = Status(&status);
    let position = position.unwrap_or_default();
    let due = || position.get(10..22).and_then(|hex| i64::from_str_radix(hex, 16).ok()).map(Timestamp);
    let (state, at) = match (&hold, status.end(), position.chars().next()) {
        (Some(hold), ..) => (State::Running, hold.rsplit('\n').next().and_then(|at| at.parse().ok()).map(Timestamp)),
        (_, Some((state, at)), _) => (state, Some(at)),
        (.., Some('s')) => (State::Scheduled, due()),
        (.., Some('r')) => (State::Retrying, due()),
        (.., Some('w')) => (State::Waiting, due()),
        (.., Some('p')) => (State::Parked, None),
        _ => (State::Ready, None),
    };
    let holder = hold.and_then(|hold| Some(hold.split_once('\n')?.0.to_owned().into()));
    let decoded = decode_spec(&spec).and_then(|spec| Ok((spec, status.history()?)));
    let is_unreadable = decoded.is_err();
    let (spec, history) = decoded.unwrap_or_else(|why| unreadable_record(queue, spec.into(), &why));
    let (flow, counts) = (flow::parse(flow, state.has_ended()), status.counts());
    let expires_at = flow.shown_expiry(&spec, state);
    let job = crate::job::Job { id: id.clone(), spec, state, at, counts, history, expires_at, waiting_for: None };
    StoredJob { job, holder, in_group, has_started, is_unreadable, flow }
}

pub(super) fn ids(texts: Vec<String>) -> Result<Vec<JobId>> {
    texts.iter().map(|id| Ok(id.parse()?)).collect()
}

pub(super) fn damaged(why: &str) -> Error {
    Error::Unreadable(format!("a job record is damaged: {why}"))
}
