//! A job's links to its group and to a wait. The machine has a table for each, and both are stored in the job's run.

use super::session::Session;
use crate::store::machine::{GroupLink, JobKey, Scan, Table};
use crate::store::request::WaitLink;
use crate::{Error, Result};

impl Table<GroupLink> for Session {
    fn load(&mut self, jobs: &[JobKey]) -> Result<Vec<Option<GroupLink>>> {
        Ok(self.entries(jobs)?.map(|entry| entry?.group_link).collect())
    }

    fn scan(&mut self, _: &Scan<JobKey>) -> Result<Vec<(JobKey, GroupLink)>> {
        Err(found_only_by_job())
    }

    fn write(&mut self, changes: Vec<(JobKey, Option<GroupLink>)>) -> Result<()> {
        self.change_links(changes, |entry, link| entry.group_link = link)
    }
}

impl Table<WaitLink> for Session {
    fn load(&mut self, jobs: &[JobKey]) -> Result<Vec<Option<WaitLink>>> {
        Ok(self.entries(jobs)?.map(|entry| entry?.wait_link.clone()).collect())
    }

    fn scan(&mut self, _: &Scan<JobKey>) -> Result<Vec<(JobKey, WaitLink)>> {
        Err(found_only_by_job())
    }

    fn write(&mut self, changes: Vec<(JobKey, Option<WaitLink>)>) -> Result<()> {
        self.change_links(changes, |entry, link| entry.wait_link = link)
    }
}

fn found_only_by_job() -> Error {
    Error::Internal("a request has scanned links, which PostgreSQL finds only by their jobs".into())
}
