//! The requests that only read jobs.

use std::collections::BTreeMap;

use super::{
    CountRow, GroupLink, GroupTail, JobQuery, JobRow, MemberRow, QueueKey, QueueRow, Scan, SortKey, Substate,
    Transaction,
};
use crate::Result;
use crate::cluster::MemberId;
use crate::job::{Counts, Group, Job, JobId, Queue, State};
use crate::store::request::{Cursor, GroupSummary, MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, Page, StoredJob};

impl Transaction<'_> {
    pub fn locate(&mut self, id: &JobId) -> Result<Option<Queue>> {
        self.find_job(id)?.map_or(Ok(None), |job| self.tables.queue_name(job.queue))
    }

    pub fn load(&mut self, queue: &Queue, ids: &[JobId]) -> Result<Vec<Option<StoredJob>>> {
        let queue = self.queue_key(queue)?;
        let found = self.tables.find_jobs(ids)?.into_iter();
        let rows: Vec<_> = found.map(|row| row.filter(|row| Some(row.queue) == queue)).collect();
        let keys: Vec<_> = rows.iter().flatten().map(|row| row.key).collect();
        let mut records = self.tables.load_records(&keys, MAX_REQUEST_BYTES)?.into_iter();
        let members = match rows.iter().flatten().find(|row| row.position.holder().is_some()) {
            Some(running) => self.members_by_holder(running.queue)?,
            None => BTreeMap::new(),
        };
        let mut jobs = Vec::with_capacity(rows.len());
        for row in rows {
            let Some(JobRow { id, position, in_group, counts, .. }) = row else {
                jobs.push(None);
                continue;
            };
            let Some(record) = records.next() else { break };
            let (spec, history) = record.decode()?;
            let job = Job { id, spec, state: position.state(), at: position.at, counts, history };
            let holder = position.holder().and_then(|holder| members.get(&holder).cloned());
            jobs.push(Some(StoredJob { job, holder, in_group }));
        }
        Ok(jobs)
    }

    pub fn list(&mut self, queue: &Queue, state: State, from: Option<Cursor>) -> Result<Page> {
        let from = from.as_ref().map(parse_cursor).transpose()?;
        let mut page = Page { ids: Vec::new(), after: Vec::new(), next: None };
        let Some(queue) = self.queue_key(queue)? else { return Ok(page) };
        // A job only moves to a later substate of its state, so a listing in this order cannot miss one.
        for substate in Substate::ALL.into_iter().filter(|substate| substate.state() == state) {
            let seen = match from {
                Some((earlier, _)) if earlier > substate => continue,
                Some((earlier, sort_key)) if earlier == substate => Some(sort_key),
                _ => None,
            };
            let query =
                JobQuery { descending: true, ..JobQuery::new(queue, substate, MAX_REQUEST_JOBS - page.ids.len()) };
            for job in self.tables.select_jobs(&[query.after(seen)])?.into_iter().flatten() {
                let SortKey { rank, order } = job.position.sort_key;
                page.after.push(Cursor(format!("{} {rank} {order}", substate as i64)));
                page.ids.push(job.id);
            }
            if page.ids.len() == MAX_REQUEST_JOBS {
                page.next = page.after.last().cloned();
                break;
            }
        }
        Ok(page)
    }

    pub fn summarize_group(&mut self, queue: &Queue, group: &Group, limit: usize) -> Result<GroupSummary> {
        let Some(queue) = self.queue_key(queue)? else { return Ok(GroupSummary::default()) };
        let Some(GroupTail { mut job }) = self.read((queue, group.clone()))? else {
            return Ok(GroupSummary::default());
        };
        let mut length = 1;
        while let Some(previous) = self.read::<GroupLink>(job)?.and_then(|link| link.previous) {
            if length >= limit {
                return Ok(GroupSummary { length, head: None });
            }
            (job, length) = (previous, length + 1);
        }
        Ok(GroupSummary { length, head: self.tables.load_jobs(&[job])?.pop().flatten().map(|head| head.id) })
    }

    pub fn counts(&mut self) -> Result<Vec<(Queue, Counts)>> {
        let mut counts = BTreeMap::<QueueKey, Counts>::new();
        for ((queue, state), CountRow { count }) in self.scan(Scan::of(..))? {
            counts.entry(queue).or_default()[state.parse()?] = count.try_into().unwrap_or(0);
        }
        let queues = self.scan::<QueueRow>(Scan::of(..))?.into_iter();
        Ok(queues.filter_map(|(name, queue)| Some((name, counts.remove(&queue.key)?))).collect())
    }

    pub fn count_claimable(&mut self, queue: &Queue, limit: usize) -> Result<usize> {
        match self.queue_key(queue)? {
            Some(queue) => self.tables.count_jobs(&JobQuery::new(queue, Substate::Claimable, limit)),
            None => Ok(0),
        }
    }

    pub(super) fn find_job(&mut self, id: &JobId) -> Result<Option<JobRow>> {
        Ok(self.tables.find_jobs(std::slice::from_ref(id))?.pop().flatten())
    }

    /// The member behind each number under which jobs of `queue` are held.
    fn members_by_holder(&mut self, queue: QueueKey) -> Result<BTreeMap<i64, MemberId>> {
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
