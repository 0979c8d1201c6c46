//! An attempt's state, steps and follow-ups, within a node's limits. All but the steps wait for its success.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use super::Result;
use crate::HostError;
use crate::testing::{FollowUp, SentSignal, Submission};

const MAX_BYTES: usize = 32 << 20;
const MAX_STEPS: usize = 1000;
/// What a key, a job, a header or a signal counts for beside its own text.
pub(super) const OVERHEAD: usize = 32;

#[derive(Default)]
pub struct PendingEffects {
    /// `None` deletes.
    pub writes: BTreeMap<String, Option<Vec<u8>>>,
    /// Each job twice: as the handler wrote it, and as the queue takes it. They are kept by the index of their parent in
    /// its batch, which is 0 for a job that runs alone.
    pub follow_ups: BTreeMap<usize, Vec<(FollowUp, Submission)>>,
    follow_up_count: usize,
    pub then: Option<(FollowUp, Submission)>,
    /// Each with whether its job was known when it was sent. The others are reported, but never delivered.
    pub signals: Vec<(SentSignal, bool)>,
    /// Once this is set, the attempt ends as that wait, whatever its handler returns.
    pub wait: Option<Wait>,
    /// How many receives of each name the attempt has made.
    pub(super) receives: BTreeMap<String, usize>,
    keys_read: BTreeSet<String>,
    steps_used: usize,
    steps_begun: BTreeSet<String>,
    /// The innermost is last.
    steps_running: Vec<String>,
    bytes: usize,
}

/// What an attempt has found that it must wait for.
pub enum Wait {
    Signal {
        name: String,
        deadline: Option<SystemTime>,
    },
    Children {
        call: String,
        /// The children to store. It is empty if an earlier attempt has stored them.
        new: Vec<(FollowUp, Submission)>,
    },
}

impl PendingEffects {
    pub(super) fn spend(&mut self, bytes: usize) -> Result<()> {
        if self.bytes + bytes > MAX_BYTES {
            let why = "the job's state, follow-ups and steps are past the limit of 32 MiB";
            return Err(HostError::TooLarge(why.into()));
        }
        self.bytes += bytes;
        Ok(())
    }

    /// Checks that there is room for a step, and counts it if it has a result of this size.
    pub(super) fn count_step(&mut self, size: Option<usize>) -> Result<()> {
        if self.steps_used >= MAX_STEPS {
            return Err(HostError::TooLarge(format!("the job is past the limit of {MAX_STEPS} steps")));
        }
        if let Some(size) = size {
            self.spend(size)?;
            self.steps_used += 1;
        }
        Ok(())
    }

    pub(super) fn take_step_name(&mut self, name: &str) -> Result<()> {
        if !self.steps_begun.insert(name.into()) {
            return Err(HostError::Invalid(format!("the step name {name:?} is used twice: give each step its own")));
        }
        Ok(())
    }

    pub(super) fn refuse_after_send(&self, wait: &str) -> Result<()> {
        if self.signals.is_empty() {
            return Ok(());
        }
        Err(HostError::Invalid(format!(
            "cannot {wait} after sending a signal, which leaves only when the job succeeds. Send it after the last wait"
        )))
    }

    pub(super) fn refuse_inside_step(&self, effect: &str) -> Result<()> {
        self.steps_running.last().map_or(Ok(()), |step| {
            Err(HostError::Invalid(format!(
                "cannot {effect} inside the step {step:?}: a later attempt would skip it. Do that outside the step"
            )))
        })
    }
}

pub mod state {
    use super::{OVERHEAD, Result};
    use crate::sys::native::with;
    use crate::testing::rules::{check_name, check_size, plugin_of};

    pub fn get(key: &str) -> Result<Option<Vec<u8>>> {
        check_name("state key", key)?;
        with(|run| {
            run.refuse_in_batch("use state")?;
            run.effects.refuse_inside_step("read state")?;
            if let Some(written) = run.effects.writes.get(key) {
                return Ok(written.clone());
            }
            if run.effects.keys_read.insert(key.into()) {
                run.effects.spend(key.len() + OVERHEAD)?;
            }
            Ok(run.node.states.of(plugin_of(&run.job.job.task)).get(key).cloned())
        })
    }

