//! Stores a request's jobs, once however often it is sent.

use super::fault::Result;
use super::feed::is_listened_to;
use super::members::{Standing, standing};
use super::queue::QueueTx;
use super::tx::{Tx, value};
use crate::job::JobId;
use crate::store::codec::{decode_record, encode_record};
use crate::store::jobs::MARK_MEMORY;
use crate::store::{Enqueue, Enqueued, Error};

type Known = Vec<(usize, JobId)>;

pub(super) fn enqueue(tx: &Tx, request: &Enqueue) -> Result<Enqueued> {
    if request.expires() <= tx.now {
        return Err(Error::Stale.into());
    }
    if let Some(member) = request.marks.as_ref().and_then(|marks| marks.fence.as_ref())
        && standing(tx, member)? != Standing::Live
    {
        return Err(Error::Revoked.into());
    }
    let known = match recall(tx, request)? {
        Some(known) => known,
        None => {
            let known = QueueTx::change(tx, &request.queue, |queue| append(queue, request))?;
            remember(tx, request, &known)?;
            known
        }
    };
    Ok(Enqueued { known, listening: is_listened_to(tx)? })
}

fn append(queue: &mut QueueTx, request: &Enqueue) -> Result<Known> {
    // A job that is already due must get its turn in its group before these do.
    queue.promote_due()?;
    if let Some(marks) = &request.marks {
        queue.tx.run("DELETE FROM marks WHERE expires <= ?", [queue.tx.now.0])?;
        for id in &marks.forget {
            queue.tx.run("DELETE FROM marks WHERE queue = ? AND id = ?", (queue.key, &**id))?;
        }
    }
    let mut known = Vec::new();
    for (position, job) in request.jobs.iter().enumerate() {
        let was_marked = request.marks.is_some() && mark(queue, &job.id)?;
        let twin = if was_marked { Some(job.id.clone()) } else { queue.insert(job, None)? };
        known.extend(twin.map(|id| (position, id)));
    }
    Ok(known)
}

/// Says whether the id had a mark already.
fn mark(queue: &QueueTx, id: &JobId) -> Result<bool> {
    let mark = (queue.key, &**id, (queue.tx.now + MARK_MEMORY).0);
    let is_new = queue.tx.run("INSERT INTO marks VALUES (?, ?, ?) ON CONFLICT DO NOTHING", mark)? > 0;
    Ok(!is_new && queue.tx.run("UPDATE marks SET expires = ?3 WHERE queue = ?1 AND id = ?2", mark)? > 0)
}

fn recall(tx: &Tx, request: &Enqueue) -> Result<Option<Known>> {
    let sql = "SELECT known FROM requests WHERE expires = ? AND id = ?";
    let answer: Option<Vec<u8>> = tx.first(sql, (request.expires().0, &*request.id), value)?;
    Ok(answer.as_deref().map(decode_record).transpose()?)
}

fn remember(tx: &Tx, request: &Enqueue, known: &Known) -> Result<()> {
    let mut answer = Vec::new();
    encode_record(known, &mut answer);
    tx.run("DELETE FROM requests WHERE expires <= ?", [tx.now.0])?;
    tx.run("INSERT INTO requests VALUES (?, ?, ?)", (request.expires().0, &*request.id, answer))?;
    Ok(())
}
