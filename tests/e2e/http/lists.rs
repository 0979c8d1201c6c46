//! Pages of jobs, errors and groups.

use super::*;

/// Every page's ids. `between` runs after each page.
fn pages(api: &Api, query: &str, mut between: impl FnMut()) -> Vec<Vec<String>> {
    let (mut pages, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("/v1/jobs?{query}{cursor}")).json(200);
        pages.push(column(&page["jobs"], "id").into_iter().map(String::from).collect());
        let Some(next) = page["next"].as_str() else { return pages };
        cursor = format!("&cursor={next}");
        between();
    }
}

fn pages_hold_each_job_once_while_newer_ones_arrive(store: Store) {
    let (_site, _node, api) = serving_node(store, "");
    let mut ids = Vec::new();
    for (kind, fields) in [
        ("done", json!({})),
        ("dead", json!({"task": "probe.fatal", "payload": "no"})),
        ("later", json!({"delay": "1h"})),
        ("ready", json!({"queue": "idle"})),
        ("grouped", json!({"queue": "other", "group": "g"})),
    ] {
        let jobs = (0..23).map(|number| {
            let mut job = json!({"task": "probe", "id": format!("{kind}-{number}")});
            job.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            job
        });
        let receipts = api.post("/v1/jobs", Value::from_iter(jobs)).json(202);
        ids.extend(column(&receipts, "id").into_iter().map(String::from));
    }
    await_count(&api, "succeeded", 23);
    await_count(&api, "dead", 23);
    let newer = || drop(api.post("/v1/jobs?wait=2m", json!({"task": "probe.echo"})).json(200));
    let found = pages(&api, "limit=7&task=probe", newer);
    assert!(found.iter().all(|page| page.len() <= 7));
    let mut found: Vec<_> = found.concat().into_iter().filter(|id| id.contains('-')).collect();
    found.sort();
    ids.sort();
    assert_eq!(found, ids);
    let newest_first: Vec<_> = (0..23).rev().map(|number| format!("ready-{number}")).collect();
    assert_eq!(pages(&api, "limit=5&queue=idle&state=READY,dead", || {}).concat(), newest_first);
    api.get("/v1/jobs?cursor=abc").refuses(400, "invalid", "earlier answer");
    api.get("/v1/jobs?limit=0").refuses(400, "invalid", "from 1 to 1000");
    api.get("/v1/jobs?state=daed").refuses(400, "invalid", "did you mean `dead`?");
}

fn a_search_reads_a_bounded_stretch_and_says_where_to_go_on(store: Store) {
    let (_site, _node, api) = serving_node(store, "");
    let filler = json!({"task": "probe", "queue": "idle", "group": "long"});
    api.post("/v1/jobs", json!({"task": "probe", "queue": "idle", "id": "found", "payload": "a needle"})).json(202);
    for _ in 0..2 {
        api.post("/v1/jobs", json!(vec![&filler; 5100])).json(202);
    }
    assert_eq!(pages(&api, "contains=needle", || {}), [vec![], vec!["found"]]);
    let longest = api.get("/v1/groups/longest").json(200);
    let group = json!({"queue": "idle", "group": "long", "length": 10_000, "longer": true, "head": null});
    assert_eq!(longest, json!({"groups": [group], "partial": true}));
}

