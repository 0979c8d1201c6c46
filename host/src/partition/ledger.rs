//! What one pool holds in one queue, kept right although replies get lost and requests arrive late.
//!
//! Each request has a higher sequence number than the last. After one fails, nothing is known of it,
//! so the next asks what the store holds for this pool; that also shuts out the failed one.

use std::collections::{HashMap, HashSet, VecDeque};

use thallo_queue::job::{Job, JobId};
use thallo_queue::store::{BATCH, BATCH_BYTES, Settlement};
use thallo_queue::time::Timestamp;

use super::decide;

#[derive(Default)]
pub struct Ledger {
    sequence: u64,
    /// Jobs that the crew has, each with the number of its claim.
    working: HashMap<JobId, u64>,
    claims: u64,
    unsent: VecDeque<Settlement>,
    /// How many settlements are on their way.
    sent: usize,
    /// Claimed by a request whose reply never came. Only their records tell which lane they go back to.
    unread: Vec<JobId>,
    in_doubt: bool,
}

impl Ledger {
    pub fn next_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    /// Whether no job is with the crew or waits to be settled.
    pub fn is_empty(&self) -> bool {
        self.working.is_empty() && self.unsent.is_empty() && self.sent == 0 && self.unread.is_empty()
    }

    pub fn unsent(&self) -> usize {
        self.unsent.len()
    }

    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt
    }

    pub fn doubt(&mut self) {
        self.in_doubt = true;
    }

    /// Records a job that goes to the crew. Gives the number of this claim of it.
    pub fn admit(&mut self, id: JobId) -> u64 {
        self.claims += 1;
        self.working.insert(id, self.claims);
        self.claims
    }

    pub fn claim_of(&self, id: &JobId) -> Option<u64> {
        self.working.get(id).copied()
    }

    /// Takes the crew's word on a claim, unless that claim was lost meanwhile.
    pub fn finish(&mut self, claim: u64, settlement: Settlement) -> bool {
        match self.working.remove_entry(&settlement.id) {
            Some((_, current)) if current == claim => {
                self.settle(settlement);
                return true;
            }
            Some((id, later)) => _ = self.working.insert(id, later),
            None => {}
        }
        false
    }

    /// Settles a job that never went to the crew.
    pub fn settle(&mut self, settlement: Settlement) {
        self.unsent.push_back(settlement);
    }

    /// The settlements for the next exchange.
    pub fn send(&mut self) -> Vec<Settlement> {
        let mut bytes = 0;
        let fit = self.unsent.iter().take(BATCH).take_while(|settlement| {
            let has_room = bytes < BATCH_BYTES;
            bytes += settlement.weight();
            has_room
        });
        self.sent = fit.count();
        self.unsent.drain(..self.sent).collect()
    }

    pub fn delivered(&mut self) {
        self.sent = 0;
    }

    pub fn undelivered(&mut self, settlements: Vec<Settlement>) {
        settlements.into_iter().rev().for_each(|settlement| self.unsent.push_front(settlement));
        (self.sent, self.in_doubt) = (0, true);
    }

    /// Takes the store's word on what this pool holds. Gives the claims that the crew must drop.
    ///
    /// A settlement whose job is still held is sent again. If it was applied after all, and the job
    /// claimed anew by the same request, applying it twice does no harm: its counters are absolute.
    pub fn reconcile(&mut self, held: Vec<JobId>) -> HashSet<u64> {
        let mut unknown: HashSet<&JobId> = held.iter().collect();
        self.unsent.retain(|settlement| unknown.remove(&settlement.id));
        let lost = self.working.extract_if(|id, _| !unknown.remove(id)).map(|(_, claim)| claim).collect();
        self.unread = held.iter().filter(|id| unknown.contains(id)).cloned().collect();
        self.in_doubt = false;
        lost
    }

    /// The next jobs whose records are needed.
    pub fn unread(&self) -> &[JobId] {
        &self.unread[..self.unread.len().min(BATCH)]
    }

    /// Hands back the first unread jobs, given the records that could be read.
    pub fn read(&mut self, jobs: Vec<Option<Job>>, at: Timestamp) {
        let ids = self.unread.drain(..jobs.len().min(self.unread.len()));
        self.unsent.extend(ids.zip(jobs).map(|(id, job)| match job {
            Some(job) => decide::hand_back(id, &job.spec.options, job.tally, at),
            None => decide::hand_back_unread(id, at),
        }));
    }

    /// Forgets every job, when the lease is gone.
    pub fn clear(&mut self) {
        *self = Self { claims: self.claims, ..Self::default() };
    }
}
