//! Writes each queue's jobs and groups to an export.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::export_reader::{Export, Pages, malformed, parse_unique_key, value_name};
use super::flow::{self, RawFlow};
use super::scripts;
use super::tenants::parse_state;
use super::wire::{self, Status};
use crate::Result;
use crate::job::{GroupTags, JobId, Queue, State, Task};
use crate::store::request::{MAX_REQUEST_JOBS, PriorityClass, ShardAddress};
use crate::store::transfer::batch::{self, Batch, Place};
use crate::store::transfer::refusal::miscounted;
use crate::time::Timestamp;

/// A job as export_jobs.lua gives it.
type RawJob = (Vec<u8>, Option<Vec<u8>>, Text, Text, Text, Text, RawFlow);
type Text = Option<String>;

/// Where a job was found. That gives the place of one that has no position and has not ended.
#[derive(Clone, Copy)]
enum Found {
    Claimed,
    BehindHead,
    Elsewhere,
}

impl Export<'_> {
    pub async fn write_queues(&mut self) -> Result<()> {
        let names: BTreeSet<String> = self.redis.read("SMEMBERS", self.redis.keys.of_shard("queues")).await?;
        for name in names {
            self.write_queue(&name.parse()?).await?;
        }
        Ok(())
    }

    async fn write_queue(&mut self, queue: &Queue) -> Result<()> {
        let before = self.job_count();
        self.write_running_jobs(queue).await?;
        self.write_list(queue, "ready").await?;
        self.write_sorted_sets(queue, &["classes"]).await?;
        self.write_sorted_sets(queue, &["lines"]).await?;
        self.write_tenants_lists(queue).await?;
        for sets in [&["parked"][..], &["scheduled", "retrying", "waiting"], &["dead", "halted"]] {
            self.write_sorted_sets(queue, sets).await?;
        }
        self.write_list(queue, "done").await?;
        self.write_groups(queue).await?;
        let total = self.values(vec![value_name(format!("counts:{queue}"), "total")]).await?.pop().flatten();
        let (found, counted) = (self.job_count() - before, total.unwrap_or(0));
        if found != counted {
            return Err(miscounted(queue, found, counted));
        }
        let key = self.redis.keys.named("cancel_requested", queue);
        let mut cancelled = wire::ids(self.redis.read("SMEMBERS", key).await?)?;
        cancelled.sort();
        for ids in cancelled.chunks(MAX_REQUEST_JOBS) {
            self.write(Batch::Cancellations(queue.clone(), ids.to_vec())).await?;
        }
        Ok(())
    }

    /// They come first, so that they arrive at the front: in the order of their claims, and then of their enqueues.
    async fn write_running_jobs(&mut self, queue: &Queue) -> Result<()> {
        let number = |text: Option<&str>| text.and_then(|text| text.parse::<u64>().ok());
        let (mut claims, mut pages) = (Vec::new(), Pages::of(format!("claimed:{queue}")));
        while let Some(holds) = self.next_page::<String, String>(&mut pages).await? {
            let entries = self.values::<String>(holds.iter().map(|(id, _)| value_name("index", id)).collect()).await?;
            for ((id, hold), entry) in holds.into_iter().zip(entries) {
                claims.push((
                    number(hold.lines().last()),
                    number(entry.unwrap_or_default().split([' ', '\n']).next()),
                    id,
                ));
            }
        }
        claims.sort_unstable();
        self.write_jobs(queue, claims.into_iter().map(|(.., id)| id).collect(), Found::Claimed).await
    }

    async fn write_list(&mut self, queue: &Queue, list: &str) -> Result<()> {
        let (own_hash, mut next) = (JobId::generate(), Some(0_u64));
        while let Some(index) = next {
            let ids;
            (ids, next) = self.run(&scripts::EXPORT_LIST, queue, (&*own_hash, list, index)).await?;
            self.write_jobs(queue, ids, Found::Elsewhere).await?;
        }
        Ok(())
    }

    async fn write_sorted_sets(&mut self, queue: &Queue, sets: &[&str]) -> Result<()> {
        let mut next = Some(String::new());
        while let Some(after) = next {
            let ids;
            (ids, next) = self.run(&scripts::EXPORT_SORTED, queue, (after, sets)).await?;
            self.write_jobs(queue, ids, Found::Elsewhere).await?;
        }
        Ok(())
    }

    /// Writes the jobs that wait in tenants' lists.
    async fn write_tenants_lists(&mut self, queue: &Queue) -> Result<()> {
        let mut pages = Pages::of(format!("tenants:{queue}")).with_size(MAX_REQUEST_JOBS / 2);
        while let Some(tenants) = self.next_page::<String, Vec<u8>>(&mut pages).await? {
            let (mut names, mut chunk): (Vec<_>, u64) = (tenants.into_iter().map(|(name, _)| name).collect(), 0);
            while !names.is_empty() {
                let (ids, finished): (_, usize);
                (ids, finished, chunk) = self.run(&scripts::EXPORT_LINES, queue, (chunk, &names)).await?;
                self.write_jobs(queue, ids, Found::Elsewhere).await?;
                names.drain(..finished.min(names.len()));
            }
        }
        Ok(())
    }

    /// The rest of a tenant's state follows from its jobs.
    pub async fn write_tenants(&mut self, now: Timestamp) -> Result<()> {
        for queue in self.redis.queues_with_tenants().await? {
            let mut pages = Pages::of(format!("tenants:{queue}"));
            while let Some(states) = self.next_page::<String, Vec<u8>>(&mut pages).await? {
                let mut tenants = Vec::new();
                for (name, state) in states {
                    let tenant = parse_state(name.into(), &state)?;
                    tenants.extend(batch::Tenant::unless_lapsed(tenant.key, tenant.controls, now));
                }
                self.write(Batch::Tenants(queue.clone(), tenants)).await?;
            }
        }
        Ok(())
    }

    /// Writes the groups, and the jobs behind their heads, which no other key lists.
    async fn write_groups(&mut self, queue: &Queue) -> Result<()> {
        let parse = |(name, lists): &(String, String)| {
            let tails = lists.split('\n').map(|list| {
                let (tail, tags) = list.split_once('\t')?;
                Some((tail.parse().ok()?, GroupTags(tags.into())))
            });
            Some(batch::GroupLists { group: name.parse().ok()?, tails: tails.collect::<Option<_>>()? })
        };
        let mut pages = Pages::of(format!("tails:{queue}")).with_size(MAX_REQUEST_JOBS / 2);
        while let Some(groups) = self.next_page(&mut pages).await? {
            let groups: Option<Vec<_>> = groups.iter().map(parse).collect();
            let groups = groups.ok_or_else(|| malformed("a group"))?;
            self.write_members(queue, &groups).await?;
            self.write(Batch::Groups(queue.clone(), groups)).await?;
        }
        Ok(())
    }

    async fn write_members(&mut self, queue: &Queue, groups: &[batch::GroupLists]) -> Result<()> {
        type Reply = (Vec<(usize, String, Option<String>)>, usize, Option<(bool, String)>);
        let mut lists = Vec::new();
        for batch::GroupLists { group, tails } in groups {
            lists.extend(tails.iter().map(|(tail, _)| (group, tail)));
        }
        let mut lists = &lists[..];
        let mut next = lists.first().map(|(_, tail)| (false, tail.to_string()));
        while let Some(cursor) = next {
            let others: Vec<&str> = lists.iter().skip(1).map(|(_, tail)| &***tail).collect();
            let (found, finished, cursor): Reply = self.run(&scripts::EXPORT_GROUPS, queue, (cursor, others)).await?;
            let (mut blocked, mut members) = (Vec::new(), Vec::new());
            for (list, id, previous) in found {
                let (group, _) = lists.get(list).ok_or_else(|| malformed("a group"))?;
                let previous: Option<JobId> = previous.map(|id| id.parse()).transpose()?;
                blocked.extend(previous.is_some().then(|| id.clone()));
                members.push(batch::GroupMember { id: id.parse()?, group: (*group).clone(), previous });
            }
            self.write_jobs(queue, blocked, Found::BehindHead).await?;
            self.write(Batch::GroupMembers(queue.clone(), members)).await?;
            (lists, next) = (lists.get(finished..).unwrap_or_default(), cursor);
        }
        Ok(())
    }

    async fn write_jobs(&mut self, queue: &Queue, ids: Vec<String>, found: Found) -> Result<()> {
        let mut unwritten = &ids[..];
        while !unwritten.is_empty() {
            let asked = &unwritten[..unwritten.len().min(MAX_REQUEST_JOBS)];
            let stored: Vec<RawJob> = self.run(&scripts::EXPORT_JOBS, queue, asked).await?;
            let jobs = asked.iter().zip(stored).map(|(id, job)| exported(id.parse()?, job, found));
            let jobs: Vec<_> = jobs.collect::<Result<_>>()?;
            unwritten = &unwritten[jobs.len()..];
            self.write(Batch::Jobs(queue.clone(), jobs)).await?;
        }
        Ok(())
    }
}

