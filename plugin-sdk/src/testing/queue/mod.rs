//! A store's rules for jobs: which are duplicates, which runs next, and what each outcome leads to.

mod steering;
mod waits;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, SystemTime};

pub use self::waits::SignalRefused;
use self::waits::{Caller, WaitingFor, end_of};
use super::job::count_end;
use super::rules::{JobFields, LONGEST, plugin_of};
use super::turns::{LineKey, Turns};
use super::{JobRecord, JobState, Report, TestJob};
use crate::sys::children::{EndState, Ended};
use crate::{Ends, Error};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(3600);
const MAX_THROTTLE: Duration = Duration::from_secs(3600);

/// A job's place in `Queue::entries`.
pub type Index = usize;

/// A job to store: what its handler will see, and the fields that only the queue reads.
#[derive(Clone, Debug)]
pub struct Submission {
    pub job: TestJob,
    pub fields: JobFields,
}

pub struct Entry {
    pub record: JobRecord,
    /// The job as its next run gets it, with its saved steps.
    pub job: TestJob,
    priority: i32,
    unique_until: SystemTime,
    is_exclusive: bool,
    /// Its key in `Queue::timed`, while it is there.
    timer: Option<(SystemTime, u64)>,
    expires: Option<SystemTime>,
    /// Set until it first runs. So long, a later job with its key may replace its payload.
    debounce: Option<Debounce>,
    /// The debounced job that gets this one's unique key when it ends.
    successor: Option<Index>,
    unique_key: Option<(String, String)>,
    is_in_group: bool,
    /// The `then` job that waits for this one.
    awaited_by: Option<Index>,
    /// For a `then` job, how many follow-ups have not ended yet.
    remaining: usize,
    /// Set while its state is `Waiting`.
    waiting_for: Option<WaitingFor>,
    /// Set if it is the child of a call.
    caller: Option<Caller>,
    /// Set from an operator's retry until it next runs.
    was_retried: bool,
}

#[derive(Clone, Copy)]
struct Debounce {
    due: SystemTime,
    latest: SystemTime,
}

/// All of a node's queues. They share one order, as if one worker served them all.
#[derive(Default)]
pub struct Queue {
    pub entries: Vec<Entry>,
    by_id: BTreeMap<String, Index>,
    /// Counts up, so that jobs with the same priority or time keep the order in which they came.
    sequence: u64,
    /// Jobs that have expired meanwhile stay here, and are passed over.
    ready: Turns<Index>,
    timed: BTreeMap<(SystemTime, u64), Index>,
    /// The jobs whose expiry counts.
    expiries: BTreeSet<(SystemTime, Index)>,
    /// Until when each tenant is held, by `throttle_key`.
    throttles: BTreeMap<(String, Option<String>, String), SystemTime>,
    /// By queue and group. Only the first job of each may run.
    groups: BTreeMap<(String, String), VecDeque<Index>>,
    /// By queue and key.
    unique_holders: BTreeMap<(String, String), Index>,
}

impl Queue {
    pub fn find(&self, id: &str) -> Option<Index> {
        self.by_id.get(id).copied()
    }

    /// Gives the new job, or as an error the job that it duplicates.
    pub fn add(&mut self, submission: Submission, now: SystemTime) -> Result<Index, Index> {
        self.promote_due(now);
        let debounces = submission.fields.debounce.is_some() && !self.by_id.contains_key(&submission.job.job.id);
        let holder = self.key_holder(&submission).filter(|holder| !self.entries[*holder].record.state.has_ended());
        if let Some(holder) = holder.filter(|_| debounces) {
            return self.debounce(holder, submission, now);
        }
        let JobFields { run_at, delay, debounce, .. } = submission.fields;
        let index = self.store(submission, now)?;
        self.start_at(index, run_at.unwrap_or(now + delay.or(debounce).unwrap_or_default()), now);
        Ok(index)
    }

    fn start_at(&mut self, index: Index, due: SystemTime, now: SystemTime) {
        if due > now { self.put_off(index, JobState::Scheduled, due) } else { self.make_ready(index) }
    }

