//! Requests of producers and operators.

use std::time::Duration;

use super::shard::SHARD_ONLY;
use super::wire::{self, RawJob};
use super::{Redis, flow, scripts};
use crate::cluster::MemberId;
use crate::job::{Counts, Group, JobId, Queue, State};
use crate::store::codec::encode_history;
use crate::store::request::{Blocker, ExpiredJobs, GroupSummary, MAX_REQUEST_JOBS, TOMBSTONE_MEMORY};
use crate::store::{Amended, Amendment, Cursor, DedupTombstones, Enqueue, EnqueueReply, Page, StoredJob};
use crate::time::{Timestamp, millis};
use crate::{Error, Result};

const QUEUES_COUNTED_AT_ONCE: usize = 250;

impl Redis {
    pub async fn enqueue(&self, request: &Enqueue) -> Result<EnqueueReply> {
        let reply = self.run(&scripts::ENQUEUE, &request.queue, |command| {
            command.arg(&*request.id).arg(request.expires().0).arg(&request.memo);
            match &request.tombstones {
                Some(DedupTombstones { fence, forget, .. }) => command
                    .arg((request.sent_at + TOMBSTONE_MEMORY).0)
                    .arg(fence.as_ref().map_or("", MemberId::as_str))
                    .arg(forget.join("\n"))
                    .arg(Vec::from_iter(request.tombstone_names().into_iter().map(|name| &**name)).join("\n")),
                None => command.arg(&[""; 4][..]),
            };
            wire::job_arguments(&request.jobs, |argument| _ = command.arg(argument));
            command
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
        let mut reply = EnqueueReply { memo, listening, ..EnqueueReply::default() };
        for (position, original) in lines.filter_map(|line| line.split_once(' ')) {
            let Ok(position) = position.parse() else { continue };
            let (id, other_task) = original.split_once('\t').map_or((original, None), |(id, task)| (id, Some(task)));
            reply.duplicates.push((position, id.parse()?));
            reply.other_tasks.extend(other_task.and_then(|task| Some((position, task.parse().ok()?))));
        }
        Ok(reply)
    }

    pub async fn locate(&self, id: &JobId) -> Result<Option<Queue>> {
        let queue: Option<String> = self.run(&scripts::LOCATE, SHARD_ONLY, |command| command.arg(&**id)).await?;
        Ok(queue.map(|queue| queue.parse()).transpose()?)
    }

    pub async fn load(&self, queue: &Queue, ids: &[JobId]) -> Result<Vec<Option<StoredJob>>> {
        let stored: Vec<Option<RawJob>> = self.run(&scripts::LOAD, queue, |command| command.arg(texts(ids))).await?;
        Ok(ids.iter().zip(stored).map(|(id, job)| job.map(|job| wire::stored_job(queue, id, job))).collect())
    }

    pub async fn unfinished(&self, ids: &[JobId]) -> Result<Vec<JobId>> {
        wire::ids(self.run(&scripts::UNFINISHED, SHARD_ONLY, |command| command.arg(texts(ids))).await?)
    }

    pub async fn list(&self, queue: &Queue, state: State, from: Option<Cursor>) -> Result<Page> {
        // During the listing, a blocked job may become claimable, and a claimable one may be set aside in a line. A
        // line's next chunk may move into its tenant's state.
        let structures: &[&str] = match state {
            State::Ready => &["links", "classes", "ready", "lines", "line_chunks", "tenants"],
            State::Running => &["claimed"],
            State::Succeeded | State::Cancelled => &["done"],
            State::Scheduled | State::Retrying | State::Parked | State::Waiting | State::Dead => &[state.name()],
        };
        let from = from.as_ref().map_or(Some((structures[0], "")), |from| from.0.split_once(' '));
        let (structure, position) = from.filter(|(name, _)| structures.contains(name)).ok_or_else(Cursor::foreign)?;
        let (ids, after, position): (Vec<String>, Vec<String>, Option<String>) = self
            .run(&scripts::LIST, queue, |command| command.arg(structure).arg(position).arg(&state.name()[..1]))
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
            self.run(&scripts::SUMMARIZE_GROUP, queue, |command| command.arg(&**group).arg(limit)).await?;
        Ok(GroupSummary { length, head: head.map(|id| id.parse()).transpose()? })
    }

    pub async fn find_blocker(&self, queue: &Queue, id: &JobId, limit: usize) -> Result<Option<Blocker>> {
        let found: Option<(String, String)> =
            self.run(&scripts::FIND_BLOCKER, queue, |command| command.arg(&**id).arg(limit)).await?;
        let Some((kind, id)) = found else { return Ok(None) };
        Ok(Some(match (&*kind, id.parse()?) {
            ("key", id) => Blocker::KeyHolder(id),
            ("head", id) => Blocker::GroupHead(id),
            (_, id) => Blocker::AheadInGroup(id),
        }))
    }

    pub async fn expired_jobs(&self) -> Result<ExpiredJobs> {
        let (now, entries): (i64, Vec<(String, f64)>) = self.run(&scripts::EXPIRED_JOBS, SHARD_ONLY, |it| it).await?;
        let mut expired = ExpiredJobs::default();
        self.clock.observe(now);
        for (entry, at) in entries {
            if at as i64 > now || expired.jobs.len() == MAX_REQUEST_JOBS {
                expired.next = Some(Timestamp(at as i64));
                break;
            }
            let (queue, id) = entry.split_once('\n').unwrap_or_default();
            expired.jobs.push((queue.parse()?, id.parse()?));
        }
        Ok(expired)
    }

    pub async fn amend(&self, queue: &Queue, amendments: &[(JobId, Amendment)]) -> Result<Vec<Option<Amended>>> {
        let found: Vec<Option<(String, Option<String>)>> = self
            .run(&scripts::AMEND, queue, |command| {
                amendments.iter().fold(command, |command, (id, amendment)| {
                    let (action, unique): (Vec<u8>, _) = match amendment {
                        Amendment::Cancel => ("c".into(), None),
                        Amendment::Delete { unique } => ("d".into(), unique.as_ref()),
                        Amendment::MakeDue => ("m".into(), None),
                        Amendment::Expire(history) => {
                            ([b"x", &*history.as_deref().map(encode_history).unwrap_or_default()].concat(), None)
                        }
                        Amendment::Retry { class, group, unique, flow, caller: _ } => {
                            let (class, group) = (wire::class(*class), wire::group(group.as_ref()));
                            (format!("r{class}{}\n{group}", flow::text(flow)).into(), unique.as_ref())
                        }
                    };
                    let caller = match amendment {
                        Amendment::Retry { caller: Some((queue, parent)), .. } => format!("{queue}\n{parent}"),
                        _ => String::new(),
                    };
                    command.arg(&**id).arg(action).arg(wire::unique(unique)).arg(caller)
                })
            })
            .await?;
        let read = |(was, key_holder): (String, Option<String>)| {
            Ok(Amended { was: was.parse()?, key_holder: key_holder.map(|id| id.parse()).transpose()? })
        };
        found.into_iter().map(|found| found.map(read).transpose()).collect()
    }

    pub async fn counts(&self) -> Result<Vec<(Queue, Counts)>> {
        let mut names: Vec<String> = self.read("SMEMBERS", self.keys.of_shard("queues")).await?;
        names.sort();
        let mut all = Vec::new();
        for some in names.chunks(QUEUES_COUNTED_AT_ONCE) {
            let counts: Vec<[u64; State::ALL.len()]> =
                self.run(&scripts::COUNTS, SHARD_ONLY, |command| command.arg(some)).await?;
            for (name, counts) in some.iter().zip(counts) {
                all.push((name.parse()?, Counts(counts)));
            }
        }
        Ok(all)
    }

    pub async fn count_claimable(&self, queue: &Queue, limit: usize) -> Result<usize> {
        Ok(limit.min(self.run(&scripts::COUNT_CLAIMABLE, queue, |command| command).await?))
    }

    pub async fn watch(&self, ids: &[JobId], period: Duration) -> Result<()> {
        self.run(&scripts::WATCH, SHARD_ONLY, |command| command.arg(millis(period)).arg(texts(ids))).await
    }
}

fn texts(ids: &[JobId]) -> Vec<&str> {
    ids.iter().map(|id| &**id).collect()
}
