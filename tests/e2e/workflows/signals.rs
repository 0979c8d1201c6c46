//! Signals from the command line, the API and other jobs.

use super::*;

on_every_store!(
    signals_arrive_in_order_and_once_whether_early_or_late_and_outlast_their_node,
    a_wait_times_out_for_good_and_a_late_signal_goes_to_the_next,
    the_api_refuses_a_signal_that_no_job_would_get,
    a_job_signals_its_own_plugin_freely_and_another_with_a_grant,
    a_signal_finds_a_job_that_is_still_on_its_way_to_its_queue,
);

fn signals_arrive_in_order_and_once_whether_early_or_late_and_outlast_their_node(store: Store) {
    let site = site(store, "[partition.default]\nconcurrency = 1");
    let id = site.enqueue(with(job("receive", json!([null, null, null])), "group", "g"));
    let behind = site.enqueue(with(job("double", json!(1)), "group", "g"));
    for duplicate in [false, true] {
        assert_eq!(site.json(&["job", "signal", &id, "go", "1", "--key", "k"])[0]["duplicate"], duplicate);
    }
    site.ok(&["job", "signal", &id, "other", "9"]);
    let node = site.node("a");
    let waiting = site.await_state(&id, "waiting");
    assert_eq!(waiting["waiting_for"]["reason"], "signal");
    assert!(site.ok(&["job", "show", &id]).contains("the signal \"go\""));
    // It holds no slot, but stays its group's head.
    assert_eq!(result(&site, &site.enqueue(job("double", json!(2)))), 4);
    assert_eq!((site.count("waiting"), &site.job(&behind)["waiting_for"]["job"]), (1, &json!(id)));
    node.kill();

    site.ok(&["job", "signal", &id, "go", "2"]);
    let (_node, api) = site.serve("a");
    site.await_state(&id, "waiting");
    assert_eq!(api.post(&format!("/v1/jobs/{id}/signals/go"), 3).json(200)["duplicate"], false);
    let ended = site.await_state(&id, "succeeded");
    assert_eq!((&ended["result"], &ended["attempt"]), (&json!([1, 2, 3]), &json!(1)));
    assert_eq!(ended["signals"].as_array().unwrap().len(), 4);
    assert_eq!(result(&site, &behind), 2);
}

fn a_wait_times_out_for_good_and_a_late_signal_goes_to_the_next(store: Store) {
    let site = site(store, "");
    let id = site.enqueue(job("receive", json!([0, 50, null, 0])));
    let _node = site.node("a");
    until("only the wait with no timeout is left", || {
        let job = site.job(&id);
        job["waiting_for"]["reason"] == "signal" && job["waiting_for"]["until"].is_null()
    });
    site.ok(&["job", "signal", &id, "go", "7"]);
    assert_eq!(result(&site, &id), json!([null, null, 7, null]));
}

fn the_api_refuses_a_signal_that_no_job_would_get(store: Store) {
    let site = site(store, "[limits]\npayload = \"1KiB\"");
    let (_node, api) = site.serve("a");
    let [ended, waiting] = [json!([]), json!([null])].map(|waits| site.enqueue(job("receive", waits)));
    site.await_state(&ended, "succeeded");
    let send = |id: &str, name: &str, value: &str| api.post(&format!("/v1/jobs/{id}/signals/{name}"), value);
    send("nobody", "go", "1").refuses(404, "not_found", "nobody");
    send(&ended, "go", "1").refuses(409, "conflict", "has ended");
    send(&waiting, "go", "yes").refuses(400, "invalid", "must be JSON");
    send(&waiting, "go", "null").refuses(400, "invalid", "timeout");
    send(&waiting, "go", &"1".repeat(1025)).refuses(413, "too_large", "limits.payload");
    assert_fails(&site.run(&["job", "signal", &ended, "go"]), 1, "has ended");
    assert_fails(&site.run(&["job", "signal", &waiting, "go", ""]), 2, "empty");

    let keyed = api.with("idempotency-key: hook-1");
    let resend = || keyed.post(&format!("/v1/jobs/{waiting}/signals/go"), 5).json(200)["duplicate"].take();
    assert_eq!(resend(), false);
    assert_eq!(result(&site, &waiting), json!([5]));
    // A sender that has missed the answer learns that its signal counted, even though the job has ended since.
    assert_eq!(resend(), true);
}

fn a_job_signals_its_own_plugin_freely_and_another_with_a_grant(store: Store) {
    let site = site(store, "[partition.default]\n[partition.far]\n[plugin.friend]\nenqueue = [\"flow.receive\"]");
    site.plugin("friend", "workflow");
    site.plugin("stranger", "workflow");
    let _node = site.node("a");
    let id = site.enqueue(with(job("receive", json!([null, null])), "queue", "far"));
    let send = |plugin: &str, to: &str, value: u64| {
        site.enqueue(json!({"task": format!("{plugin}.send"), "payload": [to, value], "max_attempts": 1}))
    };
    assert!(error(&site, &send("stranger", &id, 1)).contains("enqueue"));
    assert!(site.await_state(&send("flow", "nobody", 1), "succeeded")["log"].to_string().contains("no job nobody"));
    site.await_state(&send("flow", &id, 2), "succeeded");
    send("friend", &id, 3);
    assert_eq!(result(&site, &id), json!([2, 3]));
}

fn a_signal_finds_a_job_that_is_still_on_its_way_to_its_queue(store: Store) {
    let site = site(store, "[partition.default]\n[partition.far]");
    let _node = site.node("a");
    for number in 0..10 {
        let id = format!("waits-{number}");
        let waits = with(with(job("receive", json!([null])), "queue", "far"), "id", &id);
        site.await_state(&site.enqueue(job("enqueue", json!([waits, job("send", json!([id, number]))]))), "succeeded");
        assert_eq!(result(&site, &id), json!([number]));
    }
}

#[test]
fn a_handler_that_catches_its_wait_still_waits_and_undoes_nothing() {
    let site = site(Store::Sqlite, "");
    let id = site.enqueue(job("swallow", json!(null)));
    site.drain();
    assert_eq!(site.job(&id)["state"], "waiting");
    site.ok(&["job", "signal", &id, "go", "4"]);
    site.drain();
    assert_eq!((result(&site, &id), site.job(&id)["steps"].to_string().contains("undo")), (json!(4), false));
}

#[test]
fn waiting_jobs_cause_no_requests() {
    let site = site(Store::Redis, "");
    let (_node, redis) = (site.node("a"), site.redis.as_ref().unwrap());
    // Heartbeats serve as the clock, so that a slow machine changes nothing.
    let commands_in_three_heartbeats = || {
        let await_heartbeat = || {
            let last = site.status()["nodes"][0]["heartbeat_at"].take();
            until("the node has sent a heartbeat", || site.status()["nodes"][0]["heartbeat_at"] != last);
        };
        let commands =
            || redis.query::<redis::InfoDict>(&["INFO", "stats"]).get::<u64>("total_commands_processed").unwrap();
        await_heartbeat();
        let before = commands();
        (0..3).for_each(|_| await_heartbeat());
        commands() - before
    };
    let idle = commands_in_three_heartbeats();
    site.enqueue_all((0..20_000).map(|number| job("receive", json!([(number % 2 == 0).then_some(3_600_000)]))));
    site.await_count("waiting", 20_000);
    let waiting = commands_in_three_heartbeats();
    assert!(waiting < idle + 2000, "{waiting} commands, and {idle} with no jobs");
}
