//! The steps from which every change to a queue's jobs is made. They keep its counts, its groups
//! and its signals right.

use rusqlite::params;

use super::fault::Result;
use super::line::{Entry, Line, Spot, select_entry};
use super::tx::{Tx, value};
use super::{groups, uniques, waits};
use crate::job::{JobId, Queue, State};
use crate::store::codec::encode_record;
use crate::store::effects::{Arrival, Link};
use crate::store::outbox::End;
use crate::store::{BATCH, Lane, Signal};
use crate::time::Timestamp;

/// One queue within a write transaction.
pub(super) struct QueueTx<'a> {
    pub(super) tx: &'a Tx<'a>,
    pub(super) key: i64,
    name: &'a Queue,
    ticket: i64,
    /// By state.
    count_changes: [i64; State::ALL.len()],
    /// These spare each job a look-up in a table that was empty when the transaction began.
    any_watch: bool,
    any_unique: bool,
    any_awaited: bool,
    any_step: bool,
    /// A job became claimable, and no claim of this transaction has taken all there was.
    pub(super) left_claimable: bool,
}

impl<'a> QueueTx<'a> {
    /// Runs `work`, then writes what the steps have kept in memory.
    pub(super) fn change<T>(tx: &'a Tx<'a>, name: &'a Queue, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        tx.run("INSERT INTO queues (name) VALUES (?) ON CONFLICT DO NOTHING", [&**name])?;
        let (key, ticket) =
            tx.one("SELECT key, ticket FROM queues WHERE name = ?", [&**name], |row| Ok(row.try_into()?))?;
        let (any_watch, any_unique, any_awaited, any_step) = tx.one(
            "SELECT EXISTS (SELECT 1 FROM watches WHERE expires > ?), EXISTS (SELECT 1 FROM uniques WHERE queue = ?),
                EXISTS (SELECT 1 FROM awaited), EXISTS (SELECT 1 FROM steps)",
            (tx.now.0, key),
            |row| Ok(row.try_into()?),
        )?;
        let (count_changes, left_claimable) = Default::default();
        let mut queue =
            Self { tx, key, name, ticket, count_changes, any_watch, any_unique, any_awaited, any_step, left_claimable };
        let answer = work(&mut queue)?;
        queue.finish()?;
        Ok(answer)
    }

    fn finish(self) -> Result<()> {
        self.tx.run("UPDATE queues SET ticket = ?2 WHERE key = ?1 AND ticket != ?2", (self.key, self.ticket))?;
        for (state, change) in State::ALL.into_iter().zip(self.count_changes).filter(|(_, change)| *change != 0) {
            self.tx.run(
                "INSERT INTO counts VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count",
                (self.key, state.name(), change),
            )?;
        }
        if self.left_claimable {
            self.signal_work();
        }
        Ok(())
    }

    pub(super) fn signal_work(&self) {
        self.tx.signal(Signal::Work(self.name.clone()));
    }

    /// A number above all that this queue has given out.
    pub(super) fn ticket(&mut self) -> i64 {
        self.ticket += 1;
        self.ticket
    }

    /// The first of `count` rising places, all ahead of every job that waits.
    pub(super) fn front_places(&mut self, count: usize) -> i64 {
        self.ticket += count as i64;
        -self.ticket
    }

    pub(super) fn count(&self, state: State) -> Result<i64> {
        let sql = "SELECT count FROM counts WHERE queue = ? AND state = ?";
        Ok(self.tx.first(sql, (self.key, state.name()), value)?.unwrap_or(0) + self.count_changes[state as usize])
    }

    pub(super) fn recount(&mut self, line: Line, change: i64) {
        self.count_changes[line.state() as usize] += change;
    }

    pub(super) fn find(&self, id: &JobId) -> Result<Option<Entry>> {
        let sql = select_entry!("FROM specs JOIN jobs USING (seq) WHERE id = ? AND queue = ?");
        self.tx.first(sql, (&**id, self.key), Entry::read)
    }

    fn entry(&self, seq: i64) -> Result<Entry> {
        self.tx.one(select_entry!("FROM jobs WHERE seq = ?"), [seq], Entry::read)
    }

    /// Adds a job, or else gives the job that has its id or its unique key.
    pub(super) fn insert(&mut self, Arrival { id, due, spec }: &Arrival, link: Option<&Link>) -> Result<Option<JobId>> {
        if let Some(key) = &spec.options.unique
            && let Some(holder) = uniques::holder(self.tx, self.key, key)?
        {
            let is_known = self.tx.exists("SELECT 1 FROM specs WHERE id = ?", [&**id])?;
            return Ok(Some(if is_known { id.clone() } else { holder }));
        }
        let mut record = Vec::with_capacity(spec.payload.len() + 64);
        encode_record(spec, &mut record);
        let sql = "INSERT INTO specs (id, spec) VALUES (?, ?) ON CONFLICT DO NOTHING";
        let Some(seq) = self.tx.insert(sql, (&**id, record))? else { return Ok(Some(id.clone())) };
        if let Some(key) = &spec.options.unique {
            uniques::take(self.tx, self.key, key, (id, seq), spec.unique_until())?;
        }
        if let Some(link) = link {
            waits::link(self.tx, seq, link)?;
        }

        let lane = Lane::of(&spec.options);
        let group = spec.options.group.as_ref().map(|group| group.as_bytes());
        let (spot, linked) = match due.filter(|due| *due > self.tx.now) {
            Some(due) => (Spot::timed(Line::Scheduled, due, self.ticket()), false),
            None => (self.arrive(seq, lane, group)?, group.is_some()),
        };
        let Spot { line, rank, place, at } = spot;
        self.tx.run(
            "INSERT INTO jobs (seq, queue, line, rank, place, at, priority, alone, grp, linked)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (seq, self.key, line, rank, place, at.map(|at| at.0), lane.priority, lane.alone, group, linked),
        )?;
        self.recount(line, 1);
        self.signal_work();
        Ok(None)
    }