    pub fn set(key: &str, value: &[u8]) -> Result<()> {
        check_size("the value", value)?;
        write(key, Some(value.into()))
    }

    pub fn delete(key: &str) -> Result<()> {
        write(key, None)
    }

    fn write(key: &str, value: Option<Vec<u8>>) -> Result<()> {
        check_name("state key", key)?;
        let cost = |value: &Option<Vec<u8>>| key.len() + OVERHEAD + value.as_ref().map_or(0, Vec::len);
        with(|run| {
            run.refuse_in_batch("use state")?;
            run.effects.refuse_inside_step(if value.is_some() { "write state" } else { "delete state" })?;
            let (before, after) = (run.effects.writes.get(key).map_or(0, cost), cost(&value));
            run.effects.spend(after.saturating_sub(before))?;
            run.effects.bytes -= before.saturating_sub(after);
            run.effects.writes.insert(key.into(), value);
            Ok(())
        })
    }
}

pub mod steps {
    use super::Result;
    use crate::HostError;
    use crate::sys::native::with;
    use crate::testing::rules::{check_printable_name, check_size};

    pub(super) fn load(name: &str) -> Result<Option<Vec<u8>>> {
        check_printable_name("step name", name)?;
        with(|run| {
            run.refuse_in_batch("use steps or waits")?;
            let value = run.job.steps.get(name).cloned();
            if value.is_none() && run.effects.wait.is_some() {
                return Err(HostError::Failed(format!(
                    "the step {name:?} cannot begin, because the job must wait: pass the wait's error up"
                )));
            }
            run.effects.count_step(value.as_ref().map(Vec::len)).map(|()| value)
        })
    }

    pub fn save(name: &str, value: &[u8]) -> Result<()> {
        check_size("the step's result", value)?;
        with(|run| {
            run.effects.count_step(Some(value.len()))?;
            run.job.steps.insert(name.into(), value.into());
            Ok(())
        })
    }
}

pub mod workflow {
    use super::{Result, steps};
    use crate::HostError;
    use crate::sys::native::{now_ms, with};

    pub fn begin_step(name: &str) -> Result<Option<Vec<u8>>> {
        with(|run| run.effects.take_step_name(name))?;
        steps::load(name)
    }

    pub fn enter_step(name: &str) {
        with(|run| run.effects.steps_running.push(name.into()));
    }

    pub fn leave_step(name: &str) {
        with(|run| run.effects.steps_running.retain(|running| running != name));
    }

    pub fn wait(name: &str, ms: u64) -> Result<u64> {
        with(|run| run.effects.refuse_after_send("wait"))?;
        let end: u64 = match begin_step(name)? {
            Some(saved) => serde_json::from_slice(&saved).map_err(|error| {
                HostError::Invalid(format!("the result of the step {name:?} does not decode: {error}"))
            })?,
            None => {
                let end = now_ms().saturating_add(ms);
                steps::save(name, end.to_string().as_bytes()).map(|()| end)?
            }
        };
        Ok(end.saturating_sub(now_ms()))
    }
}

pub mod follow_ups {
    use super::{OVERHEAD, Result};
    use crate::sys::native::{Run, denied, with};
    use crate::testing::rules::{DEFAULT_MAX_ATTEMPTS, JobFields, check_size, plugin_of, trace_headers};
    use crate::testing::{FollowUp, Submission, TestJob};
    use crate::{Ends, HostError};

    const MAX_FOLLOW_UPS: usize = 100_000;

    pub fn enqueue(json: &str, payload: &[u8]) -> Result<String> {
        with(|run| {
            run.refuse_in_batch("enqueue through its context: use the `enqueue` of an item")?;
            add(run, 0, json, payload)
        })
    }

