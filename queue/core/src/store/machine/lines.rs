//! Tenants' lines: the ready jobs of one tenant, by priority and then in order. Each is a range of the position index.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::queue::QueueTransaction;
use super::{JobQuery, JobRow, Position, SortKey, Substate, TenantRow};
use crate::store::request::TenantKey;
use crate::{Error, Result};

/// A line's number has half of a rank, and so is below this.
const LINE_NUMBERS: i64 = 1 << 31;

/// The first jobs of some tenants' lines, read ahead of a claim's turns.
pub(super) type LineHeads = HashMap<TenantKey, VecDeque<JobRow>>;

impl TenantRow {
    /// The first `limit` jobs of its line, if that has any.
    pub(super) fn line_query(&self, all_lines: JobQuery, limit: usize) -> JobQuery {
        JobQuery { first: self.line_start, limit, ..all_lines.ranked(Position::ranks_of(self.line)) }
    }
}

impl QueueTransaction<'_, '_> {
    /// Where a job goes when it becomes ready. A negative `order` puts it at the front.
    ///
    /// A tenant's job that is suspected of killing nodes takes its turn as any other. The node that claims it then
    /// releases it, to the front, and only so it joins the jobs that need a barrier.
    pub(super) fn ready_position(&mut self, job: &mut JobRow, order: i64) -> Result<Position> {
        let needs_barrier = job.class.exclusive && (job.flow.ignores_limits || order < 0);
        let Some(key) = job.flow.tenant.as_ref().filter(|_| !needs_barrier) else {
            return Ok(Position::ready(job.class, order));
        };
        let is_new = self.tenant(key)?.counts.in_line == 0;
        let line = if is_new { self.new_line()? } else { self.tenant(key)?.line };
        let (position, row) = (Position::in_line(line, job.class.priority, order), self.change_tenant(key)?);
        (row.line, row.line_start) =
            (line, if is_new { position.sort_key } else { row.line_start.min(position.sort_key) });
        job.class.exclusive = false;
        Ok(position)
    }

    /// A number that no line has. Numbers are used again, since a queue may see any number of lines without being empty.
    fn new_line(&mut self) -> Result<i64> {
        while self.turns.next_line >= self.turns.free_lines_end {
            let first = self.turns.next_line % LINE_NUMBERS;
            let [used] =
                self.select([self.query(Substate::InLine, 1).ranked(*Position::ranks_of(first).start()..=i64::MAX)])?;
            let end = used.first().map_or(LINE_NUMBERS, |job| job.position.number());
            (self.turns.next_line, self.turns.free_lines_end) = (first + i64::from(end == first), end);
        }
        self.turns.next_line += 1;
        Ok(self.turns.next_line - 1)
    }

    /// Reads, in one call, the jobs that these tenants are likely to get if they take turns until `count` are dealt.
    pub(super) fn read_lines<'k>(
        &mut self,
        tenants: impl Iterator<Item = &'k TenantKey>,
        mut count: usize,
        turn_size: u32,
        heads: &mut LineHeads,
    ) -> Result<()> {
        struct Plan<'k> {
            key: &'k TenantKey,
            turn: usize,
            room: usize,
            jobs: usize,
        }
        let (mut done, mut open, mut seen) = (Vec::new(), Vec::new(), HashSet::default());
        for key in tenants.filter(|key| !key.0.is_empty() && seen.insert(*key)) {
            let turn = self.tenant(key)?.weight().saturating_mul(turn_size) as usize;
            open.push(Plan { key, turn, room: self.room_of(key)?, jobs: 0 });
        }
        while count > 0 && !open.is_empty() {
            for plan in &mut open {
                let more = plan.turn.min(plan.room - plan.jobs).min(count);
                (plan.jobs, count) = (plan.jobs + more, count - more);
            }
            done.extend(open.extract_if(.., |plan| plan.jobs == plan.room));
        }
        done.extend(open);
        done.retain(|plan| plan.jobs > heads.get(plan.key).map_or(0, VecDeque::len));
        let all_lines = self.query(Substate::InLine, 0);
        let queries = done.iter().map(|plan| Ok(self.tenant(plan.key)?.line_query(all_lines.clone(), plan.jobs)));
        let queries = queries.collect::<Result<Vec<_>>>()?;
        self.jobs.save(self.tx.tables)?;
        let found = self.tx.tables.select_from_lines(&queries)?;
        heads.extend(done.into_iter().zip(found).map(|(plan, jobs)| (plan.key.clone(), jobs.into())));
        Ok(())
    }

    /// Takes a tenant's next job from `heads`. The caller moves it out of the line.
    pub(super) fn next_in_line(&mut self, key: &TenantKey, heads: &mut LineHeads) -> Result<JobRow> {
        let missing = || Error::Unreadable("the store is damaged: a tenant counts a job that it does not have".into());
        let job = heads.get_mut(key).and_then(VecDeque::pop_front).ok_or_else(missing)?;
        let sort_key = job.position.sort_key;
        self.change_tenant(key)?.line_start = SortKey { order: sort_key.order + 1, ..sort_key };
        Ok(job)
    }
}
