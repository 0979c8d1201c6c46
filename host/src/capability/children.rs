//! `thallo:plugin/children`: jobs whose results another job reads.
//!
//! A call's record and its children are stored by the settlement that begins its wait, so they are stored once. The store
//! then copies each child's end to the parent, and the last one wakes it.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use thallo_core::job::{CallRecord, Caller, End, EndReport, JobId, NewJob, StepName, WaitKind, workflow_steps};
use thallo_core::store::{MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, StepWait};

use super::bindings::thallo::plugin::children::{Child, EndState, Ended, Host};
use super::effects::OVERHEAD;
use super::follow_ups::{MAX_FOLLOW_UPS, parse, size};
use super::workflow::damaged;
use super::{Call, Capabilities, Error, Tape};

/// Each child carries the groups of its waiting ancestors, so their number is bounded.
const MAX_HELD_GROUPS: usize = 100;

impl Host for Capabilities {
    async fn call(&mut self, name: String, children: Vec<Child>) -> Result<Option<Vec<Ended>>, Error> {
        let name: StepName = name.parse()?;
        if !self.may_begin_wait("call children")? {
            return Ok(None);
        }
        self.edit_pending(|pending| pending.steps.begin(name.clone()))?;
        self.count_step(0)?;
        let Some(record) = self.read_step(&workflow_steps::call(&name)).await? else {
            return if children.is_empty() {
                Ok(Some(Vec::new()))
            } else {
                Box::pin(self.start_children(&name, children)).await.map(|()| None)
            };
        };
        let record = CallRecord::decode(&record).map_err(|_| damaged("a call"))?;
        let (had, has) = (record.ids().count(), children.len());
        if had != has {
            return Err(Error::Invalid(format!(
                "the result of the call {name:?} does not decode: it had {had} children, and now has {has}"
            )));
        }
        drop(children);
        let Some(mut ends) = self.first_ends(&record).await? else { return Ok(None) };
        let has_failure = ends.iter().any(|end| end.end != End::Succeeded);
        if has_failure && !Box::pin(self.add_later_ends(&name, record, &mut ends)).await? {
            return Ok(None);
        }
        Ok(Some(ends.into_iter().map(Ended::from).collect()))
    }

    async fn results(&mut self, start: u64) -> Result<Vec<Ended>, Error> {
        self.refuse_in_batch("read results")?;
        let call = self.running()?;
        if call.spec.options.gets_results.is_none() {
            return Err(Error::Invalid(
                "this job has no results to read: its parent must give `then` the option `results`".into(),
            ));
        }
        let start = start.min(MAX_FOLLOW_UPS as u64) as u32;
        Ok(self.read_ends(&WaitKind::Results.key(&call.id), start).await?.into_iter().map(Ended::from).collect())
    }
}

impl Capabilities {
    /// Has the attempt end in a wait that starts these children.
    async fn start_children(&mut self, name: &StepName, children: Vec<Child>) -> Result<(), Error> {
        if children.len() > MAX_FOLLOW_UPS {
            return Err(Error::TooLarge(format!("the call is past the limit of {MAX_FOLLOW_UPS} children")));
        }
        let (call, operator_retries) = (self.running()?, self.operator_retries().await?);
        let (caller, mut jobs) = (as_caller(&call)?, Vec::with_capacity(children.len()));
        for child in children {
            let job = self.child(&call, &caller, child)?;
            self.edit_pending(|pending| pending.spend(size(&job), 0))?;
            jobs.push(job);
        }
        let runs = jobs.chunk_by(|one, next| one.spec().queue == next.spec().queue);
        let children: Vec<_> =
            runs.map(|run| (run[0].spec().queue.clone(), run.iter().map(|job| job.id().clone()).collect())).collect();
        let wait =
            WaitKind::of_call(children.iter().all(|(queue, _)| *queue == call.spec.queue)).key(&JobId::generate());
        let record = CallRecord { wait: wait.clone(), children, operator_retries, later_ends: Vec::new() };
        let (step, record) = (last_end(&record), Some((workflow_steps::call(name), record.encode())));
        call.effects.edit(&self.grants.plugin, |pending| pending.waits.children = Some((wait, jobs)));
        self.begin_wait(StepWait { step, deadline: None, record })
    }

    fn child(&self, call: &Call, caller: &Arc<Caller>, Child { job, payload }: Child) -> Result<NewJob, Error> {
        let request = parse(&job)?;
        if request.id.is_some() || request.unique.is_some() || request.debounce.is_some() {
            return Err(Error::Invalid(
                "a child takes no `id`, `unique` or `debounce`: a call starts it once, and needs its own result".into(),
            ));
        }
        let job = self.follow_up(call, request, payload)?;
        let place = job.spec().options.group.clone().map(|group| (job.spec().queue.clone(), group));
        match place.filter(|place| caller.held_groups.contains(place)) {
            Some((_, group)) => Err(Error::Invalid(format!(
                "a child in the group {group:?} would never start, since a job that waits for it is that group's head"
            ))),
            None => Ok(job.called_by(caller.clone())),
        }
    }

