//! A model of one shard: leases, the board, and the fences around jobs. It follows `thallo_queue::store`.

use std::collections::HashMap;

use thallo_queue::cluster::{Board, Leader, Member, MemberId, Term};
use thallo_queue::job::Queue;
use thallo_queue::store::{Beat, Error, Exchange, Exchanged, Holder, Lease, Result, Signal, View};
use thallo_queue::time::Timestamp;

use super::jobs::Jobs;
use super::scenario::Flaw;
use crate::cluster::is_held_up;
use crate::partition::decide;
use crate::partition::dispatch::{Ask, Reply};

#[derive(Default)]
pub struct Shard {
    pub view: View,
    pub jobs: Jobs,
    /// Not yet sent.
    pub signals: Vec<Signal>,
    pub revocations: usize,
    fence: (Term, Option<MemberId>),
    sequences: HashMap<(MemberId, Queue), u64>,
    flaw: Option<Flaw>,
}

impl Shard {
    pub fn new(flaw: Option<Flaw>) -> Self {
        Self { flaw, ..Self::default() }
    }

    pub fn beat(&mut self, now: Timestamp, beat: Beat) -> View {
        let Beat { member: id, lease, stance, revoke, swap } = beat;
        let (view, expires) = (&mut self.view, Some(now + stance.lease));
        view.now = now;
        // What `cluster::backoff` does after a step of the clock.
        for row in self.jobs.rows.iter_mut().filter(|row| is_held_up(&row.job, now)) {
            row.job.at = Some(now);
        }
        let mut changed = lease == Lease::Take && !view.members.iter().any(|member| member.id == id);
        if changed {
            view.members.push(Member { id: id.clone(), expires, stance: stance.clone() });
        }
        let Some(member) = view.members.iter_mut().find(|member| member.id == id && member.is_live()) else {
            return view.clone();
        };
        changed |= lease == Lease::GiveUp || member.stance != stance;
        (member.expires, member.stance) = (expires.filter(|_| lease != Lease::GiveUp), stance);
        for member in &mut view.members {
            if member.expires.take_if(|expires| revoke.contains(&(member.id.clone(), *expires))).is_some() {
                changed = true;
                self.revocations += 1;
            }
        }
        let current = view.revision;
        match swap.filter(|swap| swap.revision == current || self.flaw == Some(Flaw::SwapsIgnoreTheRevision)) {
            Some(swap) => self.edit(|board| *board = swap.board),
            None => self.signals.extend(changed.then_some(Signal::Cluster)),
        }
        if lease != Lease::GiveUp && self.view.board.leader.as_ref() == Some(&id) {
            self.signals.push(Signal::Leader(id));
        }
        self.view.clone()
    }

    pub fn edit(&mut self, edit: impl FnOnce(&mut Board)) {
        edit(&mut self.view.board);
        self.view.revision += 1;
        self.fence = (self.view.board.term, self.view.board.leader.clone());
        self.signals.push(Signal::Cluster);
    }

    pub fn answer(&mut self, now: Timestamp, ask: &Ask) -> Result<Reply> {
        Ok(match ask {
            Ask::Exchange(exchange) => Reply::Exchanged(self.exchange(now, exchange)?),
            Ask::Holdings { holder, queue, sequence } => {
                self.admit(holder, queue, *sequence)?;
                let held = self.jobs.held_by(&holder.member).filter(|job| job.spec.queue == *queue);
                Reply::Holdings(held.map(|job| job.id.clone()).collect())
            }
            // A reply holds only so many records.
            Ask::Inspect { ids, .. } => Reply::Inspected(ids.iter().take(2).map(|id| self.jobs.load(id)).collect()),
        })
    }

    /// One step of the reaper: it recovers a few jobs, and forgets the member once it has none.
    pub fn reap(&mut self, now: Timestamp, member: &MemberId) {
        if self.view.members.iter().any(|it| it.id == *member && !it.is_live()) {
            let strays: Vec<_> = self.jobs.held_by(member).take(3).cloned().collect();
            for job in strays {
                self.jobs.settle(now, Some(member), &decide::after_crash(job, now));
            }
            if self.jobs.held_by(member).next().is_none() {
                self.view.members.retain(|it| it.id != *member);
            }
        }
    }

    fn exchange(&mut self, now: Timestamp, request: &Exchange) -> Result<Exchanged> {
        let (member, lax) = (&request.holder.member, self.flaw == Some(Flaw::AnyMemberSettles));
        if lax {
            request.settlements.iter().for_each(|settlement| _ = self.jobs.settle(now, None, settlement));
        }
        self.admit(&request.holder, &request.queue, request.sequence)?;
        let refused = request.settlements.iter().filter(|it| !lax && !self.jobs.settle(now, Some(member), it));
        let refused = refused.map(|settlement| settlement.id.clone()).collect();
        let may_claim = request.leader.as_ref().is_none_or(|leader| self.passes_fence(leader));
        Ok(Exchanged { refused, ..self.jobs.claim(now, request, may_claim) })
    }

    fn admit(&mut self, holder: &Holder, queue: &Queue, sequence: u64) -> Result<()> {
        self.view.member(&holder.member).ok_or(Error::Revoked)?;
        let last = self.sequences.entry((holder.member.clone(), queue.clone())).or_default();
        if sequence <= *last && self.flaw != Some(Flaw::LateRequestsApply) {
            return Err(Error::Stale);
        }
        *last = sequence;
        Ok(())
    }

    fn passes_fence(&mut self, Leader { term, member }: &Leader) -> bool {
        if *term > self.fence.0 {
            self.fence = (*term, Some(member.clone()));
        }
        self.fence.0 == *term && self.fence.1.as_ref() == Some(member)
    }
}
