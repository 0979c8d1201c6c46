//! Takes in what the store and the crew have to say.

use std::collections::HashSet;

use thallo_queue::cluster::{Event, EventKind};
use thallo_queue::job::{Options, Spec, State, Trail};
use thallo_queue::store::{Claim, Claimed, Error, Exchange, Exchanged, Loaded, Result, Step};

use super::alone::{Grant, suffices};
use super::{Ask, Assignment, Crew, Dispatcher, Finished, Hold, Now, Reply, Request, Ticket};
use crate::partition::decide::{self, Held};
use crate::partition::line::{Head, Line, Needs};

impl<C: Crew> Dispatcher<C> {
    pub fn finished(&mut self, now: Now, jobs: Vec<Finished>) {
        self.load -= jobs.len();
        self.appetite.finished(now.uptime, jobs.iter().filter(|job| job.quick).count());
        self.streak.finished(now.uptime, jobs.iter().filter(|job| job.traceless).count());
        self.streak.wasted(jobs.iter().filter(|job| job.settlement.step == Step::Release).count());
        for Finished { ticket, settlement, event, .. } in jobs {
            let line = &mut self.lines[ticket.line];
            let event = event.map(|mut event| {
                if line.doomed.contains(&settlement.id) && !matches!(settlement.step, Step::Succeed | Step::Die { .. })
                {
                    event.event = State::Cancelled.name().into();
                }
                (settlement.id.clone(), *event)
            });
            if line.ledger.finish(ticket.claim, settlement) {
                line.events.extend(event);
                // Its end may free the next job of its group.
                line.promising = true;
            }
        }
    }

    pub(super) fn answered(&mut self, now: Now, request: Request, reply: Result<Reply>) {
        let (index, line) = (request.line, &mut self.lines[request.line]);
        line.asked = None;
        let holder = match &request.ask {
            Ask::Exchange(Exchange { holder, .. }) | Ask::Holdings { holder, .. } => Some(&holder.member),
            Ask::Inspect { .. } => None,
        };
        if holder.is_some_and(|member| line.member.as_ref() != Some(member)) {
            return;
        }
        match (request.ask, reply) {
            (Ask::Exchange(exchange), Ok(Reply::Exchanged(reply))) => {
                let took = now.uptime.saturating_sub(request.sent);
                [&mut self.appetite, &mut self.streak].into_iter().for_each(|appetite| appetite.answered(took));
                self.exchanged(now, index, &exchange, reply);
            }
            (Ask::Exchange(exchange), _) => {
                line.ledger.undelivered(exchange.settlements);
                line.failed(now.uptime);
            }
            (_, Ok(Reply::Holdings(held))) => {
                let still_held: HashSet<_> = held.iter().collect();
                self.events.extend(line.events.extract_if(|id, _| !still_held.contains(id)).map(|(_, event)| event));
                let lost = line.ledger.reconcile(held);
                line.unconfirmed = false;
                line.wake();
                self.drop_jobs(now, &|ticket| ticket.line == index && lost.contains(&ticket.claim));
            }
            (_, Ok(Reply::Inspected(loaded))) if !line.ledger.unread().is_empty() => {
                line.ledger.read(loaded.into_iter().map(|loaded| Some(loaded?.job)).collect(), now.store);
            }
            (Ask::Inspect { ids, .. }, Err(Error::Unreadable(_))) if !line.ledger.unread().is_empty() => {
                line.ledger.read(vec![None; ids.len()], now.store);
            }
            (_, Ok(Reply::Inspected(mut loaded))) => inspected(line, loaded.pop().flatten()),
            (Ask::Inspect { .. }, Err(Error::Unreadable(_))) => {
                line.head.iter_mut().for_each(|head| head.needs = Some(Needs::Disposal))
            }
            _ => line.failed(now.uptime),
        }
    }

