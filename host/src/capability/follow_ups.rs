//! `thallo:plugin/follow-ups`: jobs that are stored with this job's success.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use thallo_core::job::{GroupTags, JobRequest, NewJob, trace_parent};

use super::bindings::thallo::plugin::follow_ups::{Ends, Host};
use super::effects::OVERHEAD;
use super::{Call, Capabilities, Error};
use crate::config::TaskRule;
use crate::telemetry::trace_follow_up;

pub(super) const MAX_FOLLOW_UPS: usize = 100_000;
/// The largest JSON of a follow-up, without its payload. Parsing it can take many times as much memory.
const MAX_JSON: usize = 1 << 20;

impl Host for Capabilities {
    fn enqueue(&mut self, job: String, payload: Vec<u8>) -> Result<String, Error> {
        self.refuse_in_batch("enqueue through its context: use the `enqueue` of an item")?;
        self.add_follow_up(&*self.running()?, &job, payload)
    }

    fn then(&mut self, job: String, payload: Vec<u8>) -> Result<String, Error> {
        self.refuse_in_batch("call `then`")?;
        let (call, (request, gets_results)) = (self.running()?, parse_then(&job)?);
        if request.delay.is_some() || request.run_at.is_some() {
            return Err(Error::Invalid("a `then` job takes no `delay` or `run_at`: it can snooze".into()));
        }
        if request.debounce.is_some() {
            return Err(Error::Invalid("a `then` job takes no `debounce`: it starts when the follow-ups end".into()));
        }
        // A `then` job is released by its id. If two parents chose the same one, the first would start it for both.
        if request.id.is_some() {
            return Err(Error::Invalid("a `then` job takes no `id`: `unique` keeps it from being stored twice".into()));
        }
        let job = self.follow_up(&call, request, payload)?.getting_results(gets_results);
        call.effects.edit(&self.grants.plugin, |pending| {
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
    /// `parent` is the running call, or a job of its batch. A batch's jobs share one limit on bytes.
    pub(super) fn add_follow_up(&self, parent: &Call, json: &str, payload: Vec<u8>) -> Result<String, Error> {
        let (job, plugin) = (self.follow_up(parent, parse(json)?, payload)?, &self.grants.plugin);
        if parent.effects.edit(plugin, |pending| pending.jobs.len()) == MAX_FOLLOW_UPS {
            return Err(Error::TooLarge(format!("the job is past the limit of {MAX_FOLLOW_UPS} follow-ups")));
        }
        self.running()?.effects.edit(plugin, |pending| {
            pending.steps.refuse_inside("enqueue")?;
            pending.spend(size(&job), 0)
        })?;
        Ok(parent.effects.edit(plugin, |pending| pending.jobs.push_mut(job).id().to_string()))
    }

    pub(super) fn follow_up(&self, call: &Call, mut request: JobRequest, payload: Vec<u8>) -> Result<NewJob, Error> {
        request.queue.get_or_insert_with(|| call.spec.queue.clone());
        // One trace covers a job and all its follow-ups, except those that start their own.
        let headers = request.headers.get_or_insert_default();
        if trace_parent(headers).is_none() {
            headers.extend(call.trace_headers());
        }
        let job = request.check_with(call.bounded("the payload", payload)?, call.max_result)?;
        let job = job.with_default_tenant(call.spec.options.tenant.as_ref());
        // An exclusive job holds up the jobs of every plugin, so it needs a grant even for the plugin's own task.
        let (task, exclusive) = (&job.spec().task, job.spec().options.exclusive.is_some());
        if exclusive || task.plugin() != &*self.grants.plugin {
            self.grants.require_enqueue(task, if exclusive { "an exclusive follow-up" } else { "a follow-up" })?;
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

pub(super) fn parse(job: &str) -> Result<JobRequest, Error> {
    check_length(job)?;
    Ok(JobRequest::from_json(job)?)
}

/// Also gives the field `results`, which only a `then` job has.
fn parse_then(job: &str) -> Result<(JobRequest, bool), Error> {
    check_length(job)?;
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(job).unwrap_or_default();
    let Some(results) = fields.remove("results") else { return Ok((parse(job)?, false)) };
    let invalid = |error| Error::Invalid(format!("the `results` of a `then` job: {error}"));
    let (rest, results) = (serde_json::to_string(&fields), serde_json::from_str(results.get()));
    Ok((parse(&rest.map_err(invalid)?)?, results.map_err(invalid)?))
}

fn check_length(job: &str) -> Result<(), Error> {
    let too_large = || Error::TooLarge("the follow-up, without its payload, is past the limit of 1 MiB".into());
    if job.len() > MAX_JSON { Err(too_large()) } else { Ok(()) }
}

pub(super) fn size(job: &NewJob) -> usize {
    let (spec, options) = (job.spec(), &job.spec().options);
    let names = [
        Some(&**job.id()),
        Some(&spec.task),
        options.group.as_deref(),
        options.unique.as_deref(),
        options.tenant.as_deref(),
    ];
    spec.weight() + names.into_iter().flatten().map(str::len).sum::<usize>() + (1 + options.headers.len()) * OVERHEAD
}
