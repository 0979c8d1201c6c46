//! `thallo job`

use super::*;

/// The sorted ids that `thallo job WORDS` prints.
fn ids(site: &Site, words: &str) -> String {
    let args: Vec<_> = std::iter::once("job").chain(words.split(' ')).collect();
    let mut ids: Vec<_> = site.json(&args).iter().map(|job| job["id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    ids.join(" ")
}

/// Makes a site with jobs in several states. Each job's id tells its state.
fn site_with_jobs(store: Store) -> Site {
    let site = Site::new(store);
    site.plugin("probe", "probe-wasip1");
    site.plugin("math", "math");
    site.enqueue_all([
        json!({"id": "dead1", "task": "probe.fatal", "payload": "no", "group": "g"}),
        json!({"id": "dead2", "task": "math.add"}),
        json!({"id": "done", "task": "probe.log", "payload": 2}),
        json!({"id": "later", "task": "probe", "delay": "1h", "group": "g"}),
        json!({"id": "parked", "task": "missing"}),
        json!({"id": "ready", "task": "probe", "queue": "other"}),
    ]);
    site.drain();
    site
}

fn filters_select_jobs(store: Store) {
    let site = site_with_jobs(store);
    let digest = site.job("dead2")["plugin_digest"].take();
    for (filters, expected) in [
        ("--state DEAD,Parked", "dead1 dead2 parked"),
        ("--queue other", "ready"),
        ("--task probe", "dead1 done later ready"),
        ("--task probe.log", "done"),
        ("--group g --state scheduled", "later"),
        (&format!("--digest {}", &digest.as_str().unwrap()[..8]), "dead2"),
        ("--since 1h --state dead", "dead1 dead2"),
        ("--since 2999-01-01T00:00:00Z", ""),
    ] {
        assert_eq!(ids(&site, &format!("list {filters}")), expected, "{filters}");
    }
    assert_eq!(
        expect(&site, &["job", "list", "--limit", "2", "--json"], 0, "more jobs match").stdout.lines().count(),
        2
    );
    expect(&site, &["job", "list", "--state", "ded"], 2, "did you mean `dead`?");
}

fn bulk_actions_change_exactly_the_jobs_that_a_dry_run_names(store: Store) {
    let site = site_with_jobs(store);
    for (action, named, then, left) in [
        ("retry --task probe", "dead1", "list --state ready", "dead1 ready"),
        ("cancel --queue default", "dead1 later parked", "list --state cancelled", "dead1 later parked"),
        ("delete --state cancelled,dead", "dead1 dead2 later parked", "list", "done ready"),
    ] {
        let before = site.jobs(&[]);
        assert_eq!(ids(&site, &format!("{action} --dry-run")), named);
        assert_eq!(site.jobs(&[]), before);
        assert_eq!(ids(&site, action), named);
        assert_eq!(ids(&site, then), left);
    }
    expect(&site, &["job", "delete"], 2, "required");
    expect(&site, &["job", "retry", "--state", "succeeded"], 2, "cannot be retried");
    expect(&site, &["job", "retry", "done"], 1, "is succeeded");
    expect(&site, &["job", "show", "dead1"], 1, "there is no job dead1");
}

fn a_bulk_action_reaches_thousands_of_jobs_once_each(store: Store) {
    let site = Site::new(store);
    site.enqueue_all(vec![json!({"task": "a.b"}); 2500]);
    for (action, state) in [("cancel", "ready"), ("retry", "cancelled"), ("delete", "ready")] {
        assert_eq!(site.ok(&["job", action, "--state", state]).lines().count(), 2500, "{action}");
        assert_eq!(site.count(state), 0);
    }
}

fn cancelling_a_running_job_frees_its_slot(store: Store) {
    let site = Site::new(store);
    site.configure("[partition.default]\nconcurrency = 1");
    site.plugin("probe", "probe-wasip1");
    let _node = site.node("a");
    let ids = site.enqueue_all([json!({"task": "probe.sleep", "payload": 600_000}), json!({"task": "probe"})]);
    site.await_state(&ids[0], "running");
    expect(&site, &["job", "delete", &ids[0]], 1, "cancel it first");
    site.ok(&["job", "cancel", &ids[0]]);
    site.await_state(&ids[0], "cancelled");
    site.await_state(&ids[1], "succeeded");
}

on_every_store!(
    filters_select_jobs,
    bulk_actions_change_exactly_the_jobs_that_a_dry_run_names,
    a_bulk_action_reaches_thousands_of_jobs_once_each,
    cancelling_a_running_job_frees_its_slot,
);

#[test]
fn show_prints_what_a_job_has_and_no_more() {
    let site = site_with_jobs(Store::Sqlite);
    let fields = |id| -> Vec<String> {
        site.ok(&["job", "show", id]).lines().filter_map(|line| Some(line.split_once(' ')?.0.to_owned())).collect()
    };
    assert_eq!(fields("ready"), ["id", "task", "queue", "state", "attempt", "waiting_for", "priority", "enqueued_at"]);
    assert!(site.ok(&["job", "show", "done"]).contains("attempt 1: INFO line 2"));
}

#[test]
fn what_a_guest_wrote_cannot_steer_a_terminal() {
    let site = Site::new(Store::Sqlite);
    site.plugin("probe", "probe-wasip1");
    let id = site.enqueue(json!({"task": "probe.fatal", "payload": "\u{1b}[2Jwiped", "group": "\u{1b}[31m"}));
    for shown in [site.drain(), site.ok(&["job", "list"]), site.ok(&["job", "show", &id])] {
        assert!(shown.contains("wiped") && !shown.contains('\u{1b}'), "{shown:?}");
    }
}
