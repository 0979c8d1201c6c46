//! Runs three real nodes and a store with a replica under a seeded schedule of faults, and then checks what
//! they did.

mod check;
mod cluster;
mod history;
mod planted;
mod pooler;
mod postgres;
mod redis;
mod schedule;
#[path = "../../guests/witness/src/script.rs"]
mod script;
mod store;
mod tenants;
mod violation;
mod waits;
mod workload;

use std::sync::mpsc;
use std::time::{Duration, Instant};

use fastrand::Rng;

use self::cluster::Cluster;
use self::history::History;
use self::store::ReplicatedStore;

/// Faults begin and end, and jobs are sent, at this pace.
const TICK: Duration = Duration::from_millis(100);

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[test]
fn no_fault_breaks_a_promise_on_redis() {
    run::<redis::Replication>();
}

#[test]
fn no_fault_breaks_a_promise_on_postgres() {
    run::<postgres::Standby>();
}

fn run<S: ReplicatedStore>() {
    let (seed, jobs, faults) = (setting("CHAOS_SEED", 1), setting("CHAOS_JOBS", 3000), setting("CHAOS_FAULTS", 11));
    println!("CHAOS_SEED={seed} CHAOS_JOBS={jobs} CHAOS_FAULTS={faults}");
    let rng = &mut Rng::with_seed(seed as u64);
    let schedule = schedule::generate(rng, faults);
    let ticks = schedule.iter().map(|fault| fault.ends + 1).max().unwrap_or(1);
    let planned_jobs = workload::generate(rng, jobs, ticks);

    let mut cluster = Cluster::<S>::new();
    cluster.start_nodes();
    let mut keeps_up = true;
    let (began, url, outbox) = (Instant::now(), cluster.site.url.clone(), cluster.outbox.config());
    std::thread::scope(|scope| {
        // The producer has a thread of its own, since it waits while the store or the pooler is down.
        let (batches, to_send) = mpsc::channel();
        scope.spawn(|| workload::send(&url, outbox, to_send));
        for tick in 0..ticks {
            batches.send(&planned_jobs[jobs * tick / ticks..jobs * (tick + 1) / ticks]).unwrap();
            schedule.iter().filter(|fault| fault.ends == tick).for_each(|fault| cluster.heal(fault));
            // The next fault waits until the nodes have caught up. Otherwise, on a slow machine, most jobs would run
            // after the last fault.
            let current = schedule.iter().find(|fault| fault.ends > tick);
            if current.is_some_and(|fault| fault.begins == tick) {
                keeps_up = keeps_up && cluster.catch_up(2 * jobs / faults);
            }
            schedule.iter().filter(|fault| fault.begins == tick).for_each(|fault| cluster.inject(fault));
            cluster.assert_nodes_alive();
            std::thread::sleep(TICK);
        }
    });
    // The result can be ignored, because the checker reports each job that has not ended.
    cluster.catch_up(0);
    cluster.kill_nodes();
    let took = began.elapsed();

    let history = History::read(&cluster.site, &cluster.store, planned_jobs);
    println!("{}\n{history}\n{took:.0?} until the last job ended", schedule::summary(&schedule));
    let violations = check::all(&history);
    println!("{} violations", violations.len());
    assert!(violations.is_empty(), "{:#?}", &violations[..violations.len().min(20)]);

    // A check that had no job to look at has proved nothing.
    for (kind, was_sent) in [
        ("job in a group", history.planned_jobs.iter().any(|planned| planned.group.is_some())),
        ("job of a tenant", history.planned_jobs.iter().any(|planned| planned.tenant.is_some())),
        ("job with signals", history.planned_jobs.iter().any(|planned| planned.script.signals > 0)),
        ("job that calls children", history.planned_jobs.iter().any(|planned| planned.script.calls > 0)),
        ("unique job", history.planned_jobs.iter().any(|planned| planned.unique.is_some())),
        ("exclusive job", history.planned_jobs.iter().any(|planned| planned.exclusive.is_some())),
        ("job with follow-ups", history.planned_jobs.iter().any(|planned| planned.script.children > 0)),
    ] {
        assert!(was_sent, "the run had no {kind} to check: raise CHAOS_JOBS and CHAOS_FAULTS");
    }
}
