//! Checks a chaos run's history for violations of Thallo's promises.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::history::{History, Run, StoredJob, Time, Trace};
use super::script::Script;
use super::violation::{Kind, Violations, report};

struct Checker<'a> {
    history: &'a History,
    by_name: HashMap<&'a str, Vec<&'a StoredJob>>,
}

pub fn all(history: &History) -> Violations {
    let (mut checker, mut violations) = (Checker { history, by_name: HashMap::new() }, Violations::new());
    history.stored.iter().for_each(|job| checker.by_name.entry(&job.payload.name).or_default().push(job));
    checker.outcomes(&mut violations);
    checker.settlements(&mut violations);
    checker.groups(&mut violations);
    checker.exclusive_jobs(&mut violations);
    checker.counters(&mut violations);
    checker.follow_ups(&mut violations);
    checker.unique_keys(&mut violations);
    checker.crashes(&mut violations);
    checker.conflicts(&mut violations);
    super::tenants::check(history, &mut violations);
    super::waits::check(history, &checker.by_name, &mut violations);
    violations
}

impl Checker<'_> {
    fn copies(&self, script: &Script) -> &[&StoredJob] {
        self.by_name.get(&*script.name).map_or(&[], Vec::as_slice)
    }

    /// The earliest and the latest time that any run of these jobs wrote to the journal.
    fn span<'a>(&self, ids: impl IntoIterator<Item = &'a String>) -> Option<(Time, Time)> {
        let runs = ids.into_iter().flat_map(|id| self.history.runs(id));
        runs.map(|run| (run.first, run.last)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    /// Checks that each accepted job ended as its script says, with no attempt spent on a fault.
    fn outcomes(&self, violations: &mut Violations) {
        let (missing, stored): (Vec<_>, Vec<_>) =
            self.history.planned_jobs.iter().partition(|planned| self.copies(&planned.script).is_empty());
        let held_keys: BTreeSet<_> = stored.iter().filter_map(|planned| planned.unique.as_ref()).collect();
        for planned in
            missing.iter().filter(|planned| planned.unique.as_ref().is_none_or(|key| !held_keys.contains(key)))
        {
            report(violations, Kind::Lost, &planned.script.name, "the store accepted it, and does not have it".into());
        }
        for job in &self.history.stored {
            let (script, runs) = (&job.payload, self.history.runs(&job.id));
            let ended = match &job.result {
                Some(answer) => job.state == "succeeded" && runs.iter().any(|run| run.name == answer.run),
                None => job.state == "dead" && script.fatal,
            };
            let all_attempts_journaled = runs.len() >= job.attempt as usize;
            let trace = self.history.traces.get(&job.id);
            // On probation, a job that fails and is then fatal on the fallback is retried once more.
            let may_run_once_more = script.fatal && trace.is_some_and(Trace::ran_on_fallback);
            let attempts = script.failures + 1..=script.failures + 1 + u32::from(may_run_once_more);
            let as_scripted = ended && attempts.contains(&job.attempt) && all_attempts_journaled;
            let claims = trace.map_or(0, |trace| trace.claims.len());
            if !(as_scripted || job.is_dead_of_node_crashes() && claims > 5) {
                report(violations, Kind::Lost, &script.name, format!("after {runs:?} it is {job:?}"));
            }
        }
    }

    fn settlements(&self, violations: &mut Violations) {
        for job in self.history.stored.iter().filter(|job| matches!(&*job.state, "succeeded" | "dead")) {
            let Some(trace) = self.history.traces.get(&job.id) else { continue };
            let mut broken = |how| report(violations, Kind::DoubleSettlement, &job.payload.name, how);
            // A run that fails on a version on probation is repeated on the one before, under the same claim.
            let runs_per_claim = if job.payload.failures > 0 { 2 } else { 1 };
            if trace.ends != 1 || trace.runs.len() > runs_per_claim * trace.claims.len() {
                broken(format!("{} ends, claims at {:?}, and {:?}", trace.ends, trace.claims, trace.runs));
            }
            for run in &trace.runs {
                let Some(taken) = trace.claims.iter().find(|claim| **claim > run.first) else { continue };
                if run.last > taken + 1000 {
                    broken(format!("{run:?} went on after the job was claimed again at {taken}"));
                } else if job.result.as_ref().is_some_and(|answer| answer.run == run.name) {
                    broken(format!("{run:?} settled it, though it was claimed again at {taken}"));
                }
            }
        }
    }

    fn groups(&self, violations: &mut Violations) {
        let mut before = HashMap::new();
        for planned in &self.history.planned_jobs {
            let name = &planned.script.name;
            let (Some(group), Some((first, last))) = (&planned.group, self.span([name])) else { continue };
            if let Some((other, until)) = before.insert((planned.queue, group), (name, last))
                && until > first
            {
                report(violations, Kind::GroupDisorder, name, format!("it ran at {first}, and {other} until {until}"));
            }
        }
    }

    fn exclusive_jobs(&self, violations: &mut Violations) {
        let jobs = self.history.stored.iter();
        let mut runs: Vec<(&Run, &StoredJob)> =
            jobs.flat_map(|job| self.history.runs(&job.id).iter().map(move |run| (run, job))).collect();
        runs.sort_by_key(|(run, _)| run.first);
        let planned_jobs = self.history.planned_jobs.iter();
        let scopes: HashMap<_, _> =
            planned_jobs.filter_map(|planned| Some((&planned.script.name, planned.exclusive?))).collect();
        let mut running: Vec<(&Run, &StoredJob)> = Vec::new();
        for (run, job) in runs {
            running.retain(|(other, _)| other.last > run.first);
            for (exclusive, other) in running.iter().flat_map(|(_, other)| [(job, *other), (*other, job)]) {
                let Some(scope) = scopes.get(&exclusive.id) else { continue };
                if *scope == "cluster" || exclusive.queue == other.queue {
                    let how = format!("{} ran too at {}", other.id, run.first);
                    report(violations, Kind::ExclusiveOverlap, &exclusive.id, how);
                }
            }
            running.push((run, job));
        }
    }

    fn counters(&self, violations: &mut Violations) {
        let mut expected = BTreeMap::<_, u64>::new();
        for job in self.history.stored.iter().filter(|job| job.state == "succeeded") {
            *expected.entry(&job.payload.counter).or_default() += 1;
        }
        for key in expected.keys().copied().chain(self.history.counters.keys()).collect::<BTreeSet<_>>() {
            let (counted, succeeded) = (self.history.counters.get(key), expected.get(key));
            if counted != succeeded {
                report(violations, Kind::Miscount, key, format!("it is {counted:?}, and {succeeded:?} jobs succeeded"));
            }
        }
    }

    fn unique_keys(&self, violations: &mut Violations) {
        let mut by_key = HashMap::<_, Vec<_>>::new();
        for planned in &self.history.planned_jobs {
            let name = &planned.script.name;
            if let (Some(key), Some(trace)) = (&planned.unique, self.history.traces.get(name)) {
                by_key.entry(key).or_default().push((name, trace));
            }
        }
        for jobs in by_key.values_mut() {
            jobs.sort_by_key(|(_, trace)| trace.life.start);
            for pair in jobs.windows(2).filter(|pair| pair[0].1.was_live_with(pair[1].1)) {
                report(violations, Kind::UniqueOverlap, pair[1].0, format!("{} had not ended", pair[0].0));
            }
        }
    }

    /// Only a job's first crash is counted without a record of its start.
    fn crashes(&self, violations: &mut Violations) {
        for (id, trace) in self.history.traces.iter().filter(|(_, trace)| trace.crashes > trace.recorded_starts + 1) {
            let how = format!("{} crashes, and {} recorded starts", trace.crashes, trace.recorded_starts);
            report(violations, Kind::UnfairCrash, id, how);
        }
    }

    /// After two conflicts, only the run of an older job may cause another. A promotion may also undo a reservation.
    fn conflicts(&self, violations: &mut Violations) {
        let enqueued_at = |job: &StoredJob| job.enqueued_at.parse::<jiff::Timestamp>().unwrap();
        let mut by_counter = HashMap::<_, Vec<_>>::new();
        for job in &self.history.stored {
            by_counter
                .entry(&job.payload.counter)
                .or_default()
                .extend(self.history.traces.get(&job.id).map(|it| (job, it)));
        }
        for jobs in by_counter.values() {
            for (job, trace) in jobs.iter().filter(|(_, trace)| trace.conflicts > 3) {
                let older = jobs.iter().filter(|(other, its)| {
                    its.was_live_with(trace) && other.id != job.id && enqueued_at(other) <= enqueued_at(job)
                });
                let claims: usize = older.map(|(_, its)| its.claims.len()).sum();
                if trace.conflicts > 3 + claims {
                    let how = format!("{} conflicts, beside {claims} claims of older jobs", trace.conflicts);
                    report(violations, Kind::Starvation, &job.id, how);
                }
            }
        }
    }

    fn follow_ups(&self, violations: &mut Violations) {
        for script in self.history.planned_jobs.iter().map(|planned| &planned.script) {
            let Some(then) = script.then() else { continue };
            let expected = self.copies(script).iter().filter(|job| job.state == "succeeded").count();
            let follow_ups = script.follow_ups().chain(script.then());
            for follow_up in follow_ups.filter(|follow_up| self.copies(follow_up).len() != expected) {
                let how = format!("it exists {} times, not {expected}", self.copies(&follow_up).len());
                report(violations, Kind::FollowUp, &follow_up.name, how);
            }
            let children: Vec<_> =
                script.follow_ups().filter_map(|child| self.copies(&child).first().copied()).collect();
            let ended = |state| children.iter().filter(|child| child.state == state).count() as u64;
            let until = self.span(children.iter().map(|child| &child.id)).map_or(0, |(_, last)| last);
            for job in self.copies(&then) {
                let is_early = self.span([&job.id]).is_some_and(|(first, _)| first < until);
                let ends = Some((ended("succeeded"), ended("dead")));
                if is_early || job.result.as_ref().is_some_and(|answer| answer.awaited != ends) {
                    let how = format!("{job:?} follows {ends:?}, the last at {until}");
                    report(violations, Kind::FollowUp, &then.name, how);
                }
            }
        }
    }
}