    /// Gives the job's payload to `holder`, or else to the job that waits for `holder`'s key, which may be a new one.
    fn debounce(&mut self, holder: Index, submission: Submission, now: SystemTime) -> Result<Index, Index> {
        let new = &submission.job.job;
        let takes_update = |index: &Index| {
            let Entry { job, debounce, .. } = &self.entries[*index];
            debounce.is_some() && (&job.job.task, &job.job.tenant) == (&new.task, &new.tenant)
        };
        let successor = self.entries[holder].successor.filter(|index| !self.entries[*index].record.state.has_ended());
        let Some(index) = Some(holder).filter(takes_update).or(successor) else {
            let index = self.push_entry(submission, now);
            self.entries[holder].successor = Some(index);
            return Ok(index);
        };
        if takes_update(&index) {
            let entry = &mut self.entries[index];
            let wanted = now + submission.fields.debounce.unwrap_or_default();
            entry.debounce.iter_mut().for_each(|debounce| debounce.due = wanted.min(debounce.latest));
            entry.record.payload.clone_from(&submission.job.payload);
            (entry.job.payload, entry.job.job.headers) = (submission.job.payload, submission.job.job.headers);
            let due = entry.debounce.map_or(now, |debounce| debounce.due);
            if index == holder && !entry.is_in_group && due > now {
                self.ready.take(&line_key(entry), 1, |other| *other == index);
                self.put_off(index, JobState::Scheduled, due);
            }
        }
        Err(index)
    }

    pub fn add_follow_ups(&mut self, jobs: Vec<Submission>, then: Option<Submission>, now: SystemTime) {
        let keeps_results = then.as_ref().is_some_and(|then| then.fields.results);
        let then = then.and_then(|then| self.store(then, now).ok());
        if let Some(then) = then {
            self.entries[then].job.awaited = Some(Ends::default());
            self.entries[then].job.results = keeps_results.then(Vec::new);
            self.entries[then].remaining = jobs.len();
            if jobs.is_empty() {
                self.make_ready(then);
            }
        }
        for job in jobs {
            let id = job.job.job.id.clone();
            match self.add(job, now) {
                Ok(index) => self.entries[index].awaited_by = then,
                Err(_) => self.report_to_then(then, Ended { id, state: EndState::Duplicate, value: Vec::new() }),
            }
        }
    }

    pub fn claim(&mut self, now: SystemTime) -> Option<Index> {
        self.promote_due(now);
        loop {
            let index = self.ready.pop()?;
            let entry = &self.entries[index];
            match self.throttles.get(&throttle_key(entry)).filter(|until| **until > now && !entry.is_exclusive) {
                _ if entry.record.state.has_ended() => {}
                Some(until) => self.put_off(index, JobState::Ready, *until),
                None => {
                    self.entries[index].debounce = None;
                    if std::mem::take(&mut self.entries[index].was_retried) {
                        self.read_children_again(index);
                    }
                    return Some(index);
                }
            }
        }
    }

    /// A claimed job, and the ready ones that may share a call with it, up to `size` in all.
    pub fn fill_batch(&mut self, first: Index, size: usize) -> Vec<Index> {
        let (entries, head) = (&self.entries, &self.entries[first]);
        let may_join = |index: &Index| {
            let Entry { record, is_exclusive, .. } = &entries[*index];
            let is_alike = (&record.task, &record.queue) == (&head.record.task, &head.record.queue);
            is_alike && !is_exclusive && !head.is_exclusive && !record.state.has_ended()
        };
        let others = self.ready.take(&line_key(head), size - 1, may_join);
        others.iter().for_each(|index| self.entries[*index].debounce = None);
        [first].into_iter().chain(others).collect()
    }

    /// When the next job that waits for a time comes due, or expires.
    pub fn next_due(&self) -> Option<SystemTime> {
        let due = self.timed.first_key_value().map(|((due, _), _)| *due);
        due.into_iter().chain(self.expiries.first().map(|(at, _)| *at)).min()
    }

    pub fn park(&mut self, index: Index, why: String) {
        let record = &mut self.entries[index].record;
        (record.state, record.error) = (JobState::Parked, Some(why));
    }

