//! Counts a pool's attempts. A job pays for one lock and a few additions.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use thallo_queue::cluster::Totals;
use thallo_queue::job::Task;
use thallo_queue::store::Step;

/// Only tasks that a plugin has are counted, and past this many they are counted as one.
const MOST_TASKS: usize = 200;

#[derive(Default)]
pub struct Meter(Mutex<Counted>);

#[derive(Default)]
struct Counted {
    tasks: BTreeMap<Task, Totals>,
    others: Totals,
}

/// Each task's totals. None stands for those past the bound.
#[derive(Debug)]
pub struct Reading {
    pub tasks: Vec<(Option<Task>, Totals)>,
}

impl Meter {
    /// `waited` is given for a job's first run.
    pub fn count(&self, task: &Task, step: &Step, took: Duration, waited: Option<Duration>) {
        let Counted { tasks, others } = &mut *self.0.lock();
        let full = tasks.len() >= MOST_TASKS;
        let totals = match tasks.get_mut(task) {
            Some(totals) => totals,
            None if full => others,
            None => tasks.entry(task.clone()).or_default(),
        };
        *match step {
            Step::Succeed => &mut totals.succeeded,
            Step::Retry(_) => &mut totals.failed,
            Step::Die { .. } => &mut totals.dead,
            _ => &mut totals.deferred,
        } += 1;
        totals.run.observe(took);
        waited.into_iter().for_each(|waited| totals.wait.observe(waited));
    }

    pub fn read(&self) -> Reading {
        let Counted { tasks, others } = &*self.0.lock();
        let others = (others.run.count() > 0).then(|| (None, others.clone()));
        Reading {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_past_the_bound_are_counted_as_one() {
        let meter = Meter::default();
        for number in 0..MOST_TASKS + 5 {
            meter.count(&format!("a.t{number}").parse().unwrap(), &Step::Succeed, Duration::ZERO, None);
        }
        let tasks = meter.read().tasks;
        assert_eq!((tasks.len(), meter.sum().succeeded), (MOST_TASKS + 1, MOST_TASKS as u64 + 5));
        assert!(matches!(tasks.last(), Some((None, Totals { succeeded: 5, .. }))));
    }
}
