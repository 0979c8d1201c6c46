//! Cron schedules, through changes of leader, outages and steps of the clock.

use std::process::Command;

use serde_json::{Value, json};
use thallo_core::time::Timestamp;

use super::millis;
use crate::harness::*;

on_every_store!(
    no_tick_is_lost_or_doubled_when_the_leader_dies,
    an_outage_makes_one_catch_up_or_none_or_all,
    a_tick_is_skipped_or_queued_while_the_last_job_runs,
    the_list_shows_the_schedules_of_the_running_nodes,
    a_step_forward_misses_its_ticks_and_a_step_back_does_not_stall_a_schedule,
);

const LEASE: &str = "[node]\nheartbeat = \"200ms\"\nlease = \"3s\"\n";

fn every_second(name: &str, keys: &str) -> String {
    format!("[schedule.{name}]\ncron = \"* * * * * *\"\n{keys}\njob = {{ task = \"probe\", queue = \"{name}\" }}\n")
}

/// The seconds of the ticks that have jobs in `queue`, in order.
fn ticks(site: &Site, queue: &str) -> Vec<i64> {
    let jobs = site.jobs(&["--queue", queue]);
    let mut ticks: Vec<_> = jobs.iter().map(|job| millis(&job["headers"]["scheduled_for"]) / 1000).collect();
    ticks.sort();
    ticks
}

/// Waits for a tick that has yet to come.
fn await_tick(site: &Site, queue: &str) {
    let now = Timestamp::now().0 / 1000;
    until("another tick has its job", || ticks(site, queue).last() > Some(&now));
}

#[track_caller]
fn assert_consecutive(ticks: &[i64]) {
    assert!(ticks.len() >= 2 && ticks.windows(2).all(|pair| pair[1] == pair[0] + 1), "{ticks:?}");
}

