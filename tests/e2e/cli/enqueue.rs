//! `thallo enqueue` for one job.

use super::*;

fn the_exit_status_of_a_wait_tells_how_it_ended(store: Store) {
    let site = Site::new(store);
    site.plugin("probe", "probe-wasip1");
    let _node = site.node("a");
    assert_eq!(expect(&site, &["enqueue", "probe.echo", "-1", "--wait"], 0, "").stdout, "-1\n");
    assert_eq!(expect(&site, &["enqueue", "probe.fatal", r#""no""#, "--wait"], 1, "is dead: no").stdout, "");
    let late = ["enqueue", "probe", "--id", "late", "--delay", "1h", "--wait"];
    expect(&site, &[&late[..], &["--wait-timeout", "50ms"]].concat(), 3, "it is scheduled");

    let mut waiter = site.start(&late);
    waiter.await_log("has this job already");
    site.ok(&["job", "cancel", "late"]);
    let ran = waiter.finish();
    assert!(ran.code == Some(1) && ran.stderr.contains("is cancelled"), "{ran:?}");
}

fn each_flag_reaches_the_handler_and_a_known_id_changes_nothing(store: Store) {
    let site = Site::new(store);
    site.configure("[partition.mail]");
    site.plugin("probe", "probe-wasip1");
    let flags =
        "enqueue probe.info --id j --queue mail --group g --max-attempts 7 --priority -2 --timeout 1m --header k=a=b";
    assert_eq!(site.ok(&flags.split(' ').collect::<Vec<_>>()), "j\n");
    assert_eq!(site.json(&["enqueue", "probe.info", "--id", "j"]), [json!({"id": "j", "duplicate": true})]);
    site.drain();
    let job = site.job("j");
    assert_eq!((&job["priority"], &job["timeout"]), (&json!(-2), &json!("1m")));
    let seen = ["id", "task", "queue", "group", "max_attempts", "headers"].map(|field| &job["result"][field]);
    assert_eq!(json!(seen), json!(["j", "probe.info", "mail", "g", 7, {"k": "a=b"}]));
}

on_every_store!(
    the_exit_status_of_a_wait_tells_how_it_ended,
    each_flag_reaches_the_handler_and_a_known_id_changes_nothing
);

#[test]
fn it_warns_when_no_node_would_run_the_job() {
    let site = Site::new(Store::Sqlite);
    site.plugin("math", "math");
    expect(&site, &["enqueue", "math.add"], 0, "no live node serves queue \"default\"");
    let _node = site.node("a");
    expect(&site, &["enqueue", "math.add", "--queue", "defualt"], 0, "did you mean `default`?");
    expect(&site, &["enqueue", "math.ad"], 0, "did you mean `math.add`?");
    assert_eq!(site.run(&["enqueue", "math.add"]).stderr, "");
}

#[test]
fn a_bad_job_is_refused_with_its_cause_before_any_store_is_touched() {
    let site = Site::new(Store::Sqlite);
    site.configure("[limits]\npayload = \"1KiB\"");
    let (long, large) = ("x".repeat(257), "x".repeat(1025));
    for (args, cause) in [
        (&["a.b", "{oops"][..], "the payload is not JSON"),
        (&["a b"], "plugin.task"),
        (&["a.b", "--delay", "10"], "is not a duration"),
        (&["a.b", "--wait-timeout", "1s"], "--wait"),
        (&["a.b", "--group", &long], "limit of 256"),
        (&["a.b", "--payload-text", &large], "limit of 1024 (`limits.payload`)"),
    ] {
        expect(&site, &[&["enqueue"], args].concat(), 2, cause);
    }
    assert!(!site.path("thallo.db").exists());
    site.ok(&["enqueue", "a.b", "--group", &long[1..], "--payload-text", &large[1..]]);
}
