//! Applies the outcomes of held jobs.

use super::fault::Result;
use super::groups;
use super::line::{Entry, Line, Spot};
use super::queue::QueueTx;
use super::tx::value;
use crate::cluster::MemberId;
use crate::job::{JobId, State, Task};
use crate::store::codec::encode_record;
use crate::store::{FollowUps, Settlement, Step};

#[derive(Default)]
pub(super) struct Settled<'s> {
    /// The jobs that the member did not hold.
    pub refused: Vec<JobId>,
    pub conflicted: Vec<JobId>,
    /// They are yet to be stored.
    pub follow_ups: Vec<&'s FollowUps>,
}

impl QueueTx<'_> {
    pub(super) fn settle<'s>(&mut self, member: &MemberId, settlements: &'s [Settlement]) -> Result<Settled<'s>> {
        let holders: Vec<i64> = self.tx.all(
            "SELECT key FROM holders WHERE member = ? AND queue = ?",
            (member.as_str(), self.key),
            value,
        )?;
        let is_held = |entry: &Entry| entry.line.state() == State::Running && holders.contains(&entry.rank);
        let mut settled = Settled::default();
        for (front_place, settlement) in (self.front_places(settlements.len())..).zip(settlements) {
            let Settlement { id, step, lane, at, effects, .. } = settlement;
            let Some(entry) = self.find(id)?.filter(is_held) else {
                settled.refused.push(id.clone());
                continue;
            };
            let is_behind = entry.linked && groups::is_behind(self.tx, entry.seq)?;
            let effects = effects.as_deref().filter(|_| *step == Step::Succeed);
            let counts = match effects {
                _ if is_behind => *step == Step::Release,
                Some(effects) => self.commit(effects)?,
                None => true,
            };
            let back = if is_behind { Spot::behind(self.ticket()) } else { Spot::in_lane(*lane, front_place) };
            if counts {
                settled.follow_ups.extend(effects.map(|effects| &effects.follow_ups));
                self.apply(entry, settlement, back)?;
            } else {
                settled.conflicted.push(id.clone());
                let lane = if is_behind { entry.lane } else { *lane };
                self.apply(entry, &Settlement { lane, ..Settlement::new(id.clone(), Step::Release, *at) }, back)?;
            }
        }
        Ok(settled)
    }

    /// A release puts the job at `back`.
    fn apply(&mut self, mut entry: Entry, settlement: &Settlement, back: Spot) -> Result<()> {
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
                back
            }
        };
        self.put(entry, spot)
    }

    fn task_key(&self, task: &Task) -> Result<i64> {
        self.tx.run("INSERT INTO tasks (name) VALUES (?) ON CONFLICT DO NOTHING", [&**task])?;
        self.tx.one("SELECT key FROM tasks WHERE name = ?", [&**task], value)
    }
}
