//! Writes each queue's jobs and groups to an export. Job keys mean nothing outside their store, so it names jobs by id.

use std::collections::BTreeMap;

use super::{
    GroupLink, GroupTails, JobKey, JobQuery, JobRow, Position, QueueKey, QueueRow, Record, Scan, Substate,
    SubstateCounts, TaskRow, Transaction, UniqueKeyRow,
};
use crate::job::{Group, JobId, Queue, Task};
use crate::store::request::{FlowControl, GroupClaim, MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, WaitLink};
use crate::store::transfer::batch::{self, Batch, Place};
use crate::store::transfer::file::Writer;
use crate::store::transfer::refusal::miscounted;
use crate::{Error, Result};

const RUNNING: [Substate; 2] = [Substate::Running, Substate::CancelRequested];

/// The other substates. Those of one line have one order between them, so they are written merged.
const NOT_RUNNING: [&[Substate]; 8] = [
    &[Substate::Claimable],
    &[Substate::Exclusive],
    &[Substate::InLine],
    &[Substate::Parked],
    &[Substate::Scheduled, Substate::Retrying, Substate::Waiting],
    &[Substate::Dead, Substate::Halted],
    &[Substate::Succeeded, Substate::Cancelled],
    &[Substate::Blocked],
];

struct QueueExport<'e, 'a> {
    tx: &'e mut Transaction<'a>,
    file: &'e mut Writer,
    /// The tasks that jobs are parked for, by their numbers.
    parked_tasks: &'e BTreeMap<i64, Task>,
    name: Queue,
    key: QueueKey,
    counts: SubstateCounts,
    has_groups: bool,
}

impl Transaction<'_> {
    pub(super) fn export_queues(&mut self, file: &mut Writer) -> Result<()> {
        let mut parked_tasks = BTreeMap::new();
        for (name, TaskRow { key }) in self.scan(Scan::of(..))? {
            parked_tasks.insert(key, name.parse()?);
        }
        self.for_each_page(.., |tx, queues| {
            // The import numbers the jobs' order and the parked jobs' version anew, and starts a new round of turns.
            for (name, QueueRow { key, counts, last_order: _, parked_version: _, turns: _ }) in queues {
                QueueExport { tx, file, parked_tasks: &parked_tasks, name, key, counts, has_groups: false }.run()?;
            }
            Ok(())
        })
    }
}

impl QueueExport<'_, '_> {
    fn run(mut self) -> Result<()> {
        let before = self.file.job_count();
        self.write_running_jobs()?;
        NOT_RUNNING.into_iter().try_for_each(|substates| self.for_each_page(substates, Self::write_jobs))?;
        let (found, counted) = (self.file.job_count() - before, self.counts.0.iter().sum());
        if found != counted {
            return Err(miscounted(&self.name, found, counted));
        }
        if self.has_groups {
            let may_be_in_group = |substate: &Substate| *substate == Substate::Halted || !substate.state().has_ended();
            for substate in Substate::ALL.into_iter().filter(may_be_in_group) {
                self.for_each_page(&[substate], Self::write_group_members)?;
            }
            self.write_groups()?;
        }
        self.write_cancellations()
    }

    fn write_cancellations(&mut self) -> Result<()> {
        let mut ids = Vec::new();
        self.for_each_page(&[Substate::CancelRequested], |_, jobs| {
            ids.extend(jobs.into_iter().map(|job| job.id));
            Ok(())
        })?;
        ids.sort();
        let mut batches = ids.chunks(MAX_REQUEST_JOBS).map(|ids| Batch::Cancellations(self.name.clone(), ids.to_vec()));
        batches.try_for_each(|batch| self.file.write(batch))
    }

    /// Calls `each` with the jobs of these substates in the order of their sort keys, a page at a time.
    fn for_each_page(
        &mut self,
        substates: &[Substate],
        mut each: impl FnMut(&mut Self, Vec<JobRow>) -> Result<()>,
    ) -> Result<()> {
        let mut seen = None;
        while substates.iter().any(|substate| self.counts.0[*substate as usize] > 0) {
            let query = |substate: &Substate| JobQuery::new(self.key, *substate, MAX_REQUEST_JOBS).after(seen);
            let queries: Vec<_> = substates.iter().map(query).collect();
            let mut jobs: Vec<_> = self.tx.tables.select_jobs(&queries)?.into_iter().flatten().collect();
            jobs.sort_by_key(|job| job.position.sort_key);
            jobs.truncate(MAX_REQUEST_JOBS);
            let is_last = jobs.len() < MAX_REQUEST_JOBS;
            seen = jobs.last().map(|job| job.position.sort_key);
            each(self, jobs)?;
            if is_last {
                break;
            }
        }
        Ok(())
    }

    /// They come first, so that they arrive at the front: in the order of their claims, and then of their enqueues.
    fn write_running_jobs(&mut self) -> Result<()> {
        let mut claims = Vec::new();
        self.for_each_page(&RUNNING, |_, jobs| {
            claims.extend(jobs.into_iter().map(|job| (job.position.at, job.key)));
            Ok(())
        })?;
        claims.sort_unstable();
        for claims in claims.chunks(MAX_REQUEST_JOBS) {
            let jobs = self.tx.tables.load_jobs(&Vec::from_iter(claims.iter().map(|(_, key)| *key)))?;
            self.write_jobs(jobs.into_iter().flatten().collect())?;
        }
        Ok(())
    }