    pub fn unpark(&mut self, task: &str) {
        for index in 0..self.entries.len() {
            let record = &self.entries[index].record;
            if record.state == JobState::Parked && record.task == task {
                self.make_ready(index);
            }
        }
    }

    pub fn settle(&mut self, index: Index, report: Report<Vec<u8>>, now: SystemTime) {
        let entry = &mut self.entries[index];
        let (failure, expiry) = (report.result.as_ref().err().cloned(), entry.expires.map(|at| (at, index)));
        entry.record.runs.push(report);
        if let Some(Error::Snooze(delay) | Error::Throttle(delay)) = failure {
            if let Some(Error::Throttle(_)) = failure {
                let until = self.throttles.entry(throttle_key(entry)).or_insert(now);
                *until = (*until).max(now + delay.min(MAX_THROTTLE));
            } else if let Some(expiry) = expiry {
                // A snoozed job goes on with the same attempt, so it expires only if that fails.
                self.expiries.remove(&expiry);
            }
            return self.put_off(index, JobState::Scheduled, now + delay.min(LONGEST));
        }
        let Entry { record, job, .. } = entry;
        record.attempt += 1;
        record.error = failure.as_ref().map(Error::to_string);
        match failure {
            Some(Error::Retry { after, .. }) if record.attempt < job.job.max_attempts => {
                let backoff = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(record.attempt - 1)).min(MAX_BACKOFF);
                self.expiries.extend(expiry);
                self.put_off(index, JobState::Retrying, now + after.unwrap_or(backoff).min(LONGEST));
            }
            Some(_) => self.end(index, JobState::Dead, now),
            None => self.end(index, JobState::Succeeded, now),
        }
    }

    fn key_holder(&self, Submission { job, fields }: &Submission) -> Option<Index> {
        self.unique_holders.get(&(job.job.queue.clone(), fields.unique.clone()?)).copied()
    }

    fn store(&mut self, submission: Submission, now: SystemTime) -> Result<Index, Index> {
        let holder = self.key_holder(&submission).filter(|holder| {
            let Entry { record, unique_until, .. } = &self.entries[*holder];
            // A debounced job is an update, which must not be lost.
            !record.state.has_ended() || *unique_until > now && submission.fields.debounce.is_none()
        });
        if let Some(existing) = self.by_id.get(&submission.job.job.id).copied().or(holder) {
            return Err(existing);
        }
        let index = self.push_entry(submission, now);
        self.unique_holders.extend(self.entries[index].unique_key.clone().map(|key| (key, index)));
        Ok(index)
    }

    fn push_entry(&mut self, Submission { job, fields }: Submission, now: SystemTime) -> Index {
        let (index, expires) = (self.entries.len(), fields.expires_at.or(fields.expires_in.map(|period| now + period)));
        self.by_id.insert(job.job.id.clone(), index);
        self.expiries.extend(expires.map(|at| (at, index)));
        let record = JobRecord {
            id: job.job.id.clone(),
            task: job.job.task.clone(),
            queue: job.job.queue.clone(),
            tenant: job.job.tenant.clone(),
            state: JobState::Scheduled,
            attempt: job.job.attempt.saturating_sub(1),
            parent: job.parent.clone(),
            payload: job.payload.clone(),
            error: None,
            runs: Vec::new(),
        };
        self.entries.push(Entry {
            unique_key: fields.unique.map(|key| (job.job.queue.clone(), key)),
            debounce: fields
                .debounce
                .map(|period| Debounce { due: now + period, latest: now + fields.debounce_max.unwrap_or(LONGEST) }),
            record,
            job,
            expires,
            is_exclusive: fields.exclusive.is_some(),
            timer: None,
            successor: None,
            priority: fields.priority,
            unique_until: now + fields.unique_for.unwrap_or_default(),
            is_in_group: false,
            awaited_by: None,
            remaining: 0,
            waiting_for: None,
            caller: None,
            was_retried: false,
        });
        index
    }

    fn put_off(&mut self, index: Index, state: JobState, due: SystemTime) {
        self.stop_timer(index);
        self.sequence += 1;
        let entry = &mut self.entries[index];
        (entry.record.state, entry.timer) = (state, Some((due, self.sequence)));
        self.timed.insert((due, self.sequence), index);
    }

    fn stop_timer(&mut self, index: Index) {
        if let Some(timer) = self.entries[index].timer.take() {
            self.timed.remove(&timer);
        }
    }

    fn promote_due(&mut self, now: SystemTime) {
        while let Some(&(_, index)) = self.expiries.first().filter(|(at, _)| *at <= now) {
            self.entries[index].record.error = Some("expired".into());
            self.end(index, JobState::Cancelled, now);
        }
        while let Some(first) = self.timed.first_entry().filter(|first| first.key().0 <= now) {
            let index = first.remove();
            self.make_ready(index);
        }
    }

    /// A job joins its group when it is first due, and keeps its place there until it ends.
    fn make_ready(&mut self, index: Index) {
        let entry = &mut self.entries[index];
        if entry.record.state.has_ended() {
            return;
        }
        (entry.record.state, entry.waiting_for) = (JobState::Ready, None);
        if let Some(key) = entry.job.group_key().filter(|_| !entry.is_in_group) {
            entry.is_in_group = true;
            let group = self.groups.entry(key).or_default();
            group.push_back(index);
            if group.len() > 1 {
                return;
            }
        }
        self.sequence += 1;
        self.ready.push(line_key(entry), (Reverse(entry.priority), self.sequence), index);
    }

    fn end(&mut self, index: Index, state: JobState, now: SystemTime) {
        self.stop_timer(index);
        let entry = &mut self.entries[index];
        (entry.record.state, entry.debounce, entry.waiting_for) = (state, None, None);
        entry.expires.inspect(|at| _ = self.expiries.remove(&(*at, index)));
        self.leave_group(index);
        self.hand_key_to_successor(index, now);
        self.report_to_caller(index);
        // Only a job's first end counts, so one that is retried does not report again.
        if let Some(then) = self.entries[index].awaited_by.take() {
            end_of(&self.entries[index]).into_iter().for_each(|end| self.report_to_then(Some(then), end));
        }
    }

    fn leave_group(&mut self, index: Index) {
        let Some(group) = self.entries[index].job.group_key().and_then(|key| self.groups.get_mut(&key)) else { return };
        let Some(place) = group.iter().position(|member| *member == index) else { return };
        group.remove(place);
        if let Some(next) = group.front().copied().filter(|_| place == 0) {
            self.make_ready(next);
        }
    }

    fn hand_key_to_successor(&mut self, index: Index, now: SystemTime) {
        let Entry { successor: Some(successor), unique_key: Some(key), .. } = &self.entries[index] else { return };
        // One that has expired meanwhile has no debounce any more.
        let (successor, Some(Debounce { due, .. })) = (*successor, self.entries[*successor].debounce) else { return };
        self.unique_holders.insert(key.clone(), successor);
        self.start_at(successor, due, now);
    }

    /// Tells a `then` job that one of the follow-ups has ended, and lets it run after the last.
    fn report_to_then(&mut self, then: Option<Index>, end: Ended) {
        let Some(then) = then else { return };
        let entry = &mut self.entries[then];
        count_end(entry.job.awaited.get_or_insert_default(), end.state);
        if let Some(results) = &mut entry.job.results {
            results.push(end);
        }
        entry.remaining -= 1;
        // A `then` job that was cancelled and retried has left its wait already.
        if entry.remaining == 0 && entry.record.runs.is_empty() && !entry.was_retried {
            self.make_ready(then);
        }
    }
}

fn line_key(entry: &Entry) -> LineKey {
    Some((entry.record.queue.clone(), entry.record.tenant.clone()?))
}

/// A queue, and a tenant or else a plugin.
fn throttle_key(Entry { record, .. }: &Entry) -> (String, Option<String>, String) {
    let plugin = if record.tenant.is_none() { plugin_of(&record.task) } else { "" };
    (record.queue.clone(), record.tenant.clone(), plugin.into())
}
