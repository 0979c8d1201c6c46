//! Schedules that are made at run time.

use std::collections::BTreeSet;

use thallo_core::time::Timestamp;

use super::*;

on_every_store!(
    a_schedule_is_set_paused_run_and_deleted_and_loses_no_tick_with_its_leader,
    overlap_and_missed_work_as_in_the_file,
    the_files_schedules_are_listed_paused_and_run_but_not_changed,
);
long_on_every_store!(all_of_100_000_schedules_fire_when_due_in_the_same_minute, Redis);

const EVERY_SECOND: &str = "* * * * * *";

/// Sets a schedule whose jobs go to a queue of its name, which no node consumes.
fn set(site: &Site, name: &str, cron: &str, flags: &[&str]) -> Value {
    let job = with(job("double", json!(1)), "queue", name).to_string();
    site.json(&[&["schedule", "set", name, "--cron", cron, "--job", &job], flags].concat()).remove(0)
}

/// The seconds of the ticks that have jobs in `queue`, in order.
fn ticks(site: &Site, queue: &str) -> Vec<i64> {
    let second = |job: &Value| job["headers"]["scheduled_for"].as_str().unwrap().parse::<Timestamp>().unwrap().0 / 1000;
    let mut ticks: Vec<_> = site.jobs(&["--queue", queue]).iter().map(second).collect();
    ticks.sort();
    ticks
}

fn await_tick(site: &Site, queue: &str) {
    let now = Timestamp::now().0 / 1000;
    until("another tick has its job", || ticks(site, queue).last() > Some(&now));
}

fn a_schedule_is_set_paused_run_and_deleted_and_loses_no_tick_with_its_leader(store: Store) {
    let site = site(store, "[node]\nheartbeat = \"200ms\"\nlease = \"3s\"");
    let (leader, _standby) = (site.node("a"), site.node("b"));
    let flags = ["--overlap", "allow", "--missed", "all"];
    set(&site, "beat", EVERY_SECOND, &flags);
    set(&site, "witness", EVERY_SECOND, &flags);
    await_tick(&site, "beat");
    leader.kill();
    // It is set again while ticks are overdue, and keeps those.
    set(&site, "beat", EVERY_SECOND, &flags);
    await_tick(&site, "beat");
    assert_eq!(site.json(&["schedule", "pause", "beat"])[0]["next_run"], json!(null));
    await_tick(&site, "witness");
    let before = ticks(&site, "beat");
    assert!(before.windows(2).all(|pair| pair[1] == pair[0] + 1), "{before:?}");

    assert_eq!(set(&site, "beat", EVERY_SECOND, &flags)["paused"], true);
    let by_hand = site.ok(&["schedule", "run", "beat"]);
    assert_eq!(site.job(by_hand.trim())["task"], "flow.double");
    site.ok(&["job", "delete", by_hand.trim()]);
    await_tick(&site, "witness");
    assert_eq!(ticks(&site, "beat"), before);
    site.ok(&["schedule", "resume", "beat"]);
    await_tick(&site, "beat");
    assert!(ticks(&site, "beat")[before.len()] > before[before.len() - 1] + 1, "the ticks of the pause made jobs");

    site.ok(&["schedule", "delete", "beat"]);
    await_tick(&site, "witness");
    let count = ticks(&site, "beat").len();
    await_tick(&site, "witness");
    assert_eq!((ticks(&site, "beat").len(), site.json(&["schedule", "list"]).len()), (count, 1));
}

fn overlap_and_missed_work_as_in_the_file(store: Store) {
    let site = site(store, "");
    for missed in ["once", "skip", "all"] {
        set(&site, missed, EVERY_SECOND, &["--overlap", "allow", "--missed", missed]);
    }
    let last_set =
        set(&site, "overlaps", EVERY_SECOND, &[])["next_run"].as_str().unwrap().parse::<Timestamp>().unwrap();
    until("some ticks have passed with no node", || Timestamp::now().0 > last_set.0 + 4000);
    let (started, _node) = (Timestamp::now().0 / 1000, site.node("a"));
    ["once", "skip", "all"].iter().for_each(|queue| await_tick(&site, queue));
    let made_up = |queue| ticks(&site, queue).into_iter().filter(|tick| *tick < started).count();
    assert!(made_up("once") <= 1 && made_up("skip") == 0 && made_up("all") >= 4);
    let await_skips = |count| {
        until("ticks are skipped", || {
            site.json(&["schedule", "list", "overlaps"])[0]["skipped"].as_u64() >= Some(count)
        });
        ticks(&site, "overlaps")
    };
    assert_eq!(await_skips(1), await_skips(4));
}