    /// Adds a follow-up of the job that has `index` in the batch.
    pub fn add(run: &mut Run, index: usize, json: &str, payload: &[u8]) -> Result<String> {
        run.effects.refuse_inside_step("enqueue")?;
        if run.effects.follow_ups.get(&index).is_some_and(|jobs| jobs.len() == MAX_FOLLOW_UPS) {
            return Err(HostError::TooLarge(format!("the job is past the limit of {MAX_FOLLOW_UPS} follow-ups")));
        }
        let (place, fields) = (run.effects.follow_up_count + 1, JobFields::parse(json, run.node.now())?);
        fields.refuse_results()?;
        let follow_up = prepare(run, (index, &place.to_string()), fields, json, payload)?;
        run.effects.follow_up_count = place;
        let id = follow_up.0.id.clone();
        run.effects.follow_ups.entry(index).or_default().push(follow_up);
        Ok(id)
    }

    pub fn then(json: &str, payload: &[u8]) -> Result<String> {
        with(|run| {
            run.refuse_in_batch("call `then`")?;
            run.effects.refuse_inside_step("call `then`")?;
            let fields = JobFields::parse(json, run.node.now())?;
            if fields.id.is_some() {
                return Err(HostError::Invalid("a `then` job takes no `id`".into()));
            }
            if fields.debounce.is_some() {
                return Err(HostError::Invalid("a `then` job takes no `debounce`".into()));
            }
            if run.effects.then.is_some() {
                return Err(HostError::Invalid("a job has only one `then`".into()));
            }
            let then = prepare(run, (0, "then"), fields, json, payload)?;
            Ok(run.effects.then.insert(then).0.id.clone())
        })
    }

    pub fn parent() -> Option<String> {
        with(|run| run.job.parent.clone())
    }

    pub fn awaited() -> Result<Option<Ends>> {
        Ok(with(|run| run.job.awaited))
    }

    /// Checks the grant and the limits, and fills in what a follow-up takes from its parent.
    pub fn prepare(
        run: &mut Run,
        (index, place): (usize, &str),
        fields: JobFields,
        json: &str,
        payload: &[u8],
    ) -> Result<(FollowUp, Submission)> {
        check_size("the payload", payload)?;
        check_grant(run, &fields)?;
        let parent = &run.batch.get(index).unwrap_or(&run.job).job;
        // An id that extends its parent's would grow without end in a chain of follow-ups. Such chains run only from
        // the queue, so there the id comes from the number of stored jobs.
        let id = fields.id.clone().unwrap_or_else(|| match run.node.queue.entries.len() {
            0 => format!("{}-{place}", parent.id),
            stored => format!("test-job-{stored}-{place}"),
        });
        let mut job = TestJob::new(payload)
            .id(&id)
            .task(&fields.task)
            .queue(fields.queue.as_ref().unwrap_or(&parent.queue))
            .max_attempts(fields.max_attempts.unwrap_or(DEFAULT_MAX_ATTEMPTS))
            .parent(&parent.id);
        job.job.group = fields.group.clone();
        job.job.tenant = fields.tenant.clone().or_else(|| parent.tenant.clone());
        job.job.headers = fields.headers.clone();
        job.job.headers.extend(trace_headers(&parent.headers, fields.headers.keys()));
        run.effects.spend(payload.len() + json.len() + (1 + job.job.headers.len()) * OVERHEAD)?;
        let written = serde_json::from_str(json).expect("the SDK wrote it");
        Ok((FollowUp { id, job: written, payload: payload.into() }, Submission { job, fields }))
    }

    /// Whether the `enqueue` grant covers the task.
    pub fn is_granted(run: &Run, task: &str) -> bool {
        run.node.enqueue.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => task.starts_with(start),
            None => pattern == task || format!("{pattern}.main") == task,
        })
    }

    fn check_grant(run: &Run, job: &JobFields) -> Result<()> {
        let task = &job.task;
        let is_own = plugin_of(task) == plugin_of(&run.job.job.task);
        if (is_own && job.exclusive.is_none()) || is_granted(run, task) {
            return Ok(());
        }
        let kind = if job.exclusive.is_some() { "an exclusive" } else { "a" };
        Err(denied(&format!("{kind} follow-up of the task {task}"), "enqueue"))
    }
}
