//! A node's memory follows what it is running, not what it has run. `THALLO_TEST_JOBS` sets the size.

use super::*;

const ROUNDS: usize = 10;

fn resident_mib(site: &Site) -> u64 {
    let since = time(&site.status()["now"]);
    let fresh = |node: &Value| time(&node["heartbeat_at"]) > since;
    let node = eventually("the node has reported", || Some(site.status()["nodes"][0].take()).filter(fresh));
    node["memory_bytes"].as_u64().unwrap() >> 20
}

fn memory_levels_off_through_distinct_groups_traps_host_calls_and_reloads(store: Store) {
    let total: usize = std::env::var("THALLO_TEST_JOBS").map_or(20_000, |count| count.parse().unwrap());
    let (jobs, reloads) = (total / ROUNDS, (total / 5000).clamp(3 * ROUNDS, 200) / ROUNDS);
    let site =
        site_with_probe(store, "[node]\nheartbeat = \"100ms\"\n[partition.default]\nmax_attempts = 1\nconcurrency = 4");
    // Freed memory must leave the process at once, or it would hide any growth in the readings.
    let settings = [("MIMALLOC_PURGE_DELAY", "0"), ("MIMALLOC_ALLOW_THP", "0"), ("THALLO_LOG", "error")];
    let node = Process::start(site.command(&["run"]).envs(settings));
    let (mut versions, mut sizes) = (["probe-unknown", "probe-wasip1"].into_iter().cycle(), Vec::new());
    for round in 0..ROUNDS {
        site.enqueue_all((0..jobs).map(|n| {
            let job = match n % 10 {
                0 => json!({"task": "probe.panic", "payload": "trap"}),
                1 => json!({"task": "probe.log", "payload": 20}),
                2 => json!({"task": "probe.tick", "payload": 20}),
                _ => json!({"task": "probe.echo", "payload_text": "x".repeat(if total > 100_000 { 10 } else { 2000 })}),
            };
            with(job, json!({"group": format!("{round}-{n}")}))
        }));
        until("the node has joined", || site.status()["nodes"] != json!([]));
        versions.by_ref().take(reloads).for_each(|built| drop(replace(&site, "probe", built)));
        // A round at full size may outlast one wait.
        for left in (0..jobs).step_by(5000).rev() {
            until("the round goes on", || site.count("ready") + site.count("running") <= left as u64);
        }
        site.await_count("dead", (jobs.div_ceil(10) * (round + 1)) as u64);
        sizes.push(resident_mib(&site));
    }
    println!("resident MiB after each round: {sizes:?}");
    // The margin is for caches that are still filling, such as SQLite's.
    let (early, late) = (sizes[1..4].iter().max().unwrap(), sizes[ROUNDS - 3..].iter().min().unwrap());
    assert!(*late <= early + 10, "{sizes:?}");
    until("retention has caught up", || site.count("succeeded") <= 100_000);
    node.stop();
}

long_on_every_store!(memory_levels_off_through_distinct_groups_traps_host_calls_and_reloads, Sqlite);
