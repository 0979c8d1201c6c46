//! Applies the outcomes of held jobs.

use super::fault::Result;
use super::line::{Entry, Line, Spot};
use super::queue::QueueTx;
use super::tx::value;
use crate::cluster::MemberId;
use crate::job::{JobId, State, Task};
use crate::store::codec::encode_record;
use crate::store::{Settlement, Step};

impl QueueTx<'_> {
    /// Gives the ids of the jobs that `member` did not hold.
    pub(super) fn settle(&mut self, member: &MemberId, settlements: &[Settlement]) -> Result<Vec<JobId>> {
        let holders: Vec<i64> = self.tx.all(
            "SELECT key FROM holders WHERE member = ? AND queue = ?",
            (member.as_str(), self.key),
            value,
        )?;
        let is_held = |entry: &Entry| entry.line.state() == State::Running && holders.contains(&entry.rank);
        let mut refused = Vec::new();
        for (front_place, settlement) in (self.front_places(settlements.len())..).zip(settlements) {
            match self.find(&settlement.id)?.filter(is_held) {
                Some(entry) => self.apply(entry, settlement, front_place)?,
                None => refused.push(settlement.id.clone()),
            }
        }
        Ok(refused)
    }

    fn apply(&mut self, mut entry: Entry, settlement: &Settlement, front_place: i64) -> Result<()> {
        entry.lane = settlement.lane;
        if let Some((tally, trail)) = &settlement.record {
            entry.tally = *tally;
            encode_record(trail, entry.new_trail.insert(Vec::with_capacity(128)));
        }
        let at = settlement.at;
        let spot = match &settlement.step {
            Step::Succeed => return self.end(entry, Line::Succeeded, at),
            Step::Die { halt: false } => return self.end(entry, Line::Dead, at),
            Step::Die { halt: true } => return self.end_in_group(entry, Line::Dead, at),
            _ if entry.line == Line::Doomed => return self.end(entry, Line::Cancelled, at),
            Step::Retry(delay) => Spot::timed(Line::Retrying, self.tx.now + *delay, self.ticket()),
            Step::Snooze(delay) => Spot::timed(Line::Scheduled, self.tx.now + *delay, self.ticket()),
            Step::Park(task) => Spot::parked(self.task_key(task)?, entry.lane.priority, self.ticket()),
            Step::Release => {
                self.signal_work();
                Spot::in_lane(entry.lane, front_place)
            }
        };
        self.put(entry, spot)
    }

    fn task_key(&self, task: &Task) -> Result<i64> {
        self.tx.run("INSERT INTO tasks (name) VALUES (?) ON CONFLICT DO NOTHING", [&**task])?;
        self.tx.one("SELECT key FROM tasks WHERE name = ?", [&**task], value)
    }
}
