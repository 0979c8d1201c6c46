//! `make soak`: one node on its defaults, under a steady mixed load.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::*;

const SAMPLES: u32 = 20;
const JOBS_A_SECOND: u64 = 2000;

fn job(n: u64, url: &str) -> Value {
    match n % 100 {
        0 => json!({"task": "probe.panic", "payload": "trap", "max_attempts": 1}),
        1 => json!({"task": "probe.retry_after", "payload": 100}),
        2 => json!({"task": "reach.get", "payload": url}),
        3 => json!({"task": "effects.stepwise", "payload": 100}),
        4 => json!({"task": "effects.fan_out", "payload": [{"task": ".count", "count": 3, "payload": "children"}]}),
        5..10 => json!({"task": "probe.log", "payload": 5, "delay": "2s", "priority": n % 3}),
        10..20 => json!({"task": "probe.echo", "payload": n, "unique": n.to_string(), "unique_for": "10s"}),
        20..60 => json!({"task": "probe.echo", "payload": n, "group": n.to_string()}),
        _ => json!({"task": "probe.echo", "payload": n, "group": "hot"}),
    }
}

#[test]
#[ignore = "it takes SOAK_MINUTES: run `make soak`"]
fn memory_descriptors_and_keys_level_off() {
    let minutes = std::env::var("SOAK_MINUTES").expect("set SOAK_MINUTES, as `make soak` does");
    let length = Duration::from_secs(60 * minutes.parse::<std::num::NonZeroU64>().unwrap().get());
    let (site, server) = (Site::new(Store::Redis), WebServer::start(|_| WebReply::new(200, "")));
    let schedule = "[schedule.tick]\ncron = '* * * * * *'\njob = { task = 'probe' }";
    site.configure(&format!("[plugin.reach]\nhttp = ['{}']\n{schedule}", server.url()));
    for (name, built) in [("probe", "probe-wasip1"), ("effects", "effects"), ("reach", "reach")] {
        site.plugin(name, built);
    }
    let ((node, api), redis) = (site.serve("a"), site.redis.as_ref().unwrap());
    let (start, mut seconds, mut samples) = (Instant::now(), 0, Vec::new());
    println!("the node's MiB, its descriptors, Redis's keys, Redis's MiB");
    for sample in 1..=SAMPLES {
        while start.elapsed() < length * sample / SAMPLES {
            let jobs = (seconds * JOBS_A_SECOND..).take(JOBS_A_SECOND as usize).map(|n| job(n, &server.url()));
            api.post("/v1/jobs", Value::from_iter(jobs)).json(202);
            assert_eq!(api.get("/metrics").status, 200);
            seconds += 1;
            if seconds % 10 == 0 {
                site.plugin("probe", ["probe-wasip1", "probe-wasip2"][seconds as usize / 10 % 2]);
                // Dead jobs stay until an operator deletes them.
                api.post("/v1/bulk/delete?state=dead&task=probe.panic", "").json(200);
            }
            std::thread::sleep(Duration::from_secs(seconds).saturating_sub(start.elapsed()));
        }
        let sample = [
            site.status()["nodes"][0]["memory_bytes"].as_u64().unwrap() >> 20,
            std::fs::read_dir(format!("/proc/{}/fd", node.pid())).unwrap().count() as u64,
            redis.query(&["DBSIZE"]),
            redis.query::<redis::InfoDict>(&["INFO"]).get::<u64>("used_memory").unwrap() >> 20,
        ];
        println!("{sample:?}");
        samples.push(sample);
    }
    println!("{} jobs were sent", seconds * JOBS_A_SECOND);
    // Retention and the memory of requests fill during the first quarter.
    let quarters: Vec<_> = samples.chunks(SAMPLES as usize / 4).collect();
    for figure in 0..4 {
        let [second, last] = [1, 3].map(|index| quarters[index].iter().map(|sample| sample[figure]).max().unwrap());
        assert!(last <= second + second / 5, "figure {figure} has grown from {second} to {last}");
    }
    assert!(site.jobs(&["--state", "dead"]).iter().all(|job| job["task"] == "probe.panic"));
    node.stop();
}
