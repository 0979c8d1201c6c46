//! Counts a pool's attempts. Each costs one lock and a few additions.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use thallo_core::cluster::Totals;
use thallo_core::job::{Task, Usage};
use thallo_core::store::Transition;

/// Tasks past this many are counted together, which bounds the number of labels in the metrics.
const MAX_TASKS: usize = 200;

#[derive(Default)]
pub struct AttemptMetrics(Mutex<Counted>);

#[derive(Default)]
struct Counted {
    tasks: BTreeMap<Task, Totals>,
    others: Totals,
}

/// Each task's totals. None stands for those past the bound.
#[derive(Debug)]
pub struct TaskTotals {
    pub tasks: Vec<(Option<Task>, Totals)>,
}

impl AttemptMetrics {
    /// For a job's first run, `waited` says how long after it was due that began.
    pub fn count(&self, task: &Task, transition: &Transition, took: Duration, waited: Option<Duration>, usage: Usage) {
        self.change(task, |totals| {
            *match transition {
                Transition::Succeed => &mut totals.succeeded,
                Transition::Retry(_) => &mut totals.failed,
                Transition::Die { .. } => &mut totals.dead,
                _ => &mut totals.deferred,
            } += 1;
            totals.throttles += u64::from(matches!(transition, Transition::Throttle(..)));
            totals.run.observe(took);
            add_usage(totals, usage);
            waited.into_iter().for_each(|waited| totals.wait.observe(waited));
        });
    }

    pub fn change(&self, task: &Task, change: impl FnOnce(&mut Totals)) {
        let Counted { tasks, others } = &mut *self.0.lock();
        let full = tasks.len() >= MAX_TASKS;
        change(match tasks.get_mut(task) {
            Some(totals) => totals,
            None if full => others,
            None => tasks.entry(task.clone()).or_default(),
        });
    }

    pub fn by_task(&self) -> TaskTotals {
        let Counted { tasks, others } = &*self.0.lock();
        let others = (others.run.count() > 0).then(|| (None, others.clone()));
        TaskTotals {
            tasks: tasks.iter().map(|(task, totals)| (Some(task.clone()), totals.clone())).chain(others).collect(),
        }
    }

    pub fn sum(&self) -> Totals {
        let Counted { tasks, others } = &*self.0.lock();
        let mut sum = others.clone();
        tasks.values().for_each(|totals| sum += totals);
        sum
    }
}

pub fn add_usage(totals: &mut Totals, usage: Usage) {
    totals.cpu_micros += usage.cpu_micros;
    totals.host_wait_micros += usage.host_wait_micros;
    totals.peak_memory_bytes = totals.peak_memory_bytes.max(usage.peak_memory_bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_past_the_bound_are_counted_as_one() {
        let metrics = AttemptMetrics::default();
        for number in 0..MAX_TASKS + 5 {
            metrics.count(
                &format!("a.t{number}").parse().unwrap(),
                &Transition::Succeed,
                Duration::ZERO,
                None,
                Usage::default(),
            );
        }
        let tasks = metrics.by_task().tasks;
        assert_eq!((tasks.len(), metrics.sum().succeeded), (MAX_TASKS + 1, MAX_TASKS as u64 + 5));
        assert!(matches!(tasks.last(), Some((None, Totals { succeeded: 5, .. }))));
    }
}