fn exported(id: JobId, stored: RawJob, found: Found) -> Result<batch::Job> {
    let (record, status, position, link, slot, unique, flow) = stored;
    let ((task, spec), status) = (split_record(record.into()), status.unwrap_or_default());
    let (status, position) = (Status(&status), position.unwrap_or_default());
    let malformed_job = || malformed(&format!("a part of the job {id}"));
    let place = place_of(&status, &position, found, &spec).ok_or_else(malformed_job)?;
    let pending_group = match (&place, position.get(36..).and_then(|rest| rest.split_once('\n'))) {
        (Place::Scheduled(..) | Place::Retrying(..), Some((tags, name))) => {
            Some((name.parse()?, GroupTags(tags.into())))
        }
        _ => None,
    };
    let wait = match link.as_deref().and_then(|link| link.split_once('\n')) {
        Some((wait, home)) => Some((wait.parse()?, ShardAddress::parse(home)?)),
        None => None,
    };
    let unique_key = slot.zip(unique).map(|(slot, value)| parse_unique_key(slot, &value)).transpose()?;
    let has_chosen_id = flow.0.as_ref().ok_or_else(malformed_job)?.contains('\n');
    let flow = flow::parse(flow, status.end().is_some());
    let awaited_key = unique_key.as_ref().filter(|(holder, _)| *holder != id).map(|(_, key)| key.slot.clone());
    let unique_key = unique_key.filter(|(holder, _)| *holder == id).map(|(_, key)| key);
    let (counts, history) = (status.counts(), status.stored_history().map(Bytes::copy_from_slice));
    Ok(batch::Job {
        id,
        task,
        has_chosen_id,
        place,
        counts,
        pending_group,
        unique_key,
        awaited_key,
        flow,
        wait,
        spec,
        history,
    })
}

