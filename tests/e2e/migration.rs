//! Upgrading a store of format 1 with the real program. `THALLO_TEST_JOBS` sets the size of the large store.
//!
//! The fixture `format-1-everything` was written by the last program of that format, which was killed while it ran the
//! job `running`. Each of its jobs has an id that says what kind it is.

use std::fs;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::cluster::helpers::find;
use crate::harness::*;

// The first release had no store on PostgreSQL.
on_stores!(
    [sqlite Sqlite, redis Redis]
    every_kind_of_data_is_as_the_earlier_release_showed_it_and_work_goes_on,
    a_node_is_not_ready_and_waits_while_an_earlier_node_holds_a_lease,
    a_large_store_is_whole_although_its_migration_is_killed_again_and_again,
);

on_every_store!(store_migrate_creates_a_store_that_is_missing);

fn site_of_format_1(store: Store, fixture: &str) -> Site {
    let path = |extension| root().join(format!("tests/fixtures/{fixture}.{extension}"));
    if store == Store::Sqlite {
        let site = Site::new(store);
        site.write("thallo.db", fs::read(path("sqlite")).unwrap());
        return site;
    }
    let dir = tempfile::TempDir::new().unwrap();
    fs::copy(path("rdb"), dir.path().join("dump.rdb")).unwrap();
    let server = RedisServer::start_in(dir, &[]);
    // Only now, since a Redis that starts with an append-only file does not read its dump.
    server.query::<()>(&["CONFIG", "SET", "appendonly", "yes"]);
    Site::on(server)
}

fn sqlite_file(site: &Site) -> Connection {
    Connection::open(site.path("thallo.db")).unwrap()
}

fn every_kind_of_data_is_as_the_earlier_release_showed_it_and_work_goes_on(store: Store) {
    let site = site_of_format_1(store, "format-1-everything");
    let refusal = site.run(&["status"]);
    assert!(refusal.code == Some(1) && refusal.stderr.contains("thallo store migrate"), "{refusal:?}");
    assert_eq!([(); 2].map(|()| site.json(&["store", "migrate"])[0]["migrated"].clone()), [true, false]);

    let shown =
        fs::read(root().join(format!("tests/fixtures/format-1-everything-{store:?}.json").to_lowercase())).unwrap();
    let shown: Value = serde_json::from_slice(&shown).unwrap();
    assert_eq!(site.jobs(&[]).len(), shown["jobs"].as_array().unwrap().len());
    for job in shown["jobs"].as_array().unwrap().iter().filter(|job| job["id"] != "running") {
        let mut expected = job.clone();
        for field in ["usage", "signals", "calls"] {
            expected[field] = json!([]);
        }
        for field in ["tenant", "cost", "debounce", "debounce_max", "expires_in", "expires_at"] {
            expected[field] = Value::Null;
        }
        // This one is worked out when the job is shown, and is not stored.
        let mut found = site.job(job["id"].as_str().unwrap());
        found.as_object_mut().unwrap().remove("waiting_for");
        assert_eq!(found, expected);
    }
    assert_eq!(json!(site.json(&["state", "list", "fx"])), shown["state"]);
    assert_eq!(find(&site.status()["queues"], "name", "paused")["paused"], true);
    for key in ["held", "outlasting"] {
        assert_eq!(site.enqueue(json!({"task": "probe", "unique": key})), format!("unique-{key}"));
    }

    site.plugin("fx", "effects");
    ["probe", "absent", "work"].iter().for_each(|name| site.plugin(name, "probe-wasip1"));
    site.configure(
        "[loader]\naccept_pushed = true\n[partition.default]\nqueues = ['default', 'paused']\non_dead = 'halt'\n\
         keep_finished = { age = '99years' }\n[schedule.tick]\ncron = '* * * * * *'\njob = { task = 'probe' }",
    );
    let _node = site.node("new");
    site.ok(&["queue", "resume", "paused"]);
    for id in ["running", "parked", "paused-low", "paused-high", "paused-exclusive", "paused-first", "paused-second"] {
        assert_eq!(site.await_state(id, "succeeded")["attempt"], 1, "{id}");
    }
    assert_eq!(site.job("behind-halted")["state"], "ready");
    site.ok(&["job", "delete", "halted"]);
    site.await_state("behind-halted", "succeeded");
    site.ok(&["job", "cancel", "--task", "fx.count", "--state", "scheduled"]);
    let then = site.await_state(site.job("parent")["result"].as_str().unwrap(), "succeeded");
    assert_eq!(then["awaited"], json!({"succeeded": 2, "dead": 0, "cancelled": 1, "duplicates": 0}));
    site.await_state(&site.enqueue(json!({"task": "pushed"})), "succeeded");

    // The schedule makes up for the first tick that it has missed, so it has kept its place.
    let ticks = |jobs: &[Value]| {
        Vec::from_iter(
            jobs.iter().filter_map(|job| job["id"].as_str()?.strip_prefix("tick@")?.parse::<jiff::Timestamp>().ok()),
        )
    };
    let missed = *ticks(shown["jobs"].as_array().unwrap()).iter().max().unwrap() + jiff::SignedDuration::from_secs(1);
    until("the missed tick has its job", || ticks(&site.jobs(&[])).contains(&missed));
}

