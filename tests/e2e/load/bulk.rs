//! Many jobs and many queues leave nothing behind.

use super::*;

long_on_every_store!(a_bulk_action_takes_no_more_memory_for_more_jobs, Postgres);
on_every_store!(empty_queues_that_nothing_names_are_forgotten);

fn a_bulk_action_takes_no_more_memory_for_more_jobs(store: Store) {
    let site = site_with_probe(store, "").returning_freed_memory();
    // Long names would take 1 KB for each job, if every match were held.
    let job = |n: usize| json!({"task": "probe", "id": format!("{n:0>250}"), "group": "g".repeat(250), "unique": format!("{n:0>250}")});
    let peak_mib = |count: usize| {
        site.enqueue_all((0..count).map(job));
        let command = site.start(&["job", "delete", "--state", "ready"]);
        let cap = command.cap_memory(300);
        assert_eq!((command.finish().stdout.lines().count(), site.count("ready")), (count, 0));
        cap.peak_mib()
    };
    // Holding the further jobs would take 100 MiB. On SQLite, the peak varies by up to 40 MiB between runs.
    let margin = if site.is_embedded() { 50 } else { 25 };
    let (few, many) = (peak_mib(20_000), peak_mib(120_000));
    assert!(many < few + margin, "{few} MiB, and then {many} MiB");
}

fn empty_queues_that_nothing_names_are_forgotten(store: Store) {
    let site = site_with_probe(store, "");
    site.enqueue_all((0..500).map(|n| json!({"task": "probe", "queue": n})));
    site.ok(&["queue", "pause", "7"]);
    site.ok(&["job", "delete", "--state", "ready"]);
    assert!(site.status()["queues"].as_array().unwrap().iter().map(|queue| &queue["name"]).eq(["7"].iter()));
    if let Some(redis) = &site.redis {
        let keys: Vec<String> = redis.query(&["KEYS", "*"]);
        assert!(keys.iter().filter(|key| !key.contains(":request:")).count() < 5, "{keys:?}");
    }
}
