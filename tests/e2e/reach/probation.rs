//! A run that has reached outside spends an attempt, also on a version on probation.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::harness::*;

on_every_store!(a_run_on_probation_that_has_reached_outside_spends_an_attempt);

fn a_run_on_probation_that_has_reached_outside_spends_an_attempt(store: Store) {
    // A redirect to an origin that is not granted fails the job after its request has arrived.
    let has_failed = AtomicBool::new(false);
    let web =
        WebServer::start(move |request| match request.path == "/once" && has_failed.swap(true, Ordering::SeqCst) {
            true => WebReply::new(200, ""),
            false => WebReply::new(302, "").header("location", "http://denied.invalid"),
        });
    let (site, redis) = (Site::new(store), RedisServer::start(&[]));
    let grants = format!("http = [{:?}]\nredis.cache = {:?}\nsql.main = 'sqlite:app.db'", web.url(), redis.url());
    site.configure(&format!("[plugin.reach]\n{grants}"));
    site.plugin("reach", "reach");
    let _node = site.node("a");
    // An empty custom section makes another version of the same code.
    site.write("plugins/reach.wasm", [&std::fs::read(guest("reach")).unwrap()[..], b"\0\x02\x01x"].concat());
    until("it is on probation", || !site.json(&["plugin", "list"])[0]["probation"].is_null());
    let run = |task: &str, payload: Value, max_attempts: u32, end: &str| {
        let job = site.enqueue(json!({"task": task, "payload": payload, "max_attempts": max_attempts}));
        let job = site.await_state(&job, end);
        let failed = job["failures"].as_array().unwrap().iter().map(|failure| failure["attempt"].clone());
        json!([job["attempt"], failed.collect::<Value>()])
    };
    let requests = |path: &str| web.requests().iter().filter(|request| request.path == path).count();

    assert_eq!(run("reach.get", json!(web.url() + "/once"), 2, "succeeded"), json!([2, [1]]));
    assert_eq!(requests("/once"), 2);
    assert_eq!(run("reach.get", json!(web.url() + "/always"), 1, "dead"), json!([1, [1]]));
    assert_eq!(requests("/always"), 1);

    let counts_and_fails = json!(["EVAL", "redis.call('INCR', 'runs'); error('no')", "0"]);
    assert_eq!(run("reach.redis", counts_and_fails, 2, "dead"), json!([2, [1, 2]]));
    assert_eq!(redis.query::<u32>(&["GET", "runs"]), 2);
    assert_eq!(run("reach.insert", json!("trap"), 1, "dead"), json!([1, [1]]));
    // Nothing left the node, so both versions run in the one attempt.
    assert_eq!(run("reach.env", json!("UNSET"), 1, "dead"), json!([1, [1, 1]]));
}
