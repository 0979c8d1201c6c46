//! What a claim takes, and what a settlement leaves.

use thallo_core::job::{AttemptCounts, AttemptHistory, State};
use thallo_core::store::{Claim, MAX_REQUEST_BYTES, PriorityClass, Settlement, TaskSet, Transition};

use crate::harness::*;

async fn claims_go_by_priority_with_parked_jobs_before_plain_ones(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("parked").await;
    node.claim(1).await;
    node.settle("parked", Transition::Park(name(TASK))).await;
    for (list, priority) in [("least", i32::MIN), ("low", -1), ("b a", 0), ("high higher", 1), ("most", i32::MAX)] {
        shard.add_with(list, json!({"priority": priority})).await;
    }
    assert_eq!(node.claim(2).await, "most high");
    assert_eq!(node.claim(10).await, "higher parked b a low least");
}

async fn a_claim_is_exhausted_only_if_it_took_all_there_was(shard: Shard) {
    let mut node = shard.node("n").await;
    assert!(node.exchange(vec![], up_to(1)).await.exhausted);
    assert!(!node.look().await.exhausted);
    assert!(!node.exchange(vec![], Claim::Exclusive(name("a"))).await.exhausted);
    shard.add("a b c").await;
    assert!(!node.exchange(vec![], up_to(2)).await.exhausted);
    assert!(node.exchange(vec![], up_to(2)).await.exhausted);
}

async fn a_claim_is_capped_by_bytes_but_takes_at_least_one_job(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add_with("a b", json!({"payload_text": "x".repeat(MAX_REQUEST_BYTES + 1)})).await;
    shard.add_with("c", json!({"priority": -1})).await;
    for expected in ["a", "b"] {
        let reply = node.exchange(vec![], up_to(10)).await;
        assert_eq!((&*claimed(&reply), reply.exhausted), (expected, false));
    }
    assert_eq!(node.claim(10).await, "c");
}

async fn only_a_claim_that_names_its_task_takes_a_parked_job(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("a b").await;
    node.claim(2).await;
    node.settle("a", Transition::Park(name("mail.send"))).await;
    node.settle("b", Transition::Park(name("mail.send_all"))).await;
    let parked = shard.get("a").await;
    assert_eq!((parked.state, parked.at), (State::Parked, None));
    assert_eq!(node.claim(10).await, "");
    let claim = Claim::UpTo { count: 10, tasks: tasks(&["mail.send", TASK, "mail.send"]) };
    assert_eq!(claimed(&node.exchange(vec![], claim).await), "a");
    assert_eq!(shard.census().await, "1 running, 1 parked");
}

async fn a_claim_for_a_whole_plugin_takes_its_parked_jobs_but_for_the_excepted_tasks(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("a b c d e f").await;
    node.claim(6).await;
    let tasks = ["mail.send", "mail.send_all", "mail.-", "mail-x.send", "mailer.send", "mail.send_all"];
    for (id, task) in ["a", "b", "c", "d", "e", "f"].into_iter().zip(tasks) {
        node.settle(id, Transition::Park(name(task))).await;
    }
    let tasks = TaskSet { named: vec![], plugins: vec![name("mail")], except: vec![name("mail.send")] };
    let claim = |count| Claim::UpTo { count, tasks: tasks.clone().into() };
    assert_eq!(claimed(&node.exchange(vec![], claim(2)).await), "c b");
    assert_eq!(claimed(&node.exchange(vec![], claim(10)).await), "f");
    assert_eq!(shard.census().await, "3 running, 3 parked");
}

async fn released_jobs_go_to_the_front_in_their_order(shard: Shard) {
    let mut node = shard.node("n").await;
    for priority in [0, 7] {
        let class = PriorityClass { priority, exclusive: false };
        let [a, b, c, d] = ["a", "b", "c", "d"].map(|id| format!("{id}{priority}"));
        shard.add_with(&format!("{a} {b} {c} {d}"), json!({"priority": priority})).await;
        node.claim(3).await;
        for list in [c.clone(), format!("{a} {b}")] {
            let releases = settlements(&list, Transition::Release).into_iter();
            node.settle_all(releases.map(|release| Settlement { class, ..release }).collect()).await;
        }
        assert_eq!(node.drain().await, format!("{a} {b} {c} {d}"));
    }
}

async fn a_job_that_runs_alone_is_announced_and_claimed_only_by_id(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add_with("later", json!({"exclusive": "cluster"})).await;
    shard.add_with("sooner", json!({"exclusive": "partition", "priority": 1})).await;
    shard.add("plain").await;
    assert_eq!(shard.census().await, "3 ready");
    assert_eq!(claimed(&node.exchange(vec![], Claim::Exclusive(name("plain"))).await), "");

    let reply = node.exchange(vec![], up_to(10)).await;
    assert_eq!((&*claimed(&reply), reply.exhausted, reply.first_exclusive), ("plain", true, Some(name("sooner"))));
    for expected in ["sooner", ""] {
        let reply = node.exchange(vec![], Claim::Exclusive(name("sooner"))).await;
        assert_eq!((&*claimed(&reply), reply.first_exclusive), (expected, Some(name("later"))));
    }
}

