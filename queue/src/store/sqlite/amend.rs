//! What operators and retention do to jobs.

use super::fault::Result;
use super::line::{Entry, Line, Spot};
use super::queue::QueueTx;
use super::uniques;
use crate::job::{JobId, State, Tally};
use crate::store::{Amendment, BATCH, Retention};
use crate::time::Timestamp;

impl QueueTx<'_> {
    /// Gives the state in which the job was.
    pub(super) fn amend(&mut self, id: &JobId, amendment: &Amendment) -> Result<Option<State>> {
        let Some(entry) = self.find(id)? else { return Ok(None) };
        let state = entry.line.state();
        if amendment.applies_to(state) {
            match amendment {
                Amendment::Cancel if state == State::Running => self.doom(&entry)?,
                Amendment::Cancel => self.end(entry, Line::Cancelled, self.tx.now)?,
                Amendment::Delete => self.delete(entry)?,
                Amendment::MakeDue => self.make_due(entry)?,
                Amendment::Retry { .. } if state == State::Retrying => self.make_due(entry)?,
                Amendment::Retry { lane, group } => {
                    let given = group.as_ref().map(|group| group.as_bytes().to_vec());
                    let group = if entry.linked { entry.group } else { given };
                    self.make_ready(Entry { lane: *lane, group, tally: Tally::default(), ..entry })?;
                }
            }
        }
        Ok(Some(state))
    }

    fn doom(&self, entry: &Entry) -> Result<()> {
        self.tx.run("UPDATE jobs SET line = ? WHERE seq = ?", (Line::Doomed, entry.seq))?;
        self.signal_work();
        Ok(())
    }

    fn make_due(&mut self, entry: Entry) -> Result<()> {
        if Timestamp(entry.rank) <= self.tx.now {
            return Ok(());
        }
        let spot = Spot::timed(Line::Retrying, self.tx.now, self.ticket());
        self.put(entry, spot)
    }

    /// Deletes up to [`BATCH`] jobs past `keep`. True if there may be more.
    pub(super) fn trim(&mut self, keep: Retention) -> Result<bool> {
        let finished = self.count(State::Succeeded)? + self.count(State::Cancelled)?;
        let mut excess = finished - i64::try_from(keep.count).unwrap_or(i64::MAX);
        let too_old = self.tx.now - keep.age;
        let mut past = Vec::new();
        self.tx.visit(
            "SELECT seq, line, rank, place FROM jobs WHERE queue = ?1 AND line = ?2 UNION ALL
             SELECT seq, line, rank, place FROM jobs WHERE queue = ?1 AND line = ?3
             ORDER BY rank, place",
            (self.key, Line::Succeeded, Line::Cancelled),
            |row| {
                let (seq, line, ended_at) = (row.get(0)?, row.get(1)?, Timestamp(row.get(2)?));
                if excess <= 0 && ended_at > too_old {
                    return Ok(false);
                }
                excess = excess.saturating_sub(1);
                if !self.is_watched(seq)? {
                    past.push((seq, line));
                }
                Ok(past.len() < BATCH)
            },
        )?;
        past.iter().try_for_each(|&(seq, line)| self.erase(seq, line))?;
        Ok(uniques::sweep(self.tx, self.key)? || past.len() == BATCH)
    }
}
