//! What each attempt has used.

use super::*;

fn each_attempt_records_its_time_and_memory_in_the_job_and_the_metrics(store: Store) {
    let site = site(store, "[partition.default]\nbackoff = { initial = '1ms', max = '1ms' }");
    let (_node, api) = site.serve("a");
    site.enqueue(job("sleeps", "probe.sleep", 600));
    site.enqueue(job("grows", "probe.allocate", 40));
    site.enqueue(json!({"id": "spins", "task": "probe.spin", "timeout": "600ms", "max_attempts": 2}));
    let number = |usage: &Value, field: &str| usage[field].as_u64().unwrap();

    let slept = &site.await_state("sleeps", "succeeded")["usage"][0];
    assert!(
        number(slept, "host_wait_micros") >= 500_000 && number(slept, "cpu_micros") < number(slept, "host_wait_micros"),
        "{slept}"
    );
    let grown = &site.await_state("grows", "succeeded")["usage"][0];
    assert!((40 << 20..48 << 20).contains(&number(grown, "peak_memory_bytes")), "{grown}");
    let spun = site.await_state("spins", "dead")["usage"].as_array().unwrap().clone();
    assert_eq!(spun.iter().map(|usage| number(usage, "attempt")).collect::<Vec<_>>(), [1, 2]);
    assert!(spun.iter().all(|usage| number(usage, "cpu_micros") > number(usage, "host_wait_micros")), "{spun:?}");
    assert!(site.ok(&["job", "show", "spins"]).contains("attempt 2: "));

    let metrics = api.get("/metrics").body;
    let metric = |name: &str, task: &str| {
        let line = metrics.lines().find(|line| line.starts_with(&format!("thallo_{name}{{")) && line.contains(task));
        line.unwrap_or_else(|| panic!("{metrics}")).rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    };
    assert_eq!(
        metric("cpu_seconds_total", "probe.spin"),
        spun.iter().map(|it| number(it, "cpu_micros")).sum::<u64>() as f64 / 1e6
    );
    assert_eq!(metric("host_wait_seconds_total", "probe.sleep"), number(slept, "host_wait_micros") as f64 / 1e6);
    assert_eq!(metric("peak_memory_bytes", "probe.allocate"), number(grown, "peak_memory_bytes") as f64);
}

on_every_store!(each_attempt_records_its_time_and_memory_in_the_job_and_the_metrics);
