//! The signals that an attempt receives and sends.

use std::time::Duration;

use super::effects::{OVERHEAD, Wait, follow_ups};
use super::{Result, Run, denied, with};
use crate::HostError;
use crate::testing::SentSignal;
use crate::testing::rules::{LONGEST, check_printable_name, plugin_of, signal_value};

const MAX_SENT: usize = 1000;

pub enum Reception {
    Value(Vec<u8>),
    TimedOut,
    MustWait,
}

pub fn receive(name: &str, timeout_ms: Option<u64>) -> Result<Reception> {
    check_printable_name("signal name", name)?;
    with(|run| {
        run.refuse_in_batch("wait for a signal")?;
        run.effects.refuse_inside_step("wait for a signal")?;
        run.effects.refuse_after_send("wait for a signal")?;
        if run.effects.wait.is_some() {
            return Ok(Reception::MustWait);
        }
        run.effects.count_step(Some(0))?;
        let receives = run.effects.receives.entry(name.into()).or_default();
        let (place, now) = (std::mem::replace(receives, *receives + 1), run.node.now());
        let deadline = timeout_ms.map(|ms| now + Duration::from_millis(ms).min(LONGEST));
        let (reception, deadline) = run.job.inbox.receive(name, place, deadline, now);
        match &reception {
            Reception::Value(value) => run.effects.spend(value.len())?,
            Reception::MustWait => run.effects.wait = Some(Wait::Signal { name: name.into(), deadline }),
            Reception::TimedOut => {}
        }
        Ok(reception)
    })
}

pub fn send(id: &str, name: &str, value: &[u8]) -> Result<()> {
    check_printable_name("job id", id)?;
    check_printable_name("signal name", name)?;
    let value = signal_value(value)?;
    with(|run| {
        run.refuse_in_batch("send a signal")?;
        run.effects.refuse_inside_step("send a signal")?;
        if run.effects.signals.len() == MAX_SENT {
            return Err(HostError::TooLarge(format!("the job is past the limit of {MAX_SENT} signals to send")));
        }
        let is_foreign = |task: &&str| plugin_of(task) != plugin_of(&run.job.job.task);
        let task = task_of(run, id);
        if let Some(task) = task.filter(is_foreign).filter(|task| !follow_ups::is_granted(run, task)) {
            return Err(denied(&format!("a signal to a job of the task {task}"), "enqueue"));
        }
        let is_known = task.is_some();
        run.effects.spend(id.len() + name.len() + value.len() + OVERHEAD)?;
        run.effects.signals.push((SentSignal { to: id.into(), name: name.into(), value }, is_known));
        Ok(())
    })
}

/// The task of a job in the queue, or of one that this attempt has made.
fn task_of<'a>(run: &'a Run, id: &str) -> Option<&'a str> {
    let queue = &run.node.queue;
    let stored = queue.find(id).map(|index| queue.entries[index].record.task.as_str());
    let mut made = run.effects.follow_ups.values().flatten().chain(&run.effects.then);
    stored.or_else(|| Some(made.find(|(job, _)| job.id == id)?.1.fields.task.as_str()))
}
