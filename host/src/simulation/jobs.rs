//! The jobs of a model shard. There are no groups: to a node, a group's head is a job like any other.

use thallo_queue::cluster::MemberId;
use thallo_queue::job::{Job, JobId, Progress, Queue, Spec, State, Tally, Trail};
use thallo_queue::store::{Claim, Claimed, Exchange, Exchanged, Lane, Loaded, Settlement, Step};
use thallo_queue::time::Timestamp;

use super::check::{self, Violation};

#[derive(Default)]
pub struct Jobs {
    /// Those that have not ended, each lane in order.
    pub rows: Vec<Row>,
    /// Those that ended since the world last looked.
    pub ended: Vec<Job>,
    /// The queues that have news.
    pub woken: Vec<Queue>,
    pub violation: Option<Violation>,
}

pub struct Row {
    pub job: Job,
    pub holder: Option<MemberId>,
    /// How often it has been claimed. A claim carries this as its progress, and so does its outcome.
    pub claims: u64,
    lane: Lane,
    doomed: bool,
}

impl Jobs {
    pub fn enqueue(&mut self, id: JobId, spec: Spec) {
        self.woken.push(spec.queue.clone());
        let lane = Lane::of(&spec.options);
        let job = Job { id, spec, state: State::Ready, at: None, tally: Tally::default(), trail: Trail::default() };
        self.rows.push(Row { job, holder: None, claims: 0, lane, doomed: false });
    }

    pub fn cancel(&mut self, index: usize) {
        let row = &mut self.rows[index];
        self.woken.push(row.job.spec.queue.clone());
        row.doomed = true;
        if row.holder.is_none() {
            self.ended.push(Job { state: State::Cancelled, ..self.rows.remove(index).job });
        }
    }

    pub fn find(&self, id: &JobId) -> Option<&Row> {
        self.rows.iter().find(|row| row.job.id == *id)
    }

    pub fn load(&self, id: &JobId) -> Option<Loaded> {
        self.find(id).map(|row| Loaded { job: row.job.clone(), holder: row.holder.clone() })
    }

    pub fn held_by(&self, member: &MemberId) -> impl Iterator<Item = &Job> {
        self.rows.iter().filter(move |row| row.holder.as_ref() == Some(member)).map(|row| &row.job)
    }

    /// False unless `member` holds the job. None stands for whoever does.
    pub fn settle(&mut self, now: Timestamp, member: Option<&MemberId>, settlement: &Settlement) -> bool {
        let held = |row: &Row| row.holder.as_ref().is_some_and(|holder| member.is_none_or(|member| member == holder));
        let Some(index) = self.rows.iter().position(|row| row.job.id == settlement.id && held(row)) else {
            return false;
        };
        let mut row = self.rows.remove(index);
        self.violation = self.violation.take().or(check::settlement(&row, settlement).err());
        (row.holder, row.lane) = (None, settlement.lane);
        if let Some(record) = &settlement.record {
            (row.job.tally, row.job.trail) = record.clone();
        }
        (row.job.state, row.job.at) = match settlement.step {
            Step::Succeed => (State::Succeeded, None),
            Step::Die { .. } => (State::Dead, None),
            _ if row.doomed => (State::Cancelled, None),
            Step::Retry(delay) | Step::Snooze(delay) => (State::Retrying, Some(now + delay)),
            Step::Park(_) => (State::Parked, None),
            Step::Release => (State::Ready, None),
        };
        if row.job.state.has_ended() {
            self.ended.push(row.job);
        } else {
            self.woken.push(row.job.spec.queue.clone());
            self.rows.insert(if settlement.step == Step::Release { 0 } else { self.rows.len() }, row);
        }
        true
    }

    /// Moves the jobs that are due, and claims.
    pub fn claim(&mut self, now: Timestamp, request: &Exchange, may_claim: bool) -> Exchanged {
        let mut rows: Vec<_> = self.rows.iter_mut().filter(|row| row.job.spec.queue == request.queue).collect();
        rows.sort_by_key(|row| (-row.lane.priority, row.job.state != State::Parked));
        let mut reply = Exchanged::default();
        for row in rows {
            if row.job.at.take_if(|due| *due <= now).is_some() {
                row.job.state = State::Ready;
                self.woken.push(request.queue.clone());
            }
            let is_ready = row.job.state == State::Ready;
            let wanted = match &request.claim {
                Claim::Nothing => false,
                Claim::Alone(id) => is_ready && row.lane.alone && row.job.id == *id,
                Claim::UpTo { count, tasks, .. } => {
                    let unparks = row.job.state == State::Parked && tasks.contains(&row.job.spec.task);
                    reply.claimed.len() < *count && (unparks || is_ready && !row.lane.alone)
                }
            };
            let Job { id, spec, tally, trail, at, .. } = &row.job;
            if wanted && may_claim {
                row.claims += 1;
                let trail = Trail { progress: Some(Progress { done: row.claims, total: 0 }), ..trail.clone() };
                reply.claimed.push(Claimed {
                    id: id.clone(),
                    tally: *tally,
                    record: Ok((spec.clone(), trail)),
                    after: None,
                });
                (row.holder, row.job.state) = (Some(request.holder.member.clone()), State::Running);
            } else if is_ready && row.lane.alone {
                reply.alone.get_or_insert_with(|| id.clone());
            } else if row.doomed {
                reply.doomed.push(id.clone());
            } else if let Some(due) = at {
                reply.next_due = Some(reply.next_due.map_or(*due - now, |next| next.min(*due - now)));
            }
        }
        reply.exhausted =
            may_claim && matches!(request.claim, Claim::UpTo { count, .. } if reply.claimed.len() < count);
        reply
    }
}
