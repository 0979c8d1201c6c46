//! Requests of producers and operators.

use std::time::Duration;

use super::shard::SHARD_ONLY;
use super::wire::{self, RawJob};
use super::{Redis, scripts};
use crate::cluster::MemberId;
use crate::job::{Counts, Group, JobId, Queue, State};
use crate::store::request::{GroupSummary, TOMBSTONE_MEMORY};
use crate::store::{Amendment, Cursor, DedupTombstones, Enqueue, EnqueueReply, Page, StoredJob};
use crate::time::millis;
use crate::{Error, Result};

impl Redis {
    pub async fn enqueue(&self, request: &Enqueue) -> Result<EnqueueReply> {
        let reply = self.run_making_room(&scripts::ENQUEUE, (&request.queue, &request.id), |command| {
            command.arg(&*request.queue).arg(request.expires().0).arg(&request.memo);
            match &request.tombstones {
                Some(DedupTombstones { fence, forget }) => command
                    .arg((request.sent_at + TOMBSTONE_MEMORY).0)
                    .arg(fence.as_ref().map_or("", MemberId::as_str))
                    .arg(forget.join("\n")),
                None => command.arg(&[""; 3][..]),
            };
            wire::add_jobs(command, &request.jobs)
        });
        let reply = reply.await;
        if matches!(reply, Err(Error::Stale)) {
            // The server's clock may have stepped forward. A snapshot reads it, so that the next request is dated right.
            self.snapshot().await?;
        }
        let (now, answer, listening): (i64, String, bool) = reply?;
        self.clock.observe(now);
        let mut lines = answer.lines();
        let memo = lines.next().unwrap_or_default().to_owned();
        let duplicates = lines.filter_map(|line| {
            let (position, id) = line.split_once(' ')?;
            Some((position.parse().ok()?, id.parse().ok()?))
        });
        Ok(EnqueueReply { duplicates: duplicates.collect(), memo, listening })
    }

    pub async fn locate(&self, id: &JobId) -> Result<Option<Queue>> {
        let stored: Option<Vec<u8>> = self.read("HGET", (self.keys.of_shard("jobs"), &**id)).await?;
        stored.as_deref().map(wire::queue_of).transpose()
    }

    pub async fn load(&self, queue: &Queue, ids: &[JobId]) -> Result<Vec<Option<StoredJob>>> {
        let asked: Vec<&str> = ids.iter().map(|id| &**id).collect();
        let stored: Vec<Option<RawJob>> =
            self.run(&scripts::LOAD, (queue, ""), |command| command.arg(&**queue).arg(asked)).await?;
        ids.iter().zip(stored).map(|(id, job)| job.map(|job| wire::stored_job(id, job)).transpose()).collect()
    }

    pub async fn list(&self, queue: &Queue, state: State, from: Option<Cursor>) -> Result<Page> {
        // A blocked job may become claimable during the listing, so blocked jobs are listed first.
        let structures: &[&str] = match state {
            State::Ready => &["links", "classes", "ready"],
            State::Running => &["claimed"],
            State::Succeeded | State::Cancelled => &["done"],
            State::Scheduled | State::Retrying | State::Parked | State::Dead => &[state.name()],
        };
        let from = from.as_ref().map_or(Some((structures[0], "")), |from| from.0.split_once(' '));
        let (structure, position) = from.filter(|(name, _)| structures.contains(name)).ok_or_else(Cursor::foreign)?;
        let (ids, after, position): (Vec<String>, Vec<String>, Option<String>) = self
            .run(&scripts::LIST, (queue, ""), |command| command.arg(structure).arg(position).arg(&state.name()[..1]))
            .await?;
        let next = match position {
            Some(position) => Some(format!("{structure} {position}")),
            None => structures.iter().skip_while(|name| **name != structure).nth(1).map(|name| format!("{name} ")),
        };
        let after = after.into_iter().map(|position| Cursor(format!("{structure} {position}"))).collect();
        Ok(Page { ids: wire::ids(ids)?, after, next: next.map(Cursor) })
    }

    pub async fn summarize_group(&self, queue: &Queue, group: &Group, limit: usize) -> Result<GroupSummary> {
        let (length, head): (usize, Option<String>) =
            self.run(&scripts::SUMMARIZE_GROUP, (queue, ""), |command| command.arg(&**group).arg(limit)).await?;
        Ok(GroupSummary { length, head: head.map(|id| id.parse()).transpose()? })
    }

    pub async fn amend(&self, queue: &Queue, amendments: &[(JobId, Amendment)]) -> Result<Vec<Option<State>>> {
        let states: Vec<Option<String>> = self
            .run(&scripts::AMEND, (queue, ""), |command| {
                amendments.iter().fold(command.arg(&**queue), |command, (id, amendment)| {
                    command.arg(&**id).arg(match amendment {
                        Amendment::Cancel => "c".into(),
                        Amendment::Delete => "d".into(),
                        Amendment::MakeDue => "m".into(),
                        Amendment::Retry { class, group } => {
                            format!("r{}{}", wire::class(*class), group.as_deref().unwrap_or(""))
                        }
                    })
                })
            })
            .await?;
        states.into_iter().map(|state| Ok(state.map(|state| state.parse()).transpose()?)).collect()
    }

    pub async fn counts(&self) -> Result<Vec<(Queue, Counts)>> {
        let mut names: Vec<String> = self.read("SMEMBERS", self.keys.of_shard("queues")).await?;
        names.sort();
        let count = async |name: &String| {
            let counts = self.run(&scripts::COUNTS, (name, ""), |command| command).await?;
            Ok::<_, Error>((name.parse()?, Counts(counts)))
        };
        let mut all = Vec::new();
        for some in names.chunks(64) {
            all.extend(futures_util::future::try_join_all(some.iter().map(&count)).await?);
        }
        Ok(all)
    }

    pub async fn count_claimable(&self, queue: &Queue, limit: usize) -> Result<usize> {
        Ok(limit.min(self.run(&scripts::COUNT_CLAIMABLE, (queue, ""), |command| command).await?))
    }

    pub async fn watch(&self, id: &JobId, period: Duration) -> Result<()> {
        self.run(&scripts::WATCH, SHARD_ONLY, |command| command.arg(&**id).arg(millis(period))).await
    }
}
