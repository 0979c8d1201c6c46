//! What users are promised behind every source.

use std::fs;

use serde_json::json;

use super::{echoed, echoes, paced, site_for, spans};
use crate::harness::{Feed, Flow, Proxy, Store, eventually, until};

fn groups_retries_and_exclusive_jobs_work(feed: Feed) {
    let site = site_for(Store::Sqlite, &feed, ", ahead = 4", "backoff = { initial = '200ms' }");
    let in_groups = |n| ["a", "b"].map(|group| paced(&format!("{group}{n}"), 10, json!({"group": group})));
    feed.push([json!({"id": "flaky", "task": "probe.fail", "payload": 3, "group": "a"})]);
    feed.push((0..5).flat_map(in_groups));
    feed.push([paced("exclusive", 50, json!({"exclusive": "cluster"}))]);
    feed.push((5..10).flat_map(in_groups));
    site.drain();

    let (flaky, mut spans) = (site.job("flaky"), spans(&site));
    assert_eq!((&flaky["result"], &flaky["queue"]), (&json!(3), &json!(feed.queue)));
    assert!(flaky["finished_at"].as_str() <= site.job("a0")["started_at"].as_str());
    let [began, ended] = spans.remove("exclusive").unwrap();
    assert!(spans.values().all(|span| span[1] <= began || ended <= span[0]), "{began} {ended} {spans:?}");
    let spans: Vec<_> = spans.into_values().collect();
    assert_eq!(spans.len(), 20);
    assert!(spans.chunks(10).all(|group| group.as_flattened().is_sorted()), "{spans:?}");
    assert_eq!(feed.remaining(), 0);
}

