//! `thallo:plugin/follow-ups`: jobs that are stored with this job's success.

use thallo_core::job::{GroupTags, JobRequest, NewJob, trace_parent};

use super::bindings::thallo::plugin::follow_ups::{Ends, Host};
use super::effects::OVERHEAD;
use super::{Capabilities, Error};
use crate::config::TaskRule;
use crate::telemetry::trace_follow_up;

const MAX_FOLLOW_UPS: usize = 100_000;
/// The largest JSON of a follow-up, without its payload. Parsing it can take many times as much memory.
const MAX_JSON: usize = 1 << 20;

impl Host for Capabilities {
    fn enqueue(&mut self, job: String, payload: Vec<u8>) -> Result<String, Error> {
        let job = self.follow_up(parse(&job)?, payload)?;
        self.running()?.effects.edit(&self.grants.plugin, |pending| {
            pending.steps.refuse_inside("enqueue")?;
            if pending.jobs.len() == MAX_FOLLOW_UPS {
                return Err(Error::TooLarge(format!("the job is past the limit of {MAX_FOLLOW_UPS} follow-ups")));
            }
            pending.spend(size(&job), 0)?;
            Ok(pending.jobs.push_mut(job).id().to_string())
        })
    }

    fn then(&mut self, job: String, payload: Vec<u8>) -> Result<String, Error> {
        let request = parse(&job)?;
        if request.delay.is_some() || request.run_at.is_some() {
            return Err(Error::Invalid("a `then` job takes no `delay` or `run_at`: it can snooze".into()));
        }
        // A `then` job is released by its id. If two parents chose the same one, the first would start it for both.
        if request.id.is_some() {
            return Err(Error::Invalid("a `then` job takes no `id`: `unique` keeps it from being stored twice".into()));
        }
        let job = self.follow_up(request, payload)?;
        self.running()?.effects.edit(&self.grants.plugin, |pending| {
            pending.steps.refuse_inside("call `then`")?;
            if pending.then.is_some() {
                return Err(Error::Invalid("a job has one `then` at most".into()));
            }
            pending.spend(size(&job), 0)?;
            Ok(pending.then.insert(job).id().to_string())
        })
    }

    fn parent(&mut self) -> Option<String> {
        self.call.as_ref()?.spec.options.parent.as_deref().map(Into::into)
    }

    fn awaited(&mut self) -> Result<Option<Ends>, Error> {
        Ok(self.running()?.effects.awaited.as_deref().map(|ends| Ends {
            succeeded: ends.succeeded,
            dead: ends.dead,
            cancelled: ends.cancelled,
            duplicates: ends.duplicates,
        }))
    }
}

impl Capabilities {
    fn follow_up(&self, mut request: JobRequest, payload: Vec<u8>) -> Result<NewJob, Error> {
        let call = self.running()?;
        request.queue.get_or_insert_with(|| call.spec.queue.clone());
        // One trace covers a job and all its follow-ups, except those that start their own.
        let headers = request.headers.get_or_insert_default();
        if trace_parent(headers).is_none() {
            headers.extend(call.trace_headers());
        }
        let job = request.check_with(call.bounded("the payload", payload)?, call.max_result)?;
        // An exclusive job holds up the jobs of every plugin, so it needs a grant even for the plugin's own task.
        let (task, exclusive) = (&job.spec().task, job.spec().options.exclusive.is_some());
        let needs_grant = exclusive || task.plugin() != &*self.grants.plugin;
        if needs_grant && !self.grants.config.enqueue.iter().any(|rule| rule.covers(task)) {
            let kind = if exclusive { "an exclusive" } else { "a" };
            return Err(self.grants.deny(
                &format!("{kind} follow-up of the task {task}"),
                "enqueue",
                &format!("{task:?}"),
            ));
        }
        let granted = self.grants.config.enqueue.iter().map(TaskRule::plugin);
        let job = job.sent_by(|| GroupTags::of_follow_up(&self.grants.plugin, granted));
        let job = match &self.tape {
            Some(tape) if !job.has_chosen_id() => {
                let id = tape.follow_up_id(job.id());
                job.with_default_id(|| id)
            }
            _ => job,
        };
        Ok(trace_follow_up(job))
    }
}

fn parse(job: &str) -> Result<JobRequest, Error> {
    if job.len() > MAX_JSON {
        return Err(Error::TooLarge("the follow-up, without its payload, is past the limit of 1 MiB".into()));
    }
    Ok(JobRequest::from_json(job)?)
}

fn size(job: &NewJob) -> usize {
    let (spec, options) = (job.spec(), &job.spec().options);
    let names = [Some(&**job.id()), Some(&spec.task), options.group.as_deref(), options.unique.as_deref()];
    spec.weight() + names.into_iter().flatten().map(str::len).sum::<usize>() + (1 + options.headers.len()) * OVERHEAD
}
