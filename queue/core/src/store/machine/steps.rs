//! The requests that read and save a job's steps.

use std::ops::Range;

use bytes::Bytes;

use super::{JobKey, Keyed, Scan, StepRow, Transaction};
use crate::Result;
use crate::cluster::MemberId;
use crate::job::{JobId, Queue, StepName, workflow_steps};
use crate::store::request::{MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, MAX_STEPS_READ_AT_ONCE};

impl Transaction<'_> {
    pub fn read_step(&mut self, id: &JobId, name: &StepName) -> Result<Option<Bytes>> {
        let Some(job) = self.find_job(id)? else { return Ok(None) };
        Ok(self.read::<StepRow>((job.key, name.to_string()))?.map(|step| step.value))
    }

    pub fn save_step(
        &mut self,
        member: &MemberId,
        queue: &Queue,
        id: &JobId,
        name: &StepName,
        value: Bytes,
    ) -> Result<()> {
        let job = self.held_job(member, queue, id)?;
        let key = (job.key, name.to_string());
        let number = match self.read::<StepRow>(key.clone())? {
            Some(earlier) => earlier.number,
            None => self.new_key(Keyed::Steps)?,
        };
        self.write(key, StepRow { number, value })
    }

    pub fn saved_steps(&mut self, id: &JobId) -> Result<Vec<(StepName, Bytes)>> {
        let Some(job) = self.find_job(id)? else { return Ok(Vec::new()) };
        let mut steps = self.scan::<StepRow>(Scan::of(steps_from(job.key, workflow_steps::PREFIX)))?;
        steps.sort_by_key(|(_, step)| step.number);
        Ok(steps.into_iter().map(named).collect())
    }

    pub fn all_steps(&mut self, id: &JobId) -> Result<Option<Vec<(StepName, Bytes)>>> {
        let Some(job) = self.find_job(id)? else { return Ok(Some(Vec::new())) };
        let all = Scan::of(steps_from(job.key, workflow_steps::END_PREFIX));
        let steps =
            self.scan::<StepRow>(Scan { max_rows: MAX_STEPS_READ_AT_ONCE, max_bytes: MAX_REQUEST_BYTES, ..all })?;
        let bytes: usize = steps.iter().map(|(_, step)| step.value.len()).sum();
        Ok((steps.len() < MAX_STEPS_READ_AT_ONCE && bytes < MAX_REQUEST_BYTES)
            .then(|| steps.into_iter().map(named).collect()))
    }

    pub fn read_ends(&mut self, id: &JobId, wait: &JobId, first: u32) -> Result<Vec<Bytes>> {
        let Some(job) = self.find_job(id)? else { return Ok(Vec::new()) };
        let key = |index| (job.key, workflow_steps::end(wait, index).to_string());
        let page = Scan::of(key(first)..key(first.saturating_add(MAX_REQUEST_JOBS as u32)));
        let ends = self.scan::<StepRow>(Scan { max_rows: MAX_REQUEST_JOBS, max_bytes: MAX_REQUEST_BYTES, ..page })?;
        Ok(ends.into_iter().map(|(_, step)| step.value).collect())
    }
}

/// The keys of a job's steps from those whose names start with `prefix` on. A recording's name comes first of all, then
/// children's ends, then the other names of `workflow_steps`, and last the names that handlers choose.
fn steps_from(job: JobKey, prefix: &str) -> Range<(JobKey, String)> {
    (job, prefix.to_owned())..(JobKey(job.0 + 1), String::new())
}

fn named(((_, name), step): ((JobKey, String), StepRow)) -> (StepName, Bytes) {
    (StepName::unchecked(name), step.value)
}
