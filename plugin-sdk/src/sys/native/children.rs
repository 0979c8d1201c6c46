//! The children that an attempt calls, and the results that a `then` job reads.

use super::effects::{OVERHEAD, Wait, follow_ups};
use super::{Result, Run, with};
use crate::HostError;
use crate::testing::rules::{JobFields, check_printable_name};
use crate::testing::{CallRecord, FollowUp, Submission};

const MAX_CHILDREN: usize = 100_000;
/// How many jobs with a group may wait for each other in one chain of calls.
const MAX_HELD_GROUPS: usize = 100;
const PAGE_SIZE: usize = 1000;

pub struct Child {
    pub job: String,
    pub payload: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndState {
    Succeeded,
    Dead,
    Cancelled,
    Duplicate,
}

#[derive(Clone, Debug)]
pub struct Ended {
    pub id: String,
    pub state: EndState,
    /// The result if it has succeeded, and the text of its error if it is dead.
    pub value: Vec<u8>,
}

pub fn call(name: &str, children: &[Child]) -> Result<Option<Vec<Ended>>> {
    check_printable_name("step name", name)?;
    with(|run| {
        run.refuse_in_batch("call children")?;
        run.effects.refuse_inside_step("call children")?;
        run.effects.refuse_after_send("call children")?;
        if run.effects.wait.is_some() {
            return Ok(None);
        }
        run.effects.take_step_name(name)?;
        run.effects.count_step(Some(0))?;
        let Some(call) = run.job.calls.get(name) else { return start(run, name, children) };
        if call.count() != children.len() {
            return Err(HostError::Invalid(format!(
                "the result of the call {name:?} does not decode: it had {} children, and now has {}",
                call.count(),
                children.len()
            )));
        }
        let Some(ends) = call.ends() else {
            run.effects.wait = Some(Wait::Children { call: name.into(), new: Vec::new() });
            return Ok(None);
        };
        run.effects.spend(ends.iter().map(|end| end.value.len() + OVERHEAD).sum())?;
        Ok(Some(ends))
    })
}

pub fn results(start: u64) -> Result<Vec<Ended>> {
    with(|run| {
        run.refuse_in_batch("read results")?;
        let why = "only a `then` job that was made with `results` has results to read";
        let results = run.job.results.as_ref().ok_or_else(|| HostError::Invalid(why.into()))?;
        Ok(results.iter().skip(start.try_into().unwrap_or(usize::MAX)).take(PAGE_SIZE).cloned().collect())
    })
}

/// Begins a call that no earlier attempt has made.
fn start(run: &mut Run, name: &str, children: &[Child]) -> Result<Option<Vec<Ended>>> {
    if children.is_empty() {
        return Ok(Some(Vec::new()));
    }
    if children.len() > MAX_CHILDREN {
        return Err(HostError::TooLarge(format!("the call is past the limit of {MAX_CHILDREN} children")));
    }
    let held: Vec<_> = run.job.callers_groups.iter().cloned().chain(run.job.group_key()).collect();
    if held.len() > MAX_HELD_GROUPS {
        let why = format!("the chain of calls is past the limit of {MAX_HELD_GROUPS} jobs with a group");
        return Err(HostError::TooLarge(why));
    }
    let call = run.job.calls.len() + 1;
    let new = (1..).zip(children).map(|(place, child)| prepare(run, &held, &format!("call{call}-{place}"), child));
    let new = new.collect::<Result<Vec<_>>>()?;
    run.job.calls.insert(name.into(), CallRecord::started(new.len()));
    run.effects.wait = Some(Wait::Children { call: name.into(), new });
    Ok(None)
}

/// `held` has the queues and groups that this job and its waiting ancestors head.
fn prepare(run: &mut Run, held: &[(String, String)], place: &str, child: &Child) -> Result<(FollowUp, Submission)> {
    let fields = JobFields::parse(&child.job, run.node.now())?;
    fields.refuse_results()?;
    if fields.id.is_some() || fields.unique.is_some() || fields.debounce.is_some() {
        return Err(HostError::Invalid("a child takes no `id`, `unique` or `debounce`".into()));
    }
    let (written, mut submission) = follow_ups::prepare(run, (0, place), fields, &child.job, &child.payload)?;
    if let Some((_, group)) = submission.job.group_key().filter(|key| held.contains(key)) {
        return Err(HostError::Invalid(format!(
            "a child in the group {group:?} would never run, because a job that waits for it heads that group"
        )));
    }
    submission.job.callers_groups = held.into();
    Ok((written, submission))
}
