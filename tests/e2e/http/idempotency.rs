//! The `Idempotency-Key` of `POST /v1/jobs`.

use super::*;

fn a_resend_to_another_node_gets_the_first_answer_though_every_job_is_gone(store: Store) {
    let (site, _a, first) = serving_node(store, "[partition.default]\nqueues = [\"default\", \"other\"]");
    let (_b, second) = site.serve("b");
    let holder = first.post("/v1/jobs", json!({"task": "probe", "unique": "u", "delay": "1h"})).json(202)["id"].clone();
    // These are more jobs than one request to the store takes, and they go to two queues.
    let mut jobs = vec![json!({"task": "probe", "unique": "u"}), json!({"task": "probe", "id": "own"})];
    jobs.extend((0..1500).map(|n| json!({"task": "probe", "queue": if n % 10 == 0 { "other" } else { "default" }})));
    let send = |api: &Api| api.with("idempotency-key: order-7").post("/v1/jobs", json!(jobs)).json(202);

    let receipts = send(&first);
    assert_eq!(receipts[0], json!({"id": holder, "duplicate": true}));
    assert_eq!(receipts[1], json!({"id": "own", "duplicate": false}));
    await_count(&first, "succeeded", 1501);
    let mut ids = column(&receipts, "id");
    ids.sort_unstable();
    let stored = json!(site.jobs(&[]));
    let mut stored = column(&stored, "id");
    stored.sort_unstable();
    assert_eq!(ids, stored);

    assert_eq!(first.post("/v1/bulk/delete?task=probe", "").json(200)["count"], 1502);
    assert_eq!(send(&second), receipts);
    assert_eq!(site.jobs(&[]), [] as [Value; 0]);
}

fn sendings_that_race_make_one_job_and_each_can_wait_for_it(store: Store) {
    let (site, _a, first) = serving_node(store, "");
    let (_b, second) = site.serve("b");
    let send = |api: &Api| api.with("idempotency-key: k").post("/v1/jobs?wait=2m", json!({"task": "probe"})).json(200);
    let answers = std::thread::scope(|scope| {
        [&first, &second, &first, &second].map(|api| scope.spawn(|| send(api))).map(|sent| sent.join().unwrap())
    });
    let [job] = &site.jobs(&[])[..] else { panic!("there is not one job") };
    assert!(answers.iter().all(|answer| answer["id"] == job["id"] && answer["result"] == "main"), "{answers:?}");
}

fn a_key_that_is_used_for_another_body_is_refused_and_stores_nothing(store: Store) {
    let (site, _node, api) = serving_node(store, "");
    let keyed = api.with("idempotency-key: k");
    // A request that is refused does not use up its key.
    keyed.post("/v1/jobs", json!({"task": "a b"})).refuses(400, "invalid", "plugin.task");
    keyed.post("/v1/jobs", json!({"task": "probe", "payload": 1})).json(202);
    for other in [json!({"task": "probe", "payload": 2}), json!([{"task": "probe", "queue": "z"}, {"task": "probe"}])] {
        keyed.post("/v1/jobs", other).refuses(409, "conflict", "Idempotency-Key");
    }
    for key in ["", "a b", "é", &"k".repeat(257)] {
        let sent = api.with(&format!("idempotency-key: {key}")).post("/v1/jobs", json!({"task": "probe"}));
        sent.refuses(400, "invalid", "1 to 256 visible ASCII");
    }
    assert_eq!(site.jobs(&[]).len(), 1);
    api.with("idempotency-key: K").post("/v1/jobs", json!({"task": "probe", "payload": 1})).json(202);
    assert_eq!(site.jobs(&[]).len(), 2);
}

on_every_store!(
    a_resend_to_another_node_gets_the_first_answer_though_every_job_is_gone,
    sendings_that_race_make_one_job_and_each_can_wait_for_it,
    a_key_that_is_used_for_another_body_is_refused_and_stores_nothing,
);
