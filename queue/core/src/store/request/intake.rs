//! A job that an application has written to a store's intake table, in a transaction of its own.

use bytes::Bytes;

use crate::job::{JobId, JobRequest, NewJob, Queue};

/// How a process looks for the intake's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntakeWatch {
    /// About once a second.
    Slow,
    /// Many times a second, at the cost of a query each time.
    Quick,
}

#[derive(Debug)]
pub struct IntakeRow {
    pub id: i64,
    /// The job's JSON.
    pub job: Bytes,
    pub queue: Option<String>,
    /// The id that `thallo.enqueue` gave its caller.
    pub job_id: Option<String>,
}

impl IntakeRow {
    /// A row that is not a job becomes a dead one, since nobody is left to tell.
    pub(crate) fn into_job(self, max_payload: usize) -> NewJob {
        let id = self.job_id.as_ref().and_then(|id| id.parse().ok()).unwrap_or_else(JobId::generate);
        let mut queue = Queue::default();
        match self.read(&mut queue, max_payload) {
            Ok(job) => job.with_default_id(|| id),
            Err(why) => NewJob::malformed(id, queue, self.job, NewJob::why_malformed("the intake's row", &why)),
        }
    }

    /// Sets `queue` as soon as that is known, so that a dead job is found where its sender would look.
    fn read(&self, queue: &mut Queue, max_payload: usize) -> Result<NewJob, Box<dyn std::error::Error>> {
        if let Some(column) = &self.queue {
            *queue = column.parse()?;
        }
        let mut request = JobRequest::from_bytes(&self.job)?;
        match &request.queue {
            Some(named) if self.queue.is_some() && named != queue => {
                return Err(format!("it names queue {named:?}, and its column names {queue:?}").into());
            }
            Some(named) => *queue = named.clone(),
            None => request.queue = Some(queue.clone()),
        }
        Ok(request.check(max_payload)?)
    }
}