    /// How each child first ended, in the order of the call. None if some have yet to, and the job must wait.
    async fn first_ends(&mut self, record: &CallRecord) -> Result<Option<Vec<EndReport>>, Error> {
        let step = last_end(record);
        let Some(last) = self.read_step(&step).await? else {
            return self.begin_wait(StepWait { step, deadline: None, record: None }).map(|()| None);
        };
        let (count, mut ends) = (record.ids().count(), Vec::new());
        while ends.len() < count {
            let is_last = ends.len() + 1 == count;
            let page = if is_last {
                vec![decode_end(&last)?]
            } else {
                Box::pin(self.read_ends(&record.wait, ends.len() as u32)).await?
            };
            if page.is_empty() {
                return Err(damaged("a child's end"));
            }
            self.edit_pending(|pending| pending.spend(page.iter().map(|end| end.value.len() + OVERHEAD).sum(), 0))?;
            ends.extend(page);
        }
        if ends.iter().map(|end| &end.id).eq(record.ids()) {
            return Ok(Some(ends));
        }
        let mut by_id: HashMap<_, _> = ends.into_iter().map(|end| (end.id.clone(), end)).collect();
        let ends: Option<_> = record.ids().map(|id| by_id.remove(id)).collect();
        ends.map(Some).ok_or_else(|| damaged("a child's end"))
    }

    /// Replaces the ends of the children that an operator has retried. The job looks for those only once after each time
    /// that it was retried itself, so that its own further attempts get the same. Gives false if it must wait for one.
    async fn add_later_ends(
        &mut self,
        name: &StepName,
        mut record: CallRecord,
        ends: &mut [EndReport],
    ) -> Result<bool, Error> {
        let mut later: HashMap<_, _> = record.later_ends.drain(..).map(|end| (end.id.clone(), end)).collect();
        let has_failed = |end: &EndReport| later.get(&end.id).unwrap_or(end).end != End::Succeeded;
        let queues = record.children.iter().flat_map(|(queue, ids)| std::iter::repeat_n(queue, ids.len()));
        let own_queue = self.running()?.spec.queue.clone();
        let failed = ends.iter().zip(queues).filter(|(end, _)| has_failed(end));
        let failed: Vec<_> = failed.map(|(end, queue)| WaitKind::of_call(*queue == own_queue).key(&end.id)).collect();
        if !failed.is_empty()
            && let retries = self.operator_retries().await?
            && retries != record.operator_retries
        {
            // The last child is the likeliest to end last, so waiting for it first saves runs.
            for wait in failed.iter().rev() {
                let step = workflow_steps::end(wait, 0);
                match self.read_step(&step).await? {
                    Some(stored) if stored.is_empty() => {
                        return self.begin_wait(StepWait { step, deadline: None, record: None }).map(|()| false);
                    }
                    Some(stored) => later.extend([decode_end(&stored).map(|end| (end.id.clone(), end))?]),
                    None => {}
                }
            }
            let later_ends = ends.iter().filter_map(|end| later.get(&end.id).cloned()).collect();
            let record = CallRecord { operator_retries: retries, later_ends, ..record };
            self.write_step(workflow_steps::call(name), record.encode()).await?;
        }
        self.edit_pending(|pending| pending.spend(later.values().map(|end| end.value.len()).sum(), 0))?;
        for end in ends {
            later.remove(&end.id).into_iter().for_each(|later| *end = later);
        }
        Ok(true)
    }

    async fn operator_retries(&mut self) -> Result<u32, Error> {
        let stored = self.read_step(&workflow_steps::operator_retries()).await?;
        stored.map_or(Ok(0), |count| serde_json::from_slice(&count).map_err(|_| damaged("the job's retries")))
    }

    /// A page of the ends that `wait` has collected for this job, in the order of their arrival.
    async fn read_ends(&mut self, wait: &JobId, first: u32) -> Result<Vec<EndReport>, Error> {
        let (call, mut page) = (self.running()?, Vec::new());
        if self.has_all_steps().await? || self.tape.as_ref().is_some_and(Tape::is_replaying) {
            let mut bytes = 0;
            while page.len() < MAX_REQUEST_JOBS
                && bytes < MAX_REQUEST_BYTES
                && let Some(stored) = self.read_step(&workflow_steps::end(wait, first + page.len() as u32)).await?
            {
                bytes += page.push_mut(stored).len();
            }
        } else {
            let read = call.read_store(|store| {
                let (id, wait) = (call.id.clone(), wait.clone());
                async move { store.read_ends(&id, &wait, first).await }
            });
            page = read.await?;
            if let Some(tape) = &self.tape {
                page.iter()
                    .zip(first..)
                    .for_each(|(end, index)| _ = tape.step(&workflow_steps::end(wait, index), Some(end.to_vec())));
            }
        }
        page.iter().map(decode_end).collect()
    }
}

/// What the children of `call` must know of it and of its own callers.
fn as_caller(call: &Call) -> Result<Arc<Caller>, Error> {
    let (queue, options) = (&call.spec.queue, &call.spec.options);
    let mut held_groups = options.caller.as_ref().map(|caller| caller.held_groups.clone()).unwrap_or_default();
    held_groups.extend(options.group.clone().map(|group| (queue.clone(), group)));
    if held_groups.len() > MAX_HELD_GROUPS {
        return Err(Error::TooLarge(format!(
            "the chain of calls is past the limit of {MAX_HELD_GROUPS} jobs with a group"
        )));
    }
    let depth = options.caller.as_ref().map_or(0, |caller| caller.depth).saturating_add(1);
    Ok(Arc::new(Caller { queue: queue.clone(), depth, held_groups }))
}

fn last_end(record: &CallRecord) -> StepName {
    workflow_steps::end(&record.wait, record.ids().count().saturating_sub(1) as u32)
}

fn decode_end(stored: &Bytes) -> Result<EndReport, Error> {
    EndReport::decode(stored).ok_or_else(|| damaged("a child's end"))
}

impl From<EndReport> for Ended {
    fn from(EndReport { id, end, value }: EndReport) -> Self {
        let state = match end {
            End::Succeeded => EndState::Succeeded,
            End::Dead => EndState::Dead,
            End::Cancelled => EndState::Cancelled,
            End::Duplicate => EndState::Duplicate,
        };
        Self { id: id.to_string(), state, value: value.into() }
    }
}