fn the_files_schedules_are_listed_paused_and_run_but_not_changed(store: Store) {
    let site = site(store, "[schedule.filed]\ncron = '@yearly'\njob = { task = 'flow.double', payload = 4 }");
    let (_node, api) = site.serve("a");
    let put = |name: &str, cron: &str, zone: &str, job: Value| {
        api.send("PUT", &format!("/v1/schedules/{name}"), json!({"cron": cron, "zone": zone, "job": job}))
    };
    let double = job("double", json!(1));
    put("filed", "@daily", "UTC", double.clone()).refuses(409, "conflict", "configuration file");
    api.send("DELETE", "/v1/schedules/filed", "").refuses(409, "conflict", "configuration file");
    put("bad", "61 * * * *", "UTC", double.clone()).refuses(400, "invalid", "61");
    put("bad", "@daily", "Mars/Base", double.clone()).refuses(400, "invalid", "Mars/Base");
    put("bad", "@daily", "UTC", with(double.clone(), "id", "x")).refuses(400, "invalid", "`id`");
    put(&"x".repeat(240), "@daily", "UTC", double.clone()).refuses(400, "invalid", "its name is too long");
    api.get("/v1/schedules/bad").refuses(404, "not_found", "bad");

    for name in ["a", "z"] {
        let next_run = put(name, "0 9 1 1 *", "Asia/Tokyo", double.clone()).json(200)["next_run"].take();
        assert!(next_run.as_str().unwrap().ends_with("-01-01T00:00:00.000Z"), "{next_run}");
    }
    let (mut listed, mut cursor) = (Vec::new(), String::new());
    while let page = api.get(&format!("/v1/schedules?limit=1{cursor}")).json(200)
        && let () =
            listed.extend(page["schedules"].as_array().unwrap().iter().map(|it| json!([it["name"], it["origin"]])))
        && let Some(next) = page["next"].as_str()
    {
        cursor = format!("&cursor={next}");
    }
    assert_eq!(json!(listed), json!([["a", "store"], ["filed", "file"], ["z", "store"]]));

    assert_eq!(api.post("/v1/schedules/filed/pause", "").json(200)["paused"], true);
    assert_eq!(result(&site, api.post("/v1/schedules/filed/run", "").json(200)["id"].as_str().unwrap()), 8);
    assert!(api.post("/v1/schedules/filed/resume", "").json(200)["next_run"].is_string());
}

fn all_of_100_000_schedules_fire_when_due_in_the_same_minute(store: Store) {
    const COUNT: usize = 100_000;
    let clock = Clock::new();
    let site = clock.site(store);
    let (node, api) = site.serve("a");
    // These zones have no summer time. In each, the pattern names the same instant, some twelve hours from now.
    let hour = (Timestamp::now().0 / 3_600_000 + 12) % 24;
    let zones = [("UTC", 0), ("Asia/Tokyo", 9), ("Africa/Nairobi", 3), ("America/Bogota", 19)];
    let set = |number: usize| {
        let (zone, offset) = zones[number % zones.len()];
        let schedule = json!({"cron": format!("0 {} * * *", (hour + offset) % 24), "zone": zone,
            "job": {"task": "report.send", "queue": "reports", "tenant": number}});
        api.send("PUT", &format!("/v1/schedules/customer-{number}"), schedule).json(200)["next_run"].to_string()
    };
    let next_runs: BTreeSet<_> = std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3, 4, 5, 6, 7]
            .map(|first| scope.spawn(move || BTreeSet::from_iter((first..COUNT).step_by(8).map(set))));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!((next_runs.len(), site.count("ready")), (1, 0));
    node.stop();

    let due: Timestamp = serde_json::from_str(next_runs.first().unwrap()).unwrap();
    clock.set((due.0 - Timestamp::now().0) / 1000 - 5);
    let _node = site.node("a");
    site.await_count("ready", COUNT as u64);
    until("each has moved on to the next day", || {
        site.json(&["schedule", "list", "customer-99999"])[0]["last_run"].is_object()
    });
    assert_eq!(site.count("ready"), COUNT as u64);
}

#[test]
fn a_token_reaches_only_the_schedules_of_its_tasks_and_learns_no_other_name() {
    let token = "{ name = 'web', token = 'web-token', allow = ['read', 'steer', 'enqueue'], tasks = ['flow.*'] }";
    let site = site(Store::Sqlite, &format!("[http]\ntokens = [{token}]"));
    let (_node, api) = site.serve("a");
    let api = api.with("authorization: Bearer web-token");
    for name in ["a-secret", "c-secret"] {
        site.ok(&["schedule", "set", name, "--cron", "@yearly", "--job", r#"{"task": "other.task"}"#]);
    }
    let put = |name, task| {
        api.send("PUT", &format!("/v1/schedules/{name}"), json!({"cron": "@yearly", "job": {"task": task}}))
    };
    put("b", "flow.double").json(200);
    put("d", "other.task").refuses(403, "forbidden", "other.task");
    put("a-secret", "flow.double").refuses(409, "conflict", "another task");
    for (method, rest) in [("GET", ""), ("DELETE", ""), ("POST", "/pause"), ("POST", "/run")] {
        api.send(method, &format!("/v1/schedules/a-secret{rest}"), "").refuses(404, "not_found", "no schedule");
    }
    let page = |query| api.get(&format!("/v1/schedules?limit=1{query}")).json(200);
    assert_eq!((&page("")["schedules"][0]["name"], &page("")["next"]), (&json!("b"), &json!("b")));
    for query in ["&prefix=a", "&cursor=b"] {
        assert_eq!(page(query), json!({"schedules": [], "next": null}));
    }
}
