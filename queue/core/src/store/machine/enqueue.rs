//! Stores the jobs of a producer's request, once however often the request is sent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::leases::LeaseState;
use super::queue::Original;
use super::queue::QueueTransaction;
use super::{Expiring, ReplyRow, Tombstone, Transaction};
use crate::job::{JobId, Task};
use crate::store::codec::{decode_record, encode_record};
use crate::store::request::{DedupTombstones, Enqueue, EnqueueReply, MAX_REQUEST_JOBS, TOMBSTONE_MEMORY};
use crate::time::Timestamp;
use crate::{Error, Result};

/// What is kept of a reply. The fields are those of [`EnqueueReply`].
#[derive(Serialize, Deserialize)]
struct KeptReply {
    duplicates: Vec<(usize, JobId)>,
    other_tasks: Vec<(usize, Task)>,
    memo: String,
}

/// The expiry of a request with a memo is rounded up to a multiple of this many milliseconds.
const EXPIRY_STEP: i64 = 30_000;
/// Many replies may expire at one moment. Each new request deletes only this many, so that none takes long.
const EXPIRED_REPLIES_AT_ONCE: usize = 100;

impl Transaction<'_> {
    /// Like `enqueue`, but it leaves debouncing to the store that the jobs are forwarded to. A job of a spool may be on
    /// its way there at any moment, so an update that it took could be lost.
    pub fn add_to_spool(&mut self, request: &Enqueue) -> Result<EnqueueReply> {
        self.is_spool = true;
        self.enqueue(request)
    }

    pub fn enqueue(&mut self, request: &Enqueue) -> Result<EnqueueReply> {
        if request.expires() <= self.now {
            return Err(Error::Stale);
        }
        if let Some(member) = request.tombstones.as_ref().and_then(|tombstones| tombstones.fence.as_ref())
            && self.lease_state(member)? != LeaseState::Unrevoked
        {
            return Err(Error::Revoked);
        }
        let listening = self.is_listened_to()?;
        let KeptReply { duplicates, other_tasks, memo } =
            self.change_queue(&request.queue, |queue| queue.enqueue_once(request))?;
        Ok(EnqueueReply { duplicates, other_tasks, memo, listening })
    }
}

impl QueueTransaction<'_, '_> {
    fn enqueue_once(&mut self, request: &Enqueue) -> Result<KeptReply> {
        let keys: Vec<_> =
            possible_expiries(request, self.tx.now).map(|expires| (expires, request.id.clone())).collect();
        if let Some(ReplyRow { reply }) = self.tx.read_all(&keys)?.into_iter().flatten().next() {
            return decode_record(&reply);
        }
        let reply = self.store_jobs(request)?;
        self.tx.tables.delete_expired(Expiring::Replies, self.tx.now, EXPIRED_REPLIES_AT_ONCE)?;
        self.tx.write((expiry(request), request.id.clone()), ReplyRow { reply: encode_record(&reply).into() })?;
        Ok(reply)
    }

    fn store_jobs(&mut self, request: &Enqueue) -> Result<KeptReply> {
        // A scheduled job that is already due must join its group before these do.
        self.promote_due()?;
        let had_tombstones = match &request.tombstones {
            Some(tombstones) => self.set_tombstones(request, tombstones)?,
            None => vec![false; request.jobs.len()],
        };
        self.preload_incoming(request.jobs.iter())?;
        let mut reply = KeptReply { duplicates: Vec::new(), other_tasks: Vec::new(), memo: request.memo.clone() };
        for (position, (job, had_tombstone)) in request.jobs.iter().zip(had_tombstones).enumerate() {
            let itself = || Original { id: job.id.clone(), task: job.spec.task.clone() };
            let original = if had_tombstone {
                Some(self.owner_of_id(job)?.unwrap_or_else(itself))
            } else {
                self.insert(job, None)?
            };
            let Some(Original { id, task }) = original else { continue };
            reply.duplicates.push((position, id));
            if task != job.spec.task && task != Task::unreadable() {
                reply.other_tasks.push((position, task));
            }
        }
        Ok(reply)
    }

    /// Gives each job of the request a fresh tombstone. Says for each whether it had one before.
    fn set_tombstones(&mut self, request: &Enqueue, tombstones: &DedupTombstones) -> Result<Vec<bool>> {
        let key = |id: &JobId| (request.queue.clone(), id.clone());
        self.tx.tables.delete_expired(Expiring::Tombstones, self.tx.now, MAX_REQUEST_JOBS)?;
        self.tx.delete_all::<Tombstone>(tombstones.forget.iter().map(key).collect::<BTreeSet<_>>())?;
        let keys: Vec<_> = request.tombstone_names().into_iter().map(key).collect();
        let before: Vec<Option<Tombstone>> = self.tx.read_all(&keys)?;
        let fresh = Tombstone { expires: request.sent_at + TOMBSTONE_MEMORY };
        self.tx.write_all(BTreeSet::from_iter(keys).into_iter().map(|key| (key, Some(fresh))).collect())?;
        Ok(before.iter().map(|row| row.is_some_and(|row| row.expires > self.tx.now)).collect())
    }
}

/// The expiry under which the reply to this sending is kept.
///
/// Replies are keyed by their expiry first. A request with a memo may be sent again by another process, which does not
/// know when the first sending was. Rounding its expiry leaves that process only a few keys to try.
fn expiry(request: &Enqueue) -> Timestamp {
    let expires = request.expires();
    if request.memo.is_empty() { expires } else { Timestamp((expires.0 / EXPIRY_STEP + 1) * EXPIRY_STEP) }
}

/// Every expiry under which the reply to an earlier sending of the request may be kept.
fn possible_expiries(request: &Enqueue, now: Timestamp) -> impl Iterator<Item = Timestamp> {
    let own = expiry(request).0;
    // One step past its own, since the first sender's estimate of the store's clock may have been ahead of this one's.
    let (first, last) =
        if request.memo.is_empty() { (own, own) } else { ((now.0 / EXPIRY_STEP + 1) * EXPIRY_STEP, own + EXPIRY_STEP) };
    (first..=last).step_by(EXPIRY_STEP as usize).map(Timestamp)
}