async fn a_settlement_can_move_a_job_to_the_lane_of_those_that_run_alone(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("a").await;
    node.claim(1).await;
    let suspect = Settlement {
        class: PriorityClass { priority: 0, exclusive: true },
        ..settlement(&name("a"), Transition::Release)
    };
    let reply = node.exchange(vec![suspect], up_to(1)).await;
    assert_eq!((&*claimed(&reply), reply.first_exclusive), ("", Some(name("a"))));
}

async fn a_record_stays_until_a_settlement_replaces_it(shard: Shard) {
    let mut node = shard.node("n").await;
    let (counts, history) = (
        AttemptCounts { attempts: 70_000, crashes: 2, conflicts: 0 },
        AttemptHistory { error: Some("no".into()), ..AttemptHistory::default() },
    );
    shard.add("a").await;
    node.claim(1).await;
    let release =
        Settlement { record: Some((counts, history.clone()).into()), ..settlement(&name("a"), Transition::Release) };
    let again = node.exchange(vec![release], up_to(1)).await.claimed.remove(0);
    assert_eq!((again.counts, &again.record.unwrap().1), (counts, &history));

    let at = shard.now() - HOUR;
    node.settle_all(vec![Settlement { at, ..settlement(&name("a"), Transition::Succeed) }]).await;
    let job = shard.get("a").await;
    assert_eq!((job.state, job.at, job.counts, job.history), (State::Succeeded, Some(at), counts, history));
}

async fn a_running_job_shows_its_holder_and_when_it_was_claimed(shard: Shard) {
    let mut node = shard.node("n").await;
    shard.add("a b").await;
    let before = shard.snapshot().await.unwrap().now;
    node.claim(1).await;
    let after = shard.snapshot().await.unwrap().now;
    let loaded: Vec<_> = shard.load(&shard.queue, &ids("a b")).await.unwrap().into_iter().flatten().collect();
    assert_eq!((&loaded[0].holder, &loaded[1].holder), (&Some(node.id()), &None));
    assert!((before..=after).contains(&loaded[0].job.at.unwrap()));
    assert_eq!(shard.list(State::Running).await, ids("a"));
}

async fn processes_that_claim_at_once_never_share_a_job(shard: Shard) {
    let all = numbered("j", 600);
    shard.add(&all).await;
    let claims = ["x", "y", "z"].map(async |name| {
        let (mut node, mut taken) = (shard.reopened().await.node(name).await, Vec::new());
        while let batch = ids(&node.claim(7).await)
            && !batch.is_empty()
        {
            taken.extend(batch);
        }
        taken
    });
    assert_eq!(sorted(futures_util::future::join_all(claims).await.concat()), sorted(ids(&all)));
}

async fn only_jobs_that_wait_for_a_worker_count_as_claimable(shard: Shard) {
    let count_claimable = async |up_to| shard.count_claimable(&shard.queue, up_to).await.unwrap();
    shard.add("plain deleted").await;
    shard.add_with("head behind", json!({"group": "g", "priority": 1})).await;
    shard.add_with("low", json!({"priority": -1})).await;
    shard.add_with("alone", json!({"exclusive": "cluster"})).await;
    shard.add_with("later", json!({"delay": "1h"})).await;
    shard.amend(&shard.queue, &[(name("deleted"), DELETE)]).await.unwrap();
    assert_eq!((count_claimable(10).await, count_claimable(2).await), (3, 2));
    shard.node("n").await.claim(10).await;
    assert_eq!(count_claimable(10).await, 0);
}

on_every_store![
    only_jobs_that_wait_for_a_worker_count_as_claimable,
    claims_go_by_priority_with_parked_jobs_before_plain_ones,
    a_claim_is_exhausted_only_if_it_took_all_there_was,
    a_claim_is_capped_by_bytes_but_takes_at_least_one_job,
    only_a_claim_that_names_its_task_takes_a_parked_job,
    a_claim_for_a_whole_plugin_takes_its_parked_jobs_but_for_the_excepted_tasks,
    released_jobs_go_to_the_front_in_their_order,
    a_job_that_runs_alone_is_announced_and_claimed_only_by_id,
    a_settlement_can_move_a_job_to_the_lane_of_those_that_run_alone,
    a_record_stays_until_a_settlement_replaces_it,
    a_running_job_shows_its_holder_and_when_it_was_claimed,
    processes_that_claim_at_once_never_share_a_job,
];
