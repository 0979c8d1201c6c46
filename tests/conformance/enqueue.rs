//! Accepting jobs, and reading them back.

use thallo_core::Error;
use thallo_core::job::{AttemptCounts, AttemptHistory, NewJob, State};
use thallo_core::store::{
    DedupTombstones, Enqueue, MAX_REQUEST_BYTES, MAX_REQUEST_JOBS, REQUEST_MEMORY, Settlement, Store, Transition,
};

use crate::harness::*;

async fn an_accepted_job_is_there_for_another_process(shard: Shard) {
    let fields = json!({"payload": [1], "group": "g", "priority": -3, "timeout": "2s", "headers": {"k": "v"}});
    let (sent, now) = (shard.job("a", fields), shard.now());
    shard.enqueue(&Enqueue::new(shard.queue.clone(), vec![sent.clone()], now)).await.unwrap();

    let other = shard.reopened().await;
    let job = other.get("a").await;
    assert_eq!(job.spec, thallo_core::job::Spec { enqueued_at: now, ..sent.spec().clone() });
    assert_eq!(
        (job.state, job.at, job.counts, job.history),
        (State::Ready, None, AttemptCounts::default(), AttemptHistory::default())
    );
    assert_eq!(other.locate(&name("a")).await.unwrap(), Some(shard.queue.clone()));
    assert_eq!(other.locate(&name("b")).await.unwrap(), None);
}

