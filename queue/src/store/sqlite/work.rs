//! [`Work`]: the fences around claims and settlements.

use super::line::Line;
use super::members::{Standing, standing};
use super::pace::Pace;
use super::queue::QueueTx;
use super::settle::Settled;
use super::tx::{Tx, name, value};
use super::{Sqlite, fault};
use crate::cluster::{Leader, MemberId};
use crate::job::{JobId, Queue};
use crate::store::{BATCH, Claim, Error, Exchange, Exchanged, Holder, Result, Retention, Settlement, Work};

#[async_trait::async_trait]
impl Work for Sqlite {
    async fn exchange(&self, request: &Exchange) -> Result<Exchanged> {
        let request = request.clone();
        self.change_queue(&request.queue.clone(), move |queue| exchange(queue, &request)).await
    }

    async fn holdings(&self, holder: &Holder, queue: &Queue, sequence: u64) -> Result<Vec<JobId>> {
        let holder = holder.clone();
        self.change_queue(queue, move |queue| held(queue.tx, queue.key, admit(queue, &holder, sequence)?)).await
    }

    async fn strays(&self, member: &MemberId) -> Result<Vec<(Queue, Vec<JobId>)>> {
        let member = member.clone();
        self.reader
            .read(move |tx| match standing(tx, &member)? {
                Standing::Revoked => held_by(tx, &member),
                Standing::Live | Standing::Unknown => Ok(Vec::new()),
            })
            .await
    }

    async fn recover(&self, member: &MemberId, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<JobId>> {
        let (member, settlements) = (member.clone(), settlements.to_vec());
        self.change_queue(queue, move |queue| match standing(queue.tx, &member)? {
            Standing::Revoked => Ok(queue.settle(&member, &settlements)?.refused),
            Standing::Live | Standing::Unknown => Ok(settlements.into_iter().map(|settlement| settlement.id).collect()),
        })
        .await
    }

    async fn trim(&self, queue: &Queue, keep: Retention) -> Result<bool> {
        self.change_queue(queue, move |queue| queue.trim(keep)).await
    }
}

fn exchange(queue: &mut QueueTx, request: &Exchange) -> fault::Result<Exchanged> {
    let holder = admit(queue, &request.holder, request.sequence)?;
    let Settled { refused, conflicted, follow_ups } = queue.settle(&request.holder.member, &request.settlements)?;
    queue.promote_due()?;
    follow_ups.into_iter().try_for_each(|jobs| queue.follow(jobs))?;
    let claim = match &request.leader {
        Some(leader) if !passes_fence(queue.tx, leader)? => &Claim::Nothing,
        _ => &request.claim,
    };
    let period = request.pace.filter(|_| matches!(claim, Claim::UpTo { .. }));
    let pace = period.map(|period| Pace::read(queue.tx, &request.holder.partition, period)).transpose()?;
    let (claimed, exhausted) =
        queue.claim(holder, claim, pace.as_ref().map_or(BATCH, |pace| pace.allowed.min(BATCH)))?;
    Ok(Exchanged {
        refused,
        conflicted,
        throttled: pace.map_or(Ok(None), |pace| pace.book(queue.tx, claimed.len()))?,
        claimed,
        exhausted,
        next_due: queue.next_due()?,
        alone: queue.ids_in(Line::Alone, 1)?.pop(),
        doomed: queue.ids_in(Line::Doomed, usize::MAX)?,
    })
}

/// Checks the lease and the sequence number. Gives the holder's key.
fn admit(queue: &QueueTx, holder: &Holder, sequence: u64) -> fault::Result<i64> {
    if standing(queue.tx, &holder.member)? != Standing::Live {
        return Err(Error::Revoked.into());
    }
    let key = queue.tx.first(
        "INSERT INTO holders (member, queue, pool, sequence) VALUES (?, ?, ?, ?)
         ON CONFLICT DO UPDATE SET sequence = excluded.sequence WHERE excluded.sequence > sequence
         RETURNING key",
        (holder.member.as_str(), queue.key, &*holder.partition, i64::try_from(sequence).unwrap_or(i64::MAX)),
        value,
    )?;
    Ok(key.ok_or(Error::Stale)?)
}

/// A shard that holds no board learns of each new leader here.
fn passes_fence(tx: &Tx, leader: &Leader) -> fault::Result<bool> {
    let fence = (leader.term.0, leader.member.as_str());
    tx.run("UPDATE shard SET fence_term = ?1, fence_member = ?2 WHERE fence_term < ?1", fence)?;
    tx.exists("SELECT 1 FROM shard WHERE fence_term = ? AND fence_member = ?", fence)
}

/// In the order in which they were claimed.
fn held(tx: &Tx, queue: i64, holder: i64) -> fault::Result<Vec<JobId>> {
    tx.all(
        "SELECT id FROM jobs JOIN specs USING (seq) WHERE queue = ? AND line IN (?, ?) AND rank = ? ORDER BY place",
        (queue, Line::Running, Line::Doomed, holder),
        |row| name(row, 0),
    )
}

/// The jobs of all the member's pools, by queue.
pub(super) fn held_by(tx: &Tx, member: &MemberId) -> fault::Result<Vec<(Queue, Vec<JobId>)>> {
    let mut queues: Vec<(Queue, Vec<JobId>)> = Vec::new();
    tx.visit(
        "SELECT name, queue, holders.key FROM holders JOIN queues ON queues.key = queue WHERE member = ? ORDER BY name",
        [member.as_str()],
        |row| {
            let (queue, ids) = (name(row, 0)?, held(tx, row.get(1)?, row.get(2)?)?);
            match queues.last_mut() {
                Some((last, earlier)) if *last == queue => earlier.extend(ids),
                _ => queues.push((queue, ids)),
            }
            Ok(true)
        },
    )?;
    queues.retain(|(_, ids)| !ids.is_empty());
    Ok(queues)
}
