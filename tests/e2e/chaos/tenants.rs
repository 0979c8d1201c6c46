//! Checks that no tenant has starved another, and that each tenant's limits have held over all nodes.

use std::collections::BTreeMap;

use super::history::{History, StoredJob, Time, Trace};
use super::violation::{Kind, Violations, report};

/// The partitions' `per_tenant`.
const CONCURRENCY: usize = 2;
const TIME_PER_START: Time = 10_000;
/// How far claims may get ahead of a rate, and a millisecond for the rounding of their times.
const RATE_SLACK: Time = 21_000;
/// A tenant may be in the middle of a turn when another's job arrives, and have one more before that job's.
const MOST_TURNS_AHEAD: usize = 2;

type Tenants<'a> = BTreeMap<(&'a str, &'a str), Vec<(&'a StoredJob, &'a Trace)>>;

pub fn check(history: &History, violations: &mut Violations) {
    let mut tenants = Tenants::new();
    for job in history.stored.iter().filter(|job| job.exclusive.is_none()) {
        if let (Some(tenant), Some(trace)) = (&job.tenant, history.traces.get(&job.id)) {
            tenants.entry((&job.queue, tenant)).or_default().push((job, trace));
        }
    }
    for ((_, tenant), jobs) in &tenants {
        check_concurrency(tenant, jobs, violations);
        check_rate(tenant, jobs, violations);
    }
    check_turns(&tenants, violations);
}

/// It goes by the guests' journals.
fn check_concurrency(tenant: &str, jobs: &[(&StoredJob, &Trace)], violations: &mut Violations) {
    let mut runs: Vec<_> = jobs.iter().flat_map(|(_, trace)| &trace.runs).collect();
    runs.sort_by_key(|run| run.first);
    let mut ends = Vec::new();
    for run in runs {
        ends.retain(|end| *end > run.first);
        ends.push(run.last);
        if ends.len() > CONCURRENCY {
            return report(violations, Kind::TenantConcurrency, tenant, format!("{} ran at {}", ends.len(), run.first));
        }
    }
}

/// The claims that wait for a turn, each as its time and the number of its write. Those of a suspect wait for a barrier.
fn claims_in_turn<'a>(jobs: &'a [(&StoredJob, &Trace)]) -> impl Iterator<Item = (Time, u64)> + 'a {
    let traces = jobs.iter().map(|(_, trace)| trace).filter(|trace| trace.crashes < 2);
    traces.flat_map(|trace| trace.claims.iter().copied().zip(trace.claim_writes.iter().copied()))
}

fn check_rate(tenant: &str, jobs: &[(&StoredJob, &Trace)], violations: &mut Violations) {
    let mut times: Vec<_> = claims_in_turn(jobs).map(|(time, _)| time).collect();
    times.sort_unstable();
    let mut spent_until = 0;
    for time in times {
        if spent_until > time + RATE_SLACK {
            return report(violations, Kind::TenantRate, tenant, format!("a claim at {time}, before {spent_until}"));
        }
        spent_until = spent_until.max(time) + TIME_PER_START;
    }
}

/// A tenant's first job meets no limit, so it waits only for its turn unless it is in a group.
fn check_turns(tenants: &Tenants, violations: &mut Violations) {
    let large = tenants.iter().filter(|(_, jobs)| jobs.len() > MOST_TURNS_AHEAD);
    let large: Vec<_> = large.map(|(key, jobs)| (key, claims_in_turn(jobs).collect::<Vec<_>>())).collect();
    for ((queue, tenant), jobs) in tenants {
        let [(job, trace)] = jobs[..] else { continue };
        let Some(claimed_at) = trace.claims.first().filter(|_| job.group.is_none()) else { continue };
        for ((_, other), claims) in large.iter().filter(|((other_queue, _), _)| other_queue == queue) {
            let turns = claims.iter().filter(|(time, write)| *write > trace.life.start && time < claimed_at).count();
            if turns > MOST_TURNS_AHEAD {
                report(violations, Kind::TenantStarvation, tenant, format!("{other} had {turns} turns meanwhile"));
            }
        }
    }
}