async fn a_known_id_is_reported_and_changes_nothing(shard: Shard) {
    shard.add_with("a", json!({"payload": "first"})).await;
    shard.on("other").add("b").await;
    let jobs = ["a", "c", "b", "c"].map(|id| shard.job(id, json!({"payload": "second"})));
    assert_eq!(
        shard.enqueue(&shard.request(jobs.into())).await.unwrap().duplicates,
        [(0, name("a")), (2, name("b")), (3, name("c"))]
    );
    assert_eq!(shard.get("a").await.spec.payload, r#""first""#);
    assert_eq!(shard.states("a b c").await, "ready gone ready");
    assert_eq!(shard.census().await, "2 ready");
}

async fn an_id_is_known_until_its_tombstone_is_deleted(shard: Shard) {
    let send = async |list: &str, forget: &str| {
        let mut request = shard.request(ids(list).iter().map(|id| shard.job(id, json!({}))).collect());
        request.tombstones = Some(DedupTombstones { fence: None, forget: ids(forget), names: Vec::new() });
        listed(shard.enqueue(&request).await.unwrap().duplicates.iter().map(|(_, id)| id))
    };
    assert_eq!(send("a b", "").await, "");
    assert_eq!(shard.node("n").await.drain().await, "a b");
    shard.trim_all(FORGET_ALL).await;
    assert_eq!(send("", "a").await, "");
    assert_eq!(send("a b c", "").await, "b");
    assert_eq!(shard.states("a b c").await, "ready gone ready");
}

async fn a_fenced_request_needs_its_members_lease(shard: Shard) {
    let node = shard.node("n").await;
    let send = async |id: &str| {
        let mut request = shard.request(vec![shard.job(id, json!({}))]);
        request.tombstones = Some(DedupTombstones { fence: Some(node.id()), forget: Vec::new(), names: Vec::new() });
        shard.enqueue(&request).await
    };
    send("a").await.unwrap();
    node.die().await;
    assert!(matches!(send("b").await, Err(Error::Revoked)));
    assert_eq!(shard.states("a b").await, "ready gone");
}

async fn a_resent_request_adds_nothing_even_after_its_jobs_are_trimmed(shard: Shard) {
    shard.add("a").await;
    let request = shard.request(vec![shard.job("b", json!({})), shard.job("a", json!({}))]);
    for _ in 0..2 {
        assert_eq!(shard.enqueue(&request).await.unwrap().duplicates, [(1, name("a"))]);
    }
    assert_eq!(shard.node("n").await.drain().await, "a b");
    shard.trim_all(KEEP_NONE).await;
    assert_eq!(shard.enqueue(&request).await.unwrap().duplicates, [(1, name("a"))]);
    assert_eq!(shard.census().await, "");
}

async fn a_request_too_old_to_be_remembered_is_refused(shard: Shard) {
    let sent_at = shard.now() - REQUEST_MEMORY * 2;
    let request = Enqueue::new(shard.queue.clone(), vec![shard.job("a", json!({}))], sent_at);
    assert!(matches!(shard.enqueue(&request).await, Err(Error::Stale)));
    assert_eq!(shard.states("a").await, "gone");
}

async fn bytes_stay_bytes_through_a_delay_a_retry_death_and_a_manual_retry(shard: Shard) {
    let exact = r#"{"id":9007199254740993,"a":[],"b":{}}"#;
    let every_byte: Vec<u8> = (0..=255).collect();
    let base64 = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &every_byte);
    let mut node = shard.node("n").await;
    for (id, field, bytes) in [
        ("json", format!(r#""payload":{exact}"#), exact.as_bytes()),
        ("binary", format!(r#""payload_base64":"{base64}""#), &every_byte),
        ("empty", r#""payload_text":"""#.into(), b""),
    ] {
        let text = format!(r#"{{"id":"{id}","task":"{TASK}","delay":"20ms",{field}}}"#);
        shard.add_all(vec![NewJob::from_json(&text, 1024).unwrap()]).await;
        let history = AttemptHistory { result: Some(bytes.to_vec().into()), ..AttemptHistory::default() };
        for transition in
            [Transition::Retry(std::time::Duration::ZERO), Transition::Die { halt: false }, Transition::Succeed]
        {
            eventually("the job is claimed", async || {
                let job = node.exchange(vec![], up_to(1)).await.claimed.pop();
                job.map(|job| assert_eq!(job.record.unwrap().0.payload, bytes)).is_some()
            })
            .await;
            let record = Some((AttemptCounts::default(), history.clone()).into());
            node.settle_all(vec![Settlement { record, ..settlement(&name(id), transition) }]).await;
            shard.apply(id, retry_in(None)).await;
        }
        let job = shard.get(id).await;
        assert_eq!((job.state, &job.spec.payload[..], job.history), (State::Succeeded, bytes, history));
    }
}

async fn awkward_names_are_kept_apart(shard: Shard) {
    let names =
        ["a", "a b", " a", "a:ready", "{a}", "}{", "'\"\\", "*", "%s%d", "-1", "0", "ü日本🦀", &"x".repeat(250)];
    for (number, text) in names.into_iter().enumerate() {
        let queue = shard.on(text);
        let mut node = queue.node(&format!("n{number}")).await;
        node.holder.partition = name(text);
        let groups = [text, "\n", "\0", "\0a", "a\n", "a\nb\n", "a\0b", "a\0c"];
        let round = |round: &str| (0..groups.len()).map(|n| name(&format!("{text}{round}{n}"))).collect::<Vec<_>>();
        let (heads, tails) = (round(" "), round(":"));
        for (ids, fields) in [(&heads, json!({})), (&tails, json!({"priority": 1}))] {
            let jobs = ids.iter().zip(groups).map(|(id, group): (&thallo_core::job::JobId, _)| {
                let mut fields = fields.clone();
                fields["group"] = group.into();
                queue.job(id, fields)
            });
            queue.add_all(jobs.collect()).await;
        }
        assert_eq!(node.claim(100).await, listed(&heads));
        assert_eq!(sorted(node.resync().await), listed(&heads));
        node.settle_all(heads.iter().map(|id| settlement(id, Transition::Succeed)).collect()).await;
        assert_eq!(sorted(queue.list(State::Ready).await), listed(&tails));
        assert_eq!(node.drain().await, listed(&tails));
        assert_eq!(queue.get(&tails[2]).await.spec.options.group, Some(name("\0")));
        assert_eq!(shard.locate(&heads[0]).await.unwrap(), Some(name(text)));
        queue.trim_all(KEEP_NONE).await;
        assert_eq!(queue.census().await, "");
    }
}

async fn counts_name_every_queue_that_has_a_job(shard: Shard) {
    shard.on("b").add("1").await;
    shard.on("a").add("2").await;
    shard.on("a").apply("2", DELETE).await;
    let unused = shard.on("unused");
    unused.node("n").await.claim(1).await;
    unused.enqueue(&unused.request(vec![unused.job("1", json!({}))])).await.unwrap();
    let counts = shard.counts().await.unwrap();
    let ready: Vec<_> = counts.iter().map(|(queue, counts)| (&**queue, counts[State::Ready])).collect();
    assert_eq!(ready, [("b", 1)]);
}

async fn a_scan_pages_through_each_state_newest_first(shard: Shard) {
    let all = numbered("j", 2 * MAX_REQUEST_JOBS + 7);
    let newest_first = listed(ids(&all).iter().rev());
    shard.add(&all).await;
    assert_eq!(listed(&shard.list(State::Ready).await), newest_first);
    shard.node("n").await.drain().await;
    assert_eq!(listed(&shard.list(State::Succeeded).await), newest_first);
    assert_eq!(shard.list(State::Cancelled).await, []);
}

async fn a_scan_misses_no_job_while_others_move(shard: Shard) {
    shard.add(&numbered("plain", 2 * MAX_REQUEST_JOBS)).await;
    shard.add_to_group("g", &numbered("grouped", MAX_REQUEST_JOBS + 50)).await;
    let mut node = shard.node("n").await;
    let (mut seen, mut cursor) = (std::collections::HashSet::new(), None);
    loop {
        let page = Store::list(&shard, &shard.queue, State::Ready, cursor).await.unwrap();
        seen.extend(page.ids);
        let Some(next) = page.next else { break };
        cursor = Some(next);
        let batch = node.claim(100).await;
        node.settle(&batch, Transition::Succeed).await;
    }
    assert!(shard.list(State::Ready).await.iter().all(|id| seen.contains(id)));
}

async fn a_load_stops_when_its_reply_is_full(shard: Shard) {
    shard.add_with("a b c", json!({"payload_text": "x".repeat(MAX_REQUEST_BYTES)})).await;
    assert_eq!(shard.states("z a b c").await, "gone ready");
}

on_every_store![
    an_id_is_known_until_its_tombstone_is_deleted,
    a_fenced_request_needs_its_members_lease,
    an_accepted_job_is_there_for_another_process,
    a_known_id_is_reported_and_changes_nothing,
    a_resent_request_adds_nothing_even_after_its_jobs_are_trimmed,
    a_request_too_old_to_be_remembered_is_refused,
    bytes_stay_bytes_through_a_delay_a_retry_death_and_a_manual_retry,
    awkward_names_are_kept_apart,
    counts_name_every_queue_that_has_a_job,
    a_scan_pages_through_each_state_newest_first,
    a_scan_misses_no_job_while_others_move,
    a_load_stops_when_its_reply_is_full,
];