    fn exchanged(&mut self, now: Now, index: usize, request: &Exchange, reply: Exchanged) {
        let line = &mut self.lines[index];
        line.ledger.delivered();
        line.promising |= line.failures > 0;
        line.answered(now.uptime, reply.next_due);
        if !line.events.is_empty() {
            reply.refused.iter().chain(&reply.conflicted).for_each(|id| _ = line.events.remove(id));
            self.events.extend(request.settlements.iter().filter_map(|settlement| line.events.remove(&settlement.id)));
        }
        if matches!(request.claim, Claim::UpTo { .. }) && !reply.exhausted {
            line.promising = true;
            if let Some(wait) = reply.throttled {
                self.throttled_until = now.uptime + wait;
                // Another node took what there was, so this queue keeps its turn.
                line.turn = if reply.claimed.is_empty() { 0 } else { line.turn };
            } else if reply.claimed.is_empty() {
                // Fenced out by a later leader, or passing over cancelled jobs.
                line.retry_at = now.uptime + std::time::Duration::from_millis(5);
            }
        }
        line.breadth = reply.claimed.iter().filter(|job| job.after.is_none()).count().max(line.breadth * 3 / 4);
        // After a claim from that lane, the same id at its head is a job with a new record.
        let known = line
            .head
            .take()
            .filter(|head| Some(&head.id) == reply.alone.as_ref() && !matches!(request.claim, Claim::Alone(_)));
        line.head = known.or_else(|| reply.alone.map(|id| Head { id, since: now.uptime, needs: None }));

        let mut admitted: Vec<Option<Assignment>> = Vec::with_capacity(reply.claimed.len());
        for job in reply.claimed {
            let after = job.after.and_then(|position| Some(admitted.get(position)?.as_ref()?.ticket));
            admitted.push(self.triage(now, index, &request.claim, job, after));
        }
        let admitted: Vec<_> = admitted.into_iter().flatten().collect();
        self.load += admitted.len();
        self.crew.admit(admitted);

        let line = &mut self.lines[index];
        let doomed: HashSet<u64> = reply.doomed.iter().filter_map(|id| line.ledger.claim_of(id)).collect();
        line.doomed = reply.doomed.into_iter().collect();
        if !doomed.is_empty() {
            self.drop_jobs(now, &|ticket| ticket.line == index && doomed.contains(&ticket.claim));
        }
    }

    /// Gives a claimed job to the crew, or settles it at once. `after` is what it follows, if the crew gets that.
    fn triage(
        &mut self,
        now: Now,
        index: usize,
        claim: &Claim,
        Claimed { id, tally, record, after: position }: Claimed,
        after: Option<Ticket>,
    ) -> Option<Assignment> {
        let (line, policy) = (&mut self.lines[index], &self.policy);
        let task = record.as_ref().ok().map(|(spec, _)| spec.task.clone());
        let settlement = match record {
            Err(error) => policy.condemn(id, tally, Trail::default(), error.to_string(), now.store),
            Ok((Spec { options: Options { malformed: Some(why), .. }, .. }, trail)) => {
                policy.condemn(id, tally, trail, why, now.store)
            }
            Ok((_, trail)) if decide::kills_nodes(tally) => {
                let why = format!(
                    "{} nodes died while they held this job, the last three with nothing else running",
                    tally.crashes
                );
                policy.condemn(id, tally, trail, why, now.store)
            }
            Ok((spec, trail)) => {
                let reach = decide::reach(&spec.options, tally);
                let may_run = match (reach, self.hold, &self.grant) {
                    (None, None, _) => after.is_some() == position.is_some(),
                    (Some(reach), Some(Hold::Barrier), Some(Grant { barrier, used: true, .. })) => {
                        suffices(barrier, reach) && matches!(claim, Claim::Alone(_))
                    }
                    _ => false,
                };
                let job = Held { id, spec, tally, trail };
                if let Some(member) = line.member.clone().filter(|_| may_run && line.is_open()) {
                    let ticket = Ticket { line: index, claim: line.ledger.admit(job.id.clone()) };
                    return Some(Assignment {
                        ticket,
                        job,
                        custody: (line.shard, member),
                        claimed_at: now.uptime,
                        after,
                    });
                } else if reach.is_some() && !self.crew.tasks().contains(&job.spec.task) {
                    let why = self.crew.why_missing(&job.spec.task);
                    policy.park(job, why, now.store)
                } else {
                    decide::hand_back(job.id, &job.spec.options, tally, now.store)
                }
            }
        };
        if let Some((_, trail)) = &settlement.record {
            let state = if matches!(settlement.step, Step::Park(_)) { State::Parked } else { State::Dead };
            let (id, queue, detail) = (Some(settlement.id.clone()), Some(line.queue.clone()), trail.error.clone());
            let event = Event { id, task, queue, detail, ..Event::new(now.store, EventKind::Job, state.name()) };
            line.events.insert(settlement.id.clone(), event);
        }
        line.ledger.settle(settlement);
        None
    }
}

fn inspected(line: &mut Line, loaded: Option<Loaded>) {
    match (&mut line.head, loaded.map(|loaded| loaded.job)) {
        (Some(head), Some(job)) if job.id == head.id && job.state == State::Ready => {
            let reach = decide::reach(&job.spec.options, job.tally).filter(|_| !decide::kills_nodes(job.tally));
            head.needs = Some(reach.map_or(Needs::Disposal, |reach| Needs::Barrier(reach, job.spec.task)));
        }
        _ => (line.head, line.stale) = (None, true),
    }
}
