//! The requests that only read jobs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{
    GroupLink, GroupTails, JobQuery, JobRow, MemberRow, QueueRow, Scan, SortKey, Substate, Transaction, UniqueKeyRow,
};
use crate::Result;
use crate::cluster::MemberId;
use crate::job::{Counts, Group, Job, JobId, Queue, State};
use crate::store::request::{
    Blocker, Cursor, FlowControl, GroupSummary, MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, Page, StoredJob, unreadable_record,
};

impl Transaction<'_> {
    pub fn locate(&mut self, id: &JobId) -> Result<Option<Queue>> {
        self.find_job(id)?.map_or(Ok(None), |job| self.tables.queue_name(job.queue))
    }

    pub fn load(&mut self, queue: &Queue, ids: &[JobId]) -> Result<Vec<Option<StoredJob>>> {
        let key = self.queue_key(queue)?;
        let found = self.tables.find_jobs(ids)?.into_iter();
        let rows: Vec<_> = found.map(|row| row.filter(|row| Some(row.queue) == key)).collect();
        let keys: Vec<_> = rows.iter().flatten().map(|row| row.key).collect();
        let mut records = self.tables.load_records(&keys, MAX_REQUEST_BYTES)?.into_iter();
        let members = match rows.iter().flatten().any(|row| row.position.holder().is_some()) {
            true => self.members_by_holder(queue)?,
            false => BTreeMap::new(),
        };
        let mut jobs = Vec::with_capacity(rows.len());
        for row in rows {
            let Some(JobRow { id, position, in_group, flow, counts, has_started, .. }) = row else {
                jobs.push(None);
                continue;
            };
            let Some(record) = records.next() else { break };
            let decoded = record.decode();
            let is_unreadable = decoded.is_err();
            let (spec, history) = decoded.unwrap_or_else(|why| unreadable_record(queue, record.spec, &why));
            let (state, flow) = (position.state(), FlowControl::clone(&flow));
            let expires_at = flow.shown_expiry(&spec, state);
            let job = Job { id, spec, state, at: position.at, counts, history, expires_at, waiting_for: None };
            let holder = position.holder().and_then(|holder| members.get(&holder).cloned());
            let has_started = has_started && position.holder().is_some();
            jobs.push(Some(StoredJob { job, holder, in_group, has_started, is_unreadable, flow }));
        }
        Ok(jobs)
    }

    pub fn unfinished(&mut self, ids: &[JobId]) -> Result<Vec<JobId>> {
        let jobs = self.tables.find_jobs(ids)?.into_iter().flatten();
        Ok(jobs.filter(|job| !job.position.state().has_ended()).map(|job| job.id).collect())
    }

    pub fn list(&mut self, queue: &Queue, state: State, from: Option<Cursor>) -> Result<Page> {
        let from = from.as_ref().map(parse_cursor).transpose()?;
        let mut page = Page { ids: Vec::new(), after: Vec::new(), next: None };
        let Some(queue) = self.queue_key(queue)? else { return Ok(page) };
        let newest =
            |substate, seen, limit| JobQuery { descending: true, ..JobQuery::new(queue, substate, limit) }.after(seen);
        let mut jobs = Vec::new();
        if state == State::Dead {
            let seen = from.map(|(_, sort_key)| sort_key);
            let queries = [Substate::Dead, Substate::Halted].map(|substate| newest(substate, seen, MAX_REQUEST_JOBS));
            jobs.extend(self.tables.select_jobs(&queries)?.into_iter().flatten());
            jobs.sort_by_key(|job| Reverse(job.position.sort_key));
            jobs.truncate(MAX_REQUEST_JOBS);
        } else {
            // A job only moves to a later substate of its state, so a listing in this order cannot miss one.
            for substate in Substate::ALL.into_iter().filter(|substate| substate.state() == state) {
                let seen = match from {
                    Some((earlier, _)) if earlier > substate => continue,
                    Some((earlier, sort_key)) if earlier == substate => Some(sort_key),
                    _ => None,
                };
                let query = newest(substate, seen, MAX_REQUEST_JOBS - jobs.len());
                jobs.extend(self.tables.select_jobs(&[query])?.into_iter().flatten());
            }
        }
        for JobRow { id, position, .. } in jobs {
            let SortKey { rank, order } = position.sort_key;
            page.after.push(Cursor(format!("{} {rank} {order}", position.substate as i64)));
            page.ids.push(id);
        }
        page.next = page.after.last().filter(|_| page.ids.len() == MAX_REQUEST_JOBS).cloned();
        Ok(page)
    }

    /// Follows a group's links from its tail. It gives up after `limit` jobs, or sooner where each takes a round trip.
    pub fn summarize_group(&mut self, queue: &Queue, group: &Group, limit: usize) -> Result<GroupSummary> {
        let Some(queue) = self.queue_key(queue)? else { return Ok(GroupSummary::default()) };
        let GroupTails(lists) = self.read((queue, group.clone()))?.unwrap_or_default();
        let (mut length, mut head) = (0, None);
        for (tail, _) in lists.into_iter().rev() {
            let mut next = Some(tail);
            while let Some(job) = next {
                if length >= limit || self.tables.round_trips() > (limit / 10).max(100) {
                    return Ok(GroupSummary { length, head: None });
                }
                (length, head, next) = (length + 1, Some(job), self.read::<GroupLink>(job)?.and_then(|it| it.previous));
            }
        }
        Ok(GroupSummary { length, head: self.tables.load_jobs(head.as_slice())?.pop().flatten().map(|head| head.id) })
    }

    /// Like `summarize_group`, it gives up sooner where each job of the group takes a round trip.
    pub fn find_blocker(&mut self, queue: &Queue, id: &JobId, limit: usize) -> Result<Option<Blocker>> {
        let key = self.queue_key(queue)?;
        let Some(job) = self.find_job(id)?.filter(|job| Some(job.queue) == key) else { return Ok(None) };
        if let Some(slot) = job.unique
            && let Some(row) = self.read::<UniqueKeyRow>((queue.clone(), slot))?.filter(|row| row.id != job.id)
        {
            return Ok(Some(Blocker::KeyHolder(row.id)));
        }
        let (mut reached, mut passed) = (job.key, 0);
        let blocker = loop {
            match self.read::<GroupLink>(reached)?.and_then(|link| link.previous) {
                None if passed == 0 => return Ok(None),
                None => break Blocker::GroupHead as fn(JobId) -> Blocker,
                Some(_) if passed >= limit || self.tables.round_trips() > (limit / 10).max(100) => {
                    break Blocker::AheadInGroup;
                }
                Some(previous) => (reached, passed) = (previous, passed + 1),
            }
        };
        Ok(self.tables.load_jobs(&[reached])?.pop().flatten().map(|job| blocker(job.id)))
    }

    pub fn counts(&mut self) -> Result<Vec<(Queue, Counts)>> {
        Ok(self.scan::<QueueRow>(Scan::of(..))?.into_iter().map(|(name, row)| (name, row.counts.by_state())).collect())
    }

    pub fn count_claimable(&mut self, queue: &Queue, limit: usize) -> Result<usize> {
        let row = self.read::<QueueRow>(queue.clone())?;
        let count = row.map_or(0, |row| row.counts.0[Substate::Claimable as usize] + row.turns.totals.active_jobs);
        Ok(limit.min(count as usize))
    }

    pub(super) fn find_job(&mut self, id: &JobId) -> Result<Option<JobRow>> {
        Ok(self.tables.find_jobs(std::slice::from_ref(id))?.pop().flatten())
    }

    /// The member behind each number under which jobs of `queue` are held.
    fn members_by_holder(&mut self, queue: &Queue) -> Result<BTreeMap<i64, MemberId>> {
        let mut members = BTreeMap::new();
        for (member, _) in self.scan::<MemberRow>(Scan::of(..))? {
            members.extend(self.holder_keys(&member, queue)?.into_iter().map(|holder| (holder, member.clone())));
        }
        Ok(members)
    }
}

/// A cursor names the position of the last job that was listed.
fn parse_cursor(cursor: &Cursor) -> Result<(Substate, SortKey)> {
    let numbers: Option<Vec<i64>> = cursor.0.split(' ').map(|number| number.parse().ok()).collect();
    let Some(&[substate, rank, order]) = numbers.as_deref() else { return Err(Cursor::foreign()) };
    Ok((Substate::from_number(substate).ok_or_else(Cursor::foreign)?, SortKey { rank, order }))
}