fn a_node_is_not_ready_and_waits_while_an_earlier_node_holds_a_lease(store: Store) {
    let site = site_of_format_1(store, "format-1-everything");
    let set_lease = |end: &str| match &site.redis {
        Some(redis) => {
            let member = redis.query::<Vec<String>>(&["HKEYS", "{thallo}:leases"]).remove(0);
            redis.query::<()>(&["HSET", "{thallo}:leases", &member, end]);
        }
        None => sqlite_file(&site).execute_batch(&format!("UPDATE members SET expires = {end}")).unwrap(),
    };
    let renew = || set_lease(&(jiff::Timestamp::now().as_millisecond() + 3_600_000).to_string());
    renew();
    let mut node = site.start(&["run", "--listen", "127.0.0.1:0"]);
    let api = Api::of(&mut node);
    until("it says whom it waits for", || {
        renew();
        node.log().contains("nodes of an earlier release have stopped: old")
    });
    assert_eq!((api.get("/healthz").status, api.get("/readyz").status), (200, 503));
    set_lease("1");
    until("it is ready", || api.get("/readyz").status == 200);
}

/// Adds `count` copies of the fixture's job `ready`, as format 1 would have stored them.
fn add_ready_jobs(site: &Site, count: usize) {
    let Some(redis) = &site.redis else {
        let sql = format!(
            "BEGIN;
             WITH RECURSIVE n (i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < {count} + 999)
             INSERT INTO specs SELECT i, 'copy' || (i - 1000), spec FROM n, specs WHERE id = 'ready';
             INSERT INTO jobs (seq, queue, line, rank, place, priority, alone, linked, attempts, crashes)
             SELECT copy.seq, queue, line, rank, copy.seq, 0, 0, 0, 0, 0
             FROM specs AS copy, jobs JOIN specs AS own ON own.seq = jobs.seq WHERE copy.seq >= 1000 AND own.id = 'ready';
             UPDATE queues SET ticket = {count} + 1000;
             COMMIT"
        );
        return sqlite_file(site).execute_batch(&sql).unwrap();
    };
    let script = "local record = redis.call('HGET', '{thallo}:jobs', 'ready')
        for n = ARGV[1], ARGV[2] - 1 do
          redis.call('HSET', '{thallo}:jobs', 'copy' .. n, record)
          redis.call('RPUSH', '{thallo}:ready:default', 'copy' .. n)
        end
        redis.call('HINCRBY', '{thallo}:counts:default', 'total', ARGV[2] - ARGV[1])";
    for first in (0..count).step_by(10_000) {
        redis.query::<()>(&["EVAL", script, "0", &first.to_string(), &count.min(first + 10_000).to_string()]);
    }
}

/// How many jobs still have the old format. None before the migration has begun, and after it has ended.
fn jobs_left(site: &Site) -> Option<usize> {
    match &site.redis {
        Some(redis) => Some(redis.query(&["HLEN", "{thallo}:v1_jobs"])).filter(|count| *count > 0),
        None => sqlite_file(site)
            .query_row("SELECT count(*) FROM v1_jobs", [], |row| row.get::<_, u32>(0))
            .ok()
            .map(|count| count as usize),
    }
}

fn a_large_store_is_whole_although_its_migration_is_killed_again_and_again(store: Store) {
    let count: usize = std::env::var("THALLO_TEST_JOBS").map_or(60_000, |count| count.parse().unwrap());
    let site = site_of_format_1(store, "format-1");
    add_ready_jobs(&site, count);
    let started = std::time::Instant::now();
    for (quarters_left, command) in [(3, &["store", "migrate"][..]), (2, &["run"])] {
        let process = site.start(command);
        let _cap = process.cap_memory(150);
        until("it is part of the way", || jobs_left(&site).is_some_and(|left| left < count * quarters_left / 4));
        process.kill();
        assert!(site.run(&["job", "show", "ready"]).stderr.contains("thallo store migrate"));
    }
    let process = site.start(&["store", "migrate"]);
    let cap = process.cap_memory(150);
    assert_eq!(process.finish().code, Some(0));
    println!("{store:?}: {count} jobs in {:.1?}, with a peak of {} MiB", started.elapsed(), cap.peak_mib());

    let listed = site.ok(&["job", "list", "--queue", "default", "--state", "ready", "--all", "--json"]);
    let ids =
        listed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["id"].as_str().unwrap().to_owned());
    let copies = ids.filter_map(|id| id.strip_prefix("copy")?.parse::<usize>().ok());
    assert!(copies.eq((0..count).rev()), "a job is missing, or out of order");
    assert_eq!(site.count("ready"), count as u64 + 5);
}

fn store_migrate_creates_a_store_that_is_missing(store: Store) {
    let site = Site::new(store);
    assert!(site.ok(&["store", "migrate"]).contains("is up to date"));
    assert_eq!(site.status()["queues"], json!([]));
}