fn a_malformed_message_becomes_a_dead_job_and_blocks_nothing(feed: Feed) {
    let site = site_for(Store::Sqlite, &feed, "", "on_dead = 'halt'\n[limits]\npayload = '1KiB'");
    let large = format!(r#"{{"task":"probe.echo","payload_text":"{}"}}"#, "x".repeat(1025));
    let malformed = [
        ("", "expected a job"),
        ("{not json", "column 2"),
        (r#"{"task":"probe.echo","gruop":"g"}"#, "did you mean `group`?"),
        (r#"{"task":"probe.echo","queue":"other"}"#, "names queue \"other\""),
        (&large, "limit of 1024"),
    ];
    feed.push(malformed.map(|(message, _)| message));
    feed.push(["\u{feff}{\"task\": \"probe.echo\", \"payload\": 7}\r\n"]);
    site.drain();

    assert_eq!(echoed(&site), [7]);
    let dead = site.jobs(&["--state", "dead"]);
    for (message, reason) in malformed {
        let json: Option<serde_json::Value> = serde_json::from_str(message).ok();
        let job = dead.iter().find(|job| {
            job["payload_text"] == message || job.get("payload").is_some_and(|it| Some(it) == json.as_ref())
        });
        assert!(job.unwrap()["error"].as_str().unwrap().contains(reason), "{job:?}");
    }
    assert_eq!((dead.len(), feed.remaining()), (malformed.len(), 0));
}

fn with_a_task_a_message_is_a_bare_payload(feed: Feed) {
    let site = site_for(Store::Sqlite, &feed, ", task = 'probe.echo', ack = 'finished'", "");
    feed.push(["twice, and not JSON"; 2]);
    site.drain();
    let results: Vec<_> = site.jobs(&[]).iter().map(|job| job["result_text"].clone()).collect();
    assert_eq!(results, ["twice, and not JSON"; 2]);
    assert_eq!(feed.remaining(), 0);
}

fn the_backlog_stays_at_the_source(feed: Feed) {
    let site = site_for(Store::Sqlite, &feed, ", ahead = 10", "concurrency = 1");
    feed.push([paced("slow", 600_000, json!({}))]);
    feed.push(echoes(0..200));
    let _node = site.node("a");
    site.await_count("running", 1);
    let waiting = eventually("the feeder rests", || {
        let shown = feed.status(&site);
        let waiting = shown["waiting"].as_u64()?;
        (waiting + shown["taken"].as_u64()? == 201 && site.count("ready") >= 10).then_some(waiting)
    });
    assert!(waiting >= 160, "{waiting}");
    site.ok(&["job", "cancel", "slow"]);
    site.await_count("succeeded", 200);
}

fn a_tenant_at_its_limit_stalls_no_other_and_every_field_comes_through(feed: Feed) {
    let site = site_for(Store::Sqlite, &feed, ", ack = 'finished', ahead = 4", "per_tenant = { rate = '1/h' }");
    feed.push((0..150).map(|_| json!({"task": "probe", "tenant": "large", "cost": 2})));
    let debounced = |n| json!({"task": "probe.echo", "payload": n, "tenant": "small", "unique": "k", "debounce": "3s"});
    feed.push([debounced(1), debounced(2), json!({"task": "absent", "expires_in": "1s"})]);
    let _node = site.node("a");
    until("the last update has run", || echoed(&site) == [2]);
    site.await_count("cancelled", 1);
    assert_eq!(site.count("ready"), 149);
}

fn with_ack_finished_wiping_the_store_loses_no_job(feed: Feed) {
    let site = site_for(Store::Redis, &feed, ", ack = 'finished', ahead = 8", "");
    // These jobs are parked until their plugin is there.
    feed.push((0..30).map(|n| json!({"task": "late.echo", "payload": n})));
    feed.push(echoes(0..5));
    let node = site.node("a");
    until("the parked jobs' messages alone are held", || {
        site.count("succeeded") == 5 && feed.status(&site)["held"] == 30
    });

    site.redis.as_ref().unwrap().query::<()>(&["FLUSHALL"]);
    site.await_count("parked", 30);
    node.kill();
    site.redis.as_ref().unwrap().query::<()>(&["FLUSHALL"]);
    site.plugin("late", "probe-wasip1");
    site.drain();

    let mut results: Vec<_> =
        site.jobs(&["--task", "late"]).iter().map(|job| job["result"].as_u64().unwrap()).collect();
    results.sort_unstable();
    assert_eq!((results, feed.remaining()), ((0..30).collect(), 0));
}

fn a_source_that_is_down_shows_in_status_and_is_retried(feed: Feed) {
    let site = site_for(Store::Sqlite, &feed, "", "[partition.default]");
    let proxy = feed.port().map(|port| {
        let (proxy, text) = (Proxy::to(port), fs::read_to_string(site.path("thallo.toml")).unwrap());
        site.write("thallo.toml", text.replace(&format!(":{port}"), &format!(":{}", proxy.port())));
        proxy
    });
    let rename = |from, to| feed.sql(&format!("ALTER TABLE {}{from} RENAME TO {0}{to}", feed.queue));
    let set_up = |is_up| match &proxy {
        Some(proxy) => proxy.set(if is_up { Flow::Open } else { Flow::Cut }),
        None if is_up => rename("_away", ""),
        None => rename("", "_away"),
    };
    assert!(site.ok(&["check"]).contains("answers, and has 0 messages"));
    let node = site.node("a");
    let astray = site.run(&["enqueue", "probe.echo", "--queue", "other", "--source", &feed.queue]);
    assert!(astray.code == Some(2) && astray.stderr.contains("does not read queue \"other\""), "{astray:?}");
    site.ok(&["enqueue", "probe.echo", "1", "--source", &feed.queue]);
    site.await_count("succeeded", 1);

    set_up(false);
    until("status has the error", || feed.status(&site)["error"].is_string());
    let (status, check) = (site.ok(&["status"]), site.run(&["check"]));
    assert!(status.contains(&format!("Queue {} is not fed: ", feed.queue)), "{status}");
    assert_eq!(check.code, Some(1), "{check:?}");
    assert_eq!(site.ok(&["enqueue", "probe.echo", "2", "--wait"]), "2\n");

    set_up(true);
    feed.push(echoes([3]));
    site.await_count("succeeded", 3);
    until("status has no error", || feed.status(&site)["error"].is_null());
    assert!(![status, check.stdout, node.stop().stderr].concat().contains("hunter2"));
}

fn a_job_under_another_tasks_id_is_kept_as_a_dead_job(feed: Feed) {
    let site = site_for(Store::Sqlite, &feed, "", "");
    site.enqueue(json!({"task": "probe.count", "id": "a", "queue": feed.queue}));
    feed.push([json!({"task": "probe.echo", "id": "a", "payload": 7})]);
    site.drain();
    let dead = site.jobs(&["--state", "dead"]);
    assert_eq!((dead.len(), &dead[0]["payload"]["payload"], feed.remaining()), (1, &json!(7), 0));
    assert!(dead[0]["error"].as_str().unwrap().contains("belongs to a job of another task"), "{dead:?}");
}

on_every_source!(
    a_job_under_another_tasks_id_is_kept_as_a_dead_job,
    groups_retries_and_exclusive_jobs_work,
    a_malformed_message_becomes_a_dead_job_and_blocks_nothing,
    with_a_task_a_message_is_a_bare_payload,
    the_backlog_stays_at_the_source,
    a_tenant_at_its_limit_stalls_no_other_and_every_field_comes_through,
    with_ack_finished_wiping_the_store_loses_no_job,
    a_source_that_is_down_shows_in_status_and_is_retried,
);