fn no_tick_is_lost_or_doubled_when_the_leader_dies(store: Store) {
    let mut site = Site::new(store);
    site.configure(&format!("{LEASE}{}", every_second("beat", "overlap = \"allow\"\nmissed = \"all\"")));
    // SQLite's clock is its machine's, so only a server can have nodes that disagree with it.
    let faketime = Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output();
    let library = String::from_utf8(faketime.expect("scripts/test-tools installs faketime").stdout).unwrap();
    let mut nodes = Vec::from([("a", "+20"), ("b", "-20"), ("c", "+0")].map(|(name, offset)| {
        if store != Store::Sqlite {
            site.env.extend([("LD_PRELOAD", library.trim().into()), ("FAKETIME", offset.into())]);
            site.env.push(("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()));
        }
        let node = site.node(name);
        site.env.retain(|(name, _)| *name != "LD_PRELOAD");
        (name, node)
    }));
    for clean in [false, true] {
        await_tick(&site, "beat");
        let leader = eventually("a node leads", || nodes.iter().position(|(name, _)| site.status()["leader"] == *name));
        let (_, leader) = nodes.remove(leader);
        if clean { drop(leader.stop()) } else { leader.kill() }
    }
    await_tick(&site, "beat");
    let ticks = ticks(&site, "beat");
    assert_consecutive(&ticks);
    assert!(ticks.last() <= Some(&(Timestamp::now().0 / 1000)), "a fast clock made a tick early");
}

#[test]
fn ticks_that_a_standby_was_there_for_are_not_missed() {
    let site = Site::new(Store::Redis);
    site.configure(&every_second("beat", "overlap = \"allow\""));
    let (leader, _standby) = (site.node("a"), site.node("b"));
    await_tick(&site, "beat");
    assert_eq!(site.status()["leader"], "a");
    leader.kill();
    await_tick(&site, "beat");
    assert_consecutive(&ticks(&site, "beat"));
}

fn an_outage_makes_one_catch_up_or_none_or_all(store: Store) {
    let site = Site::new(store);
    let policies = ["once", "skip", "all"];
    site.configure(
        &policies.map(|missed| every_second(missed, &format!("overlap = \"allow\"\nmissed = \"{missed}\""))).concat(),
    );
    let node = site.node("a");
    await_tick(&site, "all");
    node.stop();
    let (stopped, before) = (Timestamp::now().0 / 1000, policies.map(|queue| ticks(&site, queue).len()));
    until("three ticks have been missed", || Timestamp::now().0 / 1000 >= stopped + 3);
    let restarted = Timestamp::now().0 / 1000;
    site.drain();
    let caught_up =
        [0, 1].map(|at| ticks(&site, policies[at])[before[at]..].iter().filter(|tick| **tick <= restarted).count());
    assert_eq!(caught_up, [1, 0]);
    assert_consecutive(&ticks(&site, "all"));
    assert!(ticks(&site, "all").contains(&restarted));
}

fn a_step_forward_misses_its_ticks_and_a_step_back_does_not_stall_a_schedule(store: Store) {
    const HOUR: i64 = 3600;
    let (clock, policies) = (Clock::new(), ["once", "skip"]);
    let site = clock.site(store);
    site.configure(
        &policies.map(|missed| every_second(missed, &format!("overlap = \"allow\"\nmissed = \"{missed}\""))).concat(),
    );
    let _node = site.node("a");
    await_tick(&site, "skip");
    let first_tick = ticks(&site, "skip")[0];

    clock.set(6 * HOUR);
    for queue in policies {
        until("it goes on at the new time", || ticks(&site, queue).last() > Some(&(first_tick + 6 * HOUR)));
        let passed_over = Timestamp::now().0 / 1000 + 2..first_tick + 6 * HOUR;
        assert_eq!(ticks(&site, queue).into_iter().find(|tick| passed_over.contains(tick)), None);
    }

    // The clock comes back to just before the first tick, and so to ticks that have their jobs already.
    clock.set(first_tick - 5 - Timestamp::now().0 / 1000);
    let replayed = || site.jobs(&["--queue", "skip", "--contains", "#1"]).len();
    until("the schedule goes on", || replayed() >= 2);
    until("a repeated time makes a job again", || ticks(&site, "skip").windows(2).any(|pair| pair[0] == pair[1]));
}

#[test]
fn a_tick_whose_reply_is_lost_makes_one_job_though_none_is_kept() {
    let redis = RedisServer::start(&[]);
    let (proxy, watcher) = (Proxy::to(redis.port()), Site::on(redis));
    let site = Site::at(&format!("redis://127.0.0.1:{}", proxy.port()));
    let counting = "[schedule.beat]\ncron = \"* * * * * *\"\nmissed = \"all\"\noverlap = \"queue\"\njob = { task = \"fx.count\", payload = \"ticks\" }";
    site.configure(&format!("{LEASE}[partition.default]\nkeep_finished = {{ count = 0 }}\n{counting}"));
    site.plugin("fx", "effects");
    let (started, mut node) = (Timestamp::now().0 / 1000, site.node("a"));
    let counted = || watcher.run(&["state", "get", "fx", "ticks"]).stdout.trim().parse::<i64>().unwrap_or(0);
    until("a tick is counted", || counted() > 0);
    proxy.delay_from("beat@");
    node.await_log("a schedule is held up");
    proxy.set(Flow::Open);
    let resumed = Timestamp::now().0 / 1000;
    let last_tick = || millis(&watcher.json(&["schedule", "list"])[0]["last_run"]["tick"]) / 1000;
    until("the schedule goes on", || last_tick() > resumed + 1);
    node.stop();
    site.configure("");
    let last = last_tick();
    site.drain();
    assert!((last - resumed..=last - started).contains(&counted()), "{} jobs in {} s", counted(), last - started);
}

fn a_tick_is_skipped_or_queued_while_the_last_job_runs(store: Store) {
    let site = Site::new(store);
    // No partition serves these queues, so no job ends.
    site.configure(&[every_second("skip", ""), every_second("queue", "overlap = \"queue\"")].concat());
    let _node = site.node("a");
    until("ticks are skipped", || site.json(&["schedule", "list"])[1]["skipped"].as_u64() >= Some(2));
    let (kept, queued) = (ticks(&site, "skip"), site.jobs(&["--queue", "queue"]));
    assert!(queued.len() >= kept.len() + 2 && queued.iter().all(|job| job["group"] == "schedule:queue"), "{queued:?}");
    site.ok(&["job", "cancel", "--queue", "skip"]);
    until("the schedule goes on", || ticks(&site, "skip").len() > kept.len());
}

fn the_list_shows_the_schedules_of_the_running_nodes(store: Store) {
    let site = Site::new(store);
    let nightly = |name| {
        format!("[schedule.{name}]\ncron = \"30 2 * * *\"\nzone = \"Asia/Tokyo\"\njob = {{ task = \"probe\" }}\n")
    };
    let active =
        || site.json(&["schedule", "list"]).iter().map(|it| json!([it["name"], it["active"]])).collect::<Value>();
    site.configure(&nightly("old"));
    let runs = site.json(&["schedule", "list"])[0]["next_runs"].clone();
    assert!(
        runs[2].as_str().unwrap().ends_with("T17:30:00.000Z") && millis(&runs[1]) - millis(&runs[0]) == 86_400_000,
        "{runs}"
    );

    let leader = site.node("a");
    until("the leader runs it", || active() == json!([["old", true]]));
    site.configure(&nightly("new"));
    assert_eq!(active(), json!([["new", false], ["old", true]]));
    let _standby = site.node("b");
    until("each node runs its own", || active() == json!([["new", true], ["old", true]]));
    leader.stop();
    until("the new leader runs its own", || active() == json!([["new", true]]));
}

#[test]
fn a_wrong_schedule_is_named_with_its_line() {
    let site = Site::new(Store::Sqlite);
    for (keys, expected) in [
        (
            "cron = '61 * * * *'\njob = { task = 'a' }",
            "toml:4: `schedule.s.cron`: \"61 * * * *\" is not a cron pattern",
        ),
        ("cron = '0 0 30 2 *'\njob = { task = 'a' }", "matches no time"),
        ("cron = '@daily'\nzone = 'Mars/Base'\njob = { task = 'a' }", "toml:5: `schedule.s.zone`"),
        ("cron = '@daily'\njob = { task = 'a', qeue = 'b' }", "did you mean `queue`?"),
        ("cron = '@daily'\njob = { task = 'a', payload = { limit = [inf] } }", "has no number inf"),
        ("cron = '@daily'\njob = { task = 'a', id = 'b' }", "takes no `id`"),
        ("cron = '@daily'\njob = { task = 'a', max_attempts = 0 }", "toml:5: `schedule.s.job`: `max_attempts` must be"),
    ] {
        site.configure(&format!("[schedule.s]\n{keys}"));
        let ran = site.run(&["check"]);
        assert!(ran.code == Some(2) && ran.stderr.contains(expected), "{keys}: {}", ran.stderr);
    }
}

#[test]
fn check_warns_of_a_schedule_whose_jobs_cannot_run() {
    let site = Site::new(Store::Sqlite);
    site.plugin("math", "math");
    site.configure("[partition.mail]\n[schedule.s]\ncron = '@daily'\njob = { task = 'math.ad' }");
    let report = site.ok(&["check"]);
    assert!(report.contains("serves its queue \"default\"") && report.contains("did you mean `math.add`?"), "{report}");
    site.configure("[schedule.s]\ncron = '@daily'\njob = { task = 'math.add' }");
    assert!(!site.ok(&["check"]).contains("schedule s"));
    site.plugin("probe", "probe-wasip1");
    site.configure("[schedule.s]\ncron = '@daily'\njob = { task = 'probe' }");
    assert!(!site.ok(&["check"]).contains("schedule s"));
}

#[test]
fn a_date_in_a_schedules_payload_becomes_its_text() {
    let site = Site::new(Store::Sqlite);
    let payload = "{ day = 2027-01-31, times = [09:30:00, 2027-01-31T09:30:00+01:00] }";
    site.configure(&format!(
        "[schedule.s]\ncron = '* * * * * *'\njob = {{ task = 'a', group = 12, payload = {payload} }}"
    ));
    let _node = site.node("a");
    let job = eventually("a tick has its job", || site.jobs(&["--group", "12"]).pop());
    assert_eq!(job["payload"], json!({"day": "2027-01-31", "times": ["09:30:00", "2027-01-31T09:30:00+01:00"]}));
}