    fn write_jobs(&mut self, jobs: Vec<JobRow>) -> Result<()> {
        self.has_groups |= jobs.iter().any(|job| job.in_group);
        let keys: Vec<_> = jobs.iter().map(|job| job.key).collect();
        let slots: Vec<_> = jobs.iter().filter_map(|job| Some((self.name.clone(), job.unique.clone()?))).collect();
        let mut unique_keys = self.tx.read_all::<UniqueKeyRow>(&slots)?.into_iter();
        let mut jobs = jobs.into_iter().zip(self.tx.read_all::<WaitLink>(&keys)?);
        let mut unwritten = &keys[..];
        while !unwritten.is_empty() {
            let records = self.tx.tables.load_records(unwritten, MAX_REQUEST_BYTES)?;
            unwritten = unwritten.get(records.len()..).filter(|_| !records.is_empty()).ok_or_else(missing_job)?;
            let batch = records.into_iter().zip(&mut jobs).map(|(record, (job, link))| {
                let unique_key = job.unique.as_ref().and_then(|_| unique_keys.next()?);
                self.exported(job, record, unique_key, link)
            });
            let batch = Batch::Jobs(self.name.clone(), batch.collect());
            self.file.write(batch)?;
        }
        Ok(())
    }

    fn exported(&self, job: JobRow, record: Record, key: Option<UniqueKeyRow>, link: Option<WaitLink>) -> batch::Job {
        // `has_started` concerns only the node that holds the job, and `size` follows from the record.
        let JobRow {
            id,
            task,
            has_chosen_id,
            position: position @ Position { substate, at, sort_key: _ },
            class,
            group,
            in_group,
            unique,
            flow,
            counts,
            key: _,
            queue: _,
            has_started: _,
            size: _,
        } = job;
        let (Record { spec, history }, at) = (record, at.unwrap_or_default());
        let place = match substate {
            Substate::Scheduled => Place::Scheduled(class, at),
            Substate::Retrying => Place::Retrying(class, at),
            Substate::Waiting => Place::Waiting(class, at),
            Substate::Blocked => Place::Blocked(class),
            Substate::Claimable | Substate::Exclusive | Substate::InLine => Place::Ready(class),
            Substate::Parked => {
                Place::Parked(class, self.parked_tasks.get(&position.number().abs()).unwrap_or(&task).clone())
            }
            Substate::Running | Substate::CancelRequested => Place::of_running(&spec),
            Substate::Succeeded => Place::Succeeded(at),
            Substate::Dead => Place::Dead(at),
            Substate::Cancelled => Place::Cancelled(at),
            Substate::Halted => Place::Halted(at),
        };
        let is_pending = !in_group && !substate.state().has_ended();
        let pending_group = group.filter(|_| is_pending).map(|GroupClaim { name, tags }| (name, tags));
        let is_successor = key.as_ref().is_some_and(|key| key.successor.as_ref() == Some(&id));
        let awaited_key = unique.as_ref().filter(|_| is_successor).map(|slot| slot.0.clone());
        let unique_key = unique.zip(key.filter(|key| key.id == id));
        let unique_key =
            unique_key.map(|(slot, key)| batch::UniqueKey { slot: slot.0, task: key.task, expires: key.expires });
        let wait = link.map(|WaitLink { wait, home }| (wait, home));
        let flow = FlowControl::clone(&flow);
        batch::Job {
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
        }
    }

    fn write_group_members(&mut self, mut jobs: Vec<JobRow>) -> Result<()> {
        jobs.retain(|job| job.in_group);
        let links = self.tx.read_all::<GroupLink>(&Vec::from_iter(jobs.iter().map(|job| job.key)))?;
        let ids = self.tx.ids_by_key(links.iter().flatten().filter_map(|link| link.previous))?;
        let members = jobs.into_iter().zip(links).map(|(job, link)| {
            // `next` follows from the other members' `previous`.
            let (GroupLink { previous, next: _ }, group) = link.zip(job.group).ok_or_else(missing_job)?;
            let previous = previous.map(|key| id_of(&ids, key)).transpose()?;
            Ok(batch::GroupMember { id: job.id, group: group.name, previous })
        });
        self.file.write(Batch::GroupMembers(self.name.clone(), members.collect::<Result<_>>()?))
    }

    fn write_groups(&mut self) -> Result<()> {
        let first_name: Group = "\0".parse()?;
        let range = (self.key, first_name.clone())..(QueueKey(self.key.0 + 1), first_name);
        self.tx.for_each_page::<GroupTails>(range, |tx, groups| {
            let ids = tx.ids_by_key(groups.iter().flat_map(|(_, tails)| &tails.0).map(|(job, _)| *job))?;
            let groups = groups.into_iter().map(|((_, group), GroupTails(tails))| {
                let tails = tails.into_iter().map(|(job, tags)| Ok((id_of(&ids, job)?, tags)));
                Ok(batch::GroupLists { group, tails: tails.collect::<Result<_>>()? })
            });
            self.file.write(Batch::Groups(self.name.clone(), groups.collect::<Result<_>>()?))
        })
    }
}

fn id_of(ids: &BTreeMap<JobKey, JobId>, key: JobKey) -> Result<JobId> {
    ids.get(&key).cloned().ok_or_else(missing_job)
}

fn missing_job() -> Error {
    Error::Unreadable("the store is damaged: a job has lost its record or its place in its group".into())
}
