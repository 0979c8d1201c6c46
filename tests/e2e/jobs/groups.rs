//! A group's jobs run one at a time, in order, and hold up no other group.

use super::*;

fn states<const N: usize>(site: &Site, ids: [&str; N]) -> [Value; N] {
    ids.map(|id| site.job(id)["state"].take())
}

fn a_failing_head_holds_up_its_own_group_alone(store: Store) {
    let site = site_with_probe(store, "[partition.default]\nbackoff = { initial = \"1h\" }");
    let _node = site.node("a");
    site.enqueue_all([
        json!({"id": "A", "task": "probe.fail", "payload": 3, "group": "g"}),
        json!({"id": "B", "task": "probe.count", "group": "g"}),
        json!({"id": "C", "task": "probe.count", "group": "g", "priority": 9}),
        json!({"id": "D", "task": "probe", "group": "h"}),
    ]);
    site.await_state("D", "succeeded");
    for failures in [1, 2] {
        until("A has failed", || site.job("A")["failures"].as_array().unwrap().len() == failures);
        assert_eq!(states(&site, ["A", "B", "C"]), ["retrying", "ready", "ready"]);
        site.ok(&["job", "retry", "A"]);
    }
    site.await_count("succeeded", 4);
    assert_eq!(["A", "B", "C"].map(|id| site.job(id)["result"].take()), [3, 1, 2]);
}

fn a_group_goes_on_in_order_after_the_node_with_its_head_is_killed(store: Store) {
    let site = site_with_probe(store, SHORT_LEASE);
    make_work_slow(&site);
    let node = site.node("a");
    let jobs = [work(), json!({"task": "probe.count"}), json!({"task": "probe.count"})];
    let ids = site.enqueue_all(jobs.map(|job| with(job, json!({"group": "g"}))));
    site.await_state(&ids[0], "running");
    make_work_quick(&site);
    let _successor = site.node("b");
    assert_eq!(states(&site, [&ids[1], &ids[2]]), ["ready", "ready"]);
    node.kill();
    await_first_attempt_successes(&site, 3);
    let [head, second, third] = [0, 1, 2].map(|index| site.job(&ids[index]));
    assert!(time(&head["finished_at"]) <= time(&second["finished_at"]));
    assert_eq!([&head["node"], &second["result"], &third["result"]], [&json!("b"), &json!(1), &json!(2)]);
}

fn order_holds_across_two_nodes_a_reload_and_a_crash(store: Store) {
    const GROUPS: usize = 8;
    let site = site_with_probe(store, &format!("{SHORT_LEASE}[partition.default]\nconcurrency = 3"));
    let (first, _second) = (site.node("a"), site.node("b"));
    let job = |n: usize| json!({"task": "probe.pace", "payload": {"steps": 1, "ms": 1 + n % 7}, "group": (n / 50).to_string()});
    let mut ids = site.enqueue_all((0..GROUPS * 50).map(job));
    site.plugin("probe", "probe-wasip2");
    until("jobs flow", || site.count("succeeded") > 100);
    let more = site.enqueue_all((0..GROUPS * 50).map(job));
    first.kill();
    ids.extend(more);

    let jobs = await_first_attempt_successes(&site, ids.len());
    let mut ends = [0; GROUPS];
    for (n, id) in ids.iter().enumerate() {
        let job = jobs.iter().find(|job| job["id"] == **id).unwrap();
        let [start, end] = [0, 1].map(|index| job["result"][index].as_u64().unwrap());
        assert!(std::mem::replace(&mut ends[n / 50 % GROUPS], end) <= start, "it overtook or overlapped: {job}");
    }
}

fn a_hot_group_keeps_its_order_through_failures_state_and_a_crash(store: Store) {
    const JOBS: usize = 3000;
    let site = site_with_probe(store, &format!("{SHORT_LEASE}[partition.default]\nbackoff = {{ initial = \"5ms\" }}"));
    site.plugin("effects", "effects");
    let (first, _second) = (site.node("a"), site.node("b"));
    let job = |n: usize| match n % 100 {
        33 => json!({"task": "probe.fail", "payload": 2}),
        66 => json!({"task": "effects.count", "payload": "key"}),
        _ => json!({"task": "probe.pace", "payload": {"steps": 0, "ms": 0}}),
    };
    site.enqueue_all((0..JOBS).map(|n| with(job(n), json!({"id": format!("{n:04}"), "group": "g"}))));
    until("jobs flow", || site.count("succeeded") > 100);
    first.kill();
    site.await_count("succeeded", JOBS as u64);

    let mut jobs = site.jobs(&[]);
    jobs.sort_by_key(|job| job["id"].to_string());
    let (mut ended, mut failed_until) = (0, 0);
    for (n, job) in jobs.iter().enumerate() {
        assert_eq!(job["attempt"], if n % 100 == 33 { 2 } else { 1 }, "{job}");
        match n % 100 {
            33 => failed_until = time(&job["failures"][0]["at"]).as_millisecond(),
            66 => assert_eq!(job["result"], n / 100 + 1),
            _ => {
                let [start, end] = [0, 1].map(|index| job["result"][index].as_u64().unwrap());
                assert!(std::mem::replace(&mut ended, end) <= start, "it overtook or overlapped: {job}");
                assert!(time(&job["finished_at"]).as_millisecond() >= failed_until, "it overtook a failure: {job}");
            }
        }
    }
}

fn run_group_whose_head_dies(site: &Site) {
    site.enqueue_all([
        json!({"id": "head", "task": "probe.fatal", "payload": "no", "group": "g"}),
        json!({"id": "next", "task": "probe", "group": "g"}),
    ]);
    site.drain();
}

fn a_group_goes_on_past_a_dead_job(store: Store) {
    let site = site_with_probe(store, "");
    run_group_whose_head_dies(&site);
    assert_eq!(states(&site, ["head", "next"]), ["dead", "succeeded"]);
}

fn a_halted_group_waits_until_its_dead_job_is_gone(store: Store) {
    let site = site_with_probe(store, "[partition.default]\non_dead = \"halt\"");
    run_group_whose_head_dies(&site);
    assert_eq!(states(&site, ["head", "next"]), ["dead", "ready"]);
    site.ok(&["job", "retry", "head"]);
    site.drain();
    assert_eq!(states(&site, ["head", "next"]), ["dead", "ready"]);
    let _node = site.node("a");
    site.ok(&["job", "delete", "head"]);
    site.await_state("next", "succeeded");
}

on_every_store!(
    a_failing_head_holds_up_its_own_group_alone,
    a_group_goes_on_in_order_after_the_node_with_its_head_is_killed,
    order_holds_across_two_nodes_a_reload_and_a_crash,
    a_hot_group_keeps_its_order_through_failures_state_and_a_crash,
    a_group_goes_on_past_a_dead_job,
    a_halted_group_waits_until_its_dead_job_is_gone,
);
