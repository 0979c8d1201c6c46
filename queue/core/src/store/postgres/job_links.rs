//! A job's links to its group and to a wait. The machine has a table for each, and both are stored in the job's run.

use super::session::Session;
use crate::store::machine::{GroupLink, JobKey, Scan, Table};
use crate::store::request::WaitLink;
use crate::{Error, Result};

impl Table<GroupLink> for Session {
    fn load(&mut self, jobs: &[JobKey]) -> Result<Vec<Option<GroupLink>>> {
        let link = |(previous, next): (Option<_>, Option<_>)| GroupLink {
            previous: previous.map(JobKey),
            next: next.map(JobKey),
        };
        Ok(self.entries(jobs)?.map(|entry| entry?.extras.group_link.map(link)).collect())
    }

    fn scan(&mut self, _: &Scan<JobKey>) -> Result<Vec<(JobKey, GroupLink)>> {
        Err(found_only_by_job())
    }

    fn write(&mut self, changes: Vec<(JobKey, Option<GroupLink>)>) -> Result<()> {
        let stored = |GroupLink { previous, next }| (previous.map(|key| key.0), next.map(|key| key.0));
        self.change_extras(changes, |extras, link| extras.group_link = link.map(stored))
    }
}

impl Table<WaitLink> for Session {
    fn load(&mut self, jobs: &[JobKey]) -> Result<Vec<Option<WaitLink>>> {
        Ok(self.entries(jobs)?.map(|entry| entry?.extras.wait_link.clone()).collect())
    }

    fn scan(&mut self, _: &Scan<JobKey>) -> Result<Vec<(JobKey, WaitLink)>> {
        Err(found_only_by_job())
    }

    fn write(&mut self, changes: Vec<(JobKey, Option<WaitLink>)>) -> Result<()> {
        self.change_extras(changes, |extras, link| extras.wait_link = link)
    }
}

fn found_only_by_job() -> Error {
    Error::Internal("a request has scanned links, which PostgreSQL finds only by their jobs".into())
}
