//! Runs the simulation on many seeds.

use super::promise::Promise;
use super::scenario::{Flaw, Scenario};
use super::world::World;

const SEEDS: u64 = 1000;

fn setting(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// `SIM_SEED` is the first seed and `SIM_SEEDS` how many. `SIM_SEED` alone replays one, and prints each event.
#[test]
fn every_promise_holds_on_every_seed() {
    let first = setting("SIM_SEED");
    let count = setting("SIM_SEEDS").unwrap_or(if first.is_some() { 1 } else { SEEDS });
    let mut events = 0;
    for seed in (first.unwrap_or(0)..).take(count as usize) {
        let ran = std::panic::catch_unwind(|| World::new(&Scenario::new(seed), count == 1).run());
        match ran {
            Ok(Ok(count)) => events += count,
            Ok(Err(violation)) => panic!("{violation:?}; replay it with SIM_SEED={seed}"),
            Err(_) => panic!("replay that panic with SIM_SEED={seed}"),
        }
    }
    println!("{count} seeds, {events} events");
}

#[test]
fn a_seed_takes_the_same_course_each_time() {
    for scenario in (0..10).map(Scenario::new) {
        assert_eq!(World::new(&scenario, false).run(), World::new(&scenario, false).run());
    }
}

#[test]
fn it_notices_when_a_safety_rule_is_taken_out() {
    for (flaw, promise) in [
        (Flaw::GuestsIgnoreTheGate, Promise::OneSettlement),
        (Flaw::AnyMemberSettles, Promise::OneSettlement),
        (Flaw::LateRequestsApply, Promise::Progress),
        (Flaw::GroupsAreIgnored, Promise::GroupOrder),
        (Flaw::BusyPoolsAcknowledge, Promise::Exclusive),
        (Flaw::SwapsIgnoreTheRevision, Promise::OneLeader),
        (Flaw::TenantsAreIgnored, Promise::Progress),
        (Flaw::LimitsAreIgnored, Promise::TenantLimits),
        (Flaw::WaitsMissEarlierSignals, Promise::NoSignalLost),
        (Flaw::TimeoutsAreNotSaved, Promise::NoSignalLost),
    ] {
        let breaks = |seed| {
            let scenario = Scenario { flaw: Some(flaw), ..Scenario::new(seed) };
            World::new(&scenario, false).run().is_err_and(|violation| violation.promise == promise)
        };
        let seed = (0..SEEDS).find(|seed| breaks(*seed)).unwrap_or_else(|| panic!("{flaw:?} went unnoticed"));
        println!("{flaw:?} breaks {promise:?} on seed {seed}");
    }
}