    /// Joins the tail of `group`, if there is one. Gives where the job waits.
    fn arrive(&mut self, seq: i64, lane: Lane, group: Option<&[u8]>) -> Result<Spot> {
        let place = self.ticket();
        Ok(match group {
            Some(group) if !groups::join(self.tx, self.key, group, seq)? => Spot::behind(place),
            _ => Spot::in_lane(lane, place),
        })
    }

    /// Takes a job out of its line, and writes it at `spot`.
    pub(super) fn put(&mut self, entry: Entry, spot: Spot) -> Result<()> {
        let (Entry { seq, lane, tally, .. }, Spot { line, rank, place, at }) = (&entry, spot);
        self.tx.run(
            "UPDATE jobs SET line = ?, rank = ?, place = ?, at = ?, priority = ?, alone = ?, grp = ?, linked = ?,
                attempts = ?, crashes = ?, trail = coalesce(?, trail)
             WHERE seq = ?",
            params![
                line,
                rank,
                place,
                at.map(|at| at.0),
                lane.priority,
                lane.alone,
                entry.group,
                entry.linked,
                tally.attempts,
                tally.crashes,
                entry.new_trail,
                seq
            ],
        )?;
        self.recount(entry.line, -1);
        self.recount(line, 1);
        match line {
            Line::Ready => self.left_claimable = true,
            // These concern other nodes even if this transaction claims all that it can.
            Line::Scheduled | Line::Retrying | Line::Alone | Line::Parked => self.signal_work(),
            Line::Behind | Line::Running | Line::Doomed | Line::Succeeded | Line::Dead | Line::Cancelled => {}
        }
        Ok(())
    }

    /// Sends the head of a group to the back of its lane. Any other job arrives as a new one does.
    pub(super) fn make_ready(&mut self, mut entry: Entry) -> Result<()> {
        let to_join = entry.group.as_deref().filter(|_| !entry.linked);
        let spot = self.arrive(entry.seq, entry.lane, to_join)?;
        entry.linked = entry.group.is_some();
        self.put(entry, spot)
    }

    /// Makes ready the first [`BATCH`] jobs that are due.
    pub(super) fn promote_due(&mut self) -> Result<()> {
        let due: Vec<i64> = self.tx.all(
            "SELECT seq, rank, place FROM jobs WHERE queue = ?1 AND line = ?2 AND rank <= ?4 UNION ALL
             SELECT seq, rank, place FROM jobs WHERE queue = ?1 AND line = ?3 AND rank <= ?4
             ORDER BY rank, place LIMIT ?5",
            (self.key, Line::Scheduled, Line::Retrying, self.tx.now.0, BATCH as i64),
            value,
        )?;
        due.into_iter().try_for_each(|seq| self.make_ready(self.entry(seq)?))
    }

    /// If the job was the head, the next one becomes claimable, unless it is held already.
    pub(super) fn leave_group(&mut self, entry: &mut Entry) -> Result<()> {
        if std::mem::take(&mut entry.linked)
            && let Some(group) = &entry.group
            && let Some(next) = groups::leave(self.tx, self.key, group, entry.seq)?
            && let next @ Entry { line: Line::Behind, .. } = self.entry(next)?
        {
            self.make_ready(next)?;
        }
        Ok(())
    }

    /// Ends a job, and lets its group go on.
    pub(super) fn end(&mut self, mut entry: Entry, line: Line, at: Timestamp) -> Result<()> {
        self.leave_group(&mut entry)?;
        self.end_in_group(entry, line, at)
    }

    /// Ends a job, which keeps the head of its group if it has it.
    pub(super) fn end_in_group(&mut self, entry: Entry, line: Line, at: Timestamp) -> Result<()> {
        let end = match line {
            Line::Succeeded => End::Succeeded,
            Line::Dead => End::Dead,
            _ => End::Cancelled,
        };
        self.announce(entry.seq, end)?;
        let spot = Spot::timed(line, at, self.ticket());
        self.put(entry, spot)
    }

    pub(super) fn delete(&mut self, mut entry: Entry) -> Result<()> {
        self.leave_group(&mut entry)?;
        self.announce(entry.seq, End::Cancelled)?;
        self.erase(entry.seq, entry.line)
    }

    /// Removes a job that is in no group.
    pub(super) fn erase(&mut self, seq: i64, line: Line) -> Result<()> {
        self.tx.run("DELETE FROM jobs WHERE seq = ?", [seq])?;
        self.tx.run("DELETE FROM specs WHERE seq = ?", [seq])?;
        if self.any_step {
            self.tx.run("DELETE FROM steps WHERE seq = ?", [seq])?;
        }
        self.recount(line, -1);
        Ok(())
    }

    pub(super) fn is_watched(&self, seq: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM specs JOIN watches USING (id) WHERE seq = ? AND expires > ?";
        Ok(self.any_watch && self.tx.exists(sql, (seq, self.tx.now.0))?)
    }

    /// Frees the unique key of a job that has ended, and tells whoever waits for it.
    fn announce(&self, seq: i64, end: End) -> Result<()> {
        if self.any_unique {
            uniques::release(self.tx, self.key, seq)?;
        }
        if self.any_awaited {
            waits::ended(self.tx, seq, end)?;
        }
        if self.is_watched(seq)? {
            self.tx.signal(Signal::Ended);
        }
        Ok(())
    }
}