/// Takes the task off the front of a stored record. A record that does not start with one is kept whole.
fn split_record(record: Bytes) -> (Task, Bytes) {
    let split = record.iter().position(|byte| *byte == b'\n').and_then(|line_end| {
        Some((str::from_utf8(&record[..line_end]).ok()?.parse().ok()?, record.slice(line_end + 1..)))
    });
    split.unwrap_or((Task::unreadable(), record))
}

/// lua/lib/positions.lua describes a position.
fn place_of(status: &Status, position: &str, found: Found, spec: &[u8]) -> Option<Place> {
    let class = || wire::parse_class(position.get(1..10)?);
    let due = || i64::from_str_radix(position.get(10..22)?, 16).ok().map(Timestamp);
    Some(match (found, status.end(), position.chars().next()) {
        (Found::Claimed, ..) => Place::of_running(spec),
        (Found::BehindHead, _, None) => Place::Blocked(PriorityClass::default()),
        (Found::BehindHead, ..) => Place::Blocked(class()?),
        (_, Some((State::Succeeded, at)), _) => Place::Succeeded(at),
        (_, Some((State::Cancelled, at)), _) => Place::Cancelled(at),
        (_, Some((_, at)), Some('h')) => Place::Halted(at),
        (_, Some((_, at)), _) => Place::Dead(at),
        (_, None, None) => Place::Ready(PriorityClass::default()),
        (_, None, Some('q' | 't')) => Place::Ready(class()?),
        (_, None, Some('p')) => Place::Parked(class()?, position.get(36..)?.parse().ok()?),
        (_, None, Some('s')) => Place::Scheduled(class()?, due()?),
        (_, None, Some('r')) => Place::Retrying(class()?, due()?),
        (_, None, Some('w')) => Place::Waiting(class()?, due()?),
        (_, None, Some(_)) => return None,
    })
}
