//! Stores a request's jobs, once however often it is sent.

use super::fault::Result;
use super::feed::is_listened_to;
use super::queue::QueueTx;
use super::tx::{Tx, value};
use crate::store::codec::{decode_record, encode_record};
use crate::store::{Enqueue, Enqueued, Error};

pub(super) fn enqueue(tx: &Tx, request: &Enqueue) -> Result<Enqueued> {
    if request.expires() <= tx.now {
        return Err(Error::Stale.into());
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

/// Gives the positions of the jobs that the store knew.
fn append(queue: &mut QueueTx, request: &Enqueue) -> Result<Vec<usize>> {
    // A job that is already due must get its turn in its group before these do.
    queue.promote_due()?;
    let mut known = Vec::new();
    for (position, job) in request.jobs.iter().enumerate() {
        if !queue.insert(&job.id, &job.spec, request.due(job))? {
            known.push(position);
        }
    }
    Ok(known)
}

fn recall(tx: &Tx, request: &Enqueue) -> Result<Option<Vec<usize>>> {
    let sql = "SELECT known FROM requests WHERE expires = ? AND id = ?";
    let answer: Option<Vec<u8>> = tx.first(sql, (request.expires().0, &*request.id), value)?;
    Ok(answer.as_deref().map(decode_record).transpose()?)
}

fn remember(tx: &Tx, request: &Enqueue, known: &[usize]) -> Result<()> {
    let mut answer = Vec::new();
    encode_record(&known, &mut answer);
    tx.run("DELETE FROM requests WHERE expires <= ?", [tx.now.0])?;
    tx.run("INSERT INTO requests VALUES (?, ?, ?)", (request.expires().0, &*request.id, answer))?;
    Ok(())
}