fn dead_jobs_are_grouped_by_error_and_retried_by_it(store: Store) {
    let (_site, _node, api) = serving_node(store, "");
    let fatal = |error: String| json!({"task": "probe.fatal", "payload": error});
    let jobs = (0..5).map(|user| format!("user {user} is unknown")).chain(["HTTP 503".into()]).map(fatal);
    api.post("/v1/jobs?wait=2m", Value::from_iter(jobs)).json(200);
    let errors = &api.get("/v1/errors").json(200)["errors"];
    assert_eq!(column(errors, "cause"), ["user # is unknown", "HTTP 503"]);
    assert_eq!([&errors[0]["count"], &errors[1]["count"]], [5, 1]);
    api.post("/v1/queues/default/pause", "").json(200);
    let retry = "/v1/bulk/retry?cause=user+%23+is+unknown";
    assert_eq!(api.post(&format!("{retry}&dry_run=true"), "").json(200)["count"], 5);
    await_count(&api, "dead", 6);
    assert_eq!(api.post(retry, "").json(200)["count"], 5);
    await_count(&api, "ready", 5);
    api.post("/v1/bulk/delete", "").refuses(400, "invalid", "say which jobs");
    api.post("/v1/bulk/delete?state=dead&tsak=other", "").refuses(400, "invalid", "did you mean `task`?");
    api.post("/v1/bulk/delete?contains=", "").refuses(400, "invalid", "cannot be empty");
    api.post("/v1/bulk/retry?state=ready", "").refuses(400, "invalid", "cannot be retried");
    await_count(&api, "dead", 1);
}

fn a_bulk_change_with_ids_takes_only_those_of_them_that_still_match(store: Store) {
    let (site, _node, api) = serving_node(store, "");
    let add = |ids: &[&str]| {
        let jobs = ids.iter().map(|id| json!({"task": "probe", "queue": "idle", "id": id}));
        api.post("/v1/jobs", Value::from_iter(jobs)).json(202);
    };
    let delete = "/v1/bulk/delete?state=ready";
    add(&["a", "b", "c"]);
    let found = api.post(&format!("{delete}&dry_run=true&list=true"), "").json(200);
    assert_eq!(found, json!({"count": 3, "ids": ["c", "b", "a"]}));
    add(&["d"]);
    api.post("/v1/jobs/b/cancel", "").json(200);
    for wrong in [json!({"ids": null}), json!({"id": ["a"]}), json!(["a"])] {
        api.post(delete, wrong).refuses(400, "invalid", "");
    }
    assert_eq!(api.post(delete, json!({"ids": []})).json(200), json!({"count": 0}));
    assert_eq!(api.post(delete, json!({"ids": found["ids"]})).json(200), json!({"count": 2}));
    assert_eq!(column(&site.jobs(&[]).into(), "id"), ["d", "b"]);
}

fn the_halted_and_the_longest_groups_are_listed_with_their_heads(store: Store) {
    let (_site, _node, api) = serving_node(store, "[partition.default]\non_dead = \"halt\"");
    let mut jobs = vec![
        json!({"task": "probe.fatal", "payload": "no", "group": "halted", "id": "culprit"}),
        json!({"task": "probe.fatal", "payload": "alone"}),
        json!({"task": "probe.retry_after", "payload": 3_600_000, "group": "slow"}),
    ];
    jobs.extend(["halted", "halted", "slow", "slow", "slow"].map(|group| json!({"task": "probe", "group": group})));
    api.post("/v1/jobs", json!(jobs)).json(202);
    await_count(&api, "dead", 2);
    await_count(&api, "retrying", 1);
    let head = json!({"id": "culprit", "task": "probe.fatal", "state": "dead", "error": "no"});
    let halted = json!({"queue": "default", "group": "halted", "length": 3, "longer": false, "head": head});
    assert_eq!(api.get("/v1/groups/halted").json(200), json!({"groups": [halted], "partial": false}));
    let longest = &api.get("/v1/groups/longest").json(200)["groups"];
    assert_eq!((&longest[0]["length"], &longest[0]["head"]["state"]), (&json!(4), &json!("retrying")));
    assert_eq!(longest[1], halted);
    api.send("DELETE", "/v1/jobs/culprit", "").json(200);
    await_count(&api, "succeeded", 2);
    assert_eq!(api.get("/v1/groups/halted").json(200)["groups"], json!([]));
}

on_every_store!(
    pages_hold_each_job_once_while_newer_ones_arrive,
    a_search_reads_a_bounded_stretch_and_says_where_to_go_on,
    dead_jobs_are_grouped_by_error_and_retried_by_it,
    a_bulk_change_with_ids_takes_only_those_of_them_that_still_match,
    the_halted_and_the_longest_groups_are_listed_with_their_heads,
);
