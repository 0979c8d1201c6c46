//! Nothing accepted is lost, and a job is settled once, whatever becomes of its node.

use std::collections::BTreeSet;
use std::time::Duration;

use thallo_core::cluster::MemberId;
use thallo_core::store::{Claim, Exchange, Heartbeat, Holder, IfMissing, LeaseAction};

use super::*;

fn a_killed_nodes_jobs_run_elsewhere_with_no_attempt_spent(store: Store) {
    let site = site_with_probe(store, SHORT_LEASE);
    make_work_slow(&site);
    site.enqueue_all(vec![work(); 50]);
    let node = site.node("a");
    site.await_count("running", 50);
    node.kill();
    make_work_quick(&site);
    let _successor = site.node("b");
    assert!(await_first_attempt_successes(&site, 50).iter().all(|job| job["node"] == "b"));
}

fn every_job_ends_though_nodes_are_stopped_or_killed_at_fifty_moments(store: Store) {
    let site = site_with_probe(store, &format!("{SHORT_LEASE}[partition.default]\nconcurrency = 8"));
    let job = |n: u32| json!({"task": "probe.sleep", "payload": 10, "group": n.is_multiple_of(2).then(|| (n % 40).to_string())});
    let (mut accepted, mut random) = (BTreeSet::new(), fastrand::Rng::with_seed(1));
    let (mut nodes, mut signalled) = (vec![site.node("first")], Vec::new());
    for _ in 0..50 {
        accepted.extend(site.enqueue_all((0..60).map(job)));
        let mut node = site.start(&["run"]);
        // One node in five is not waited for, and so may get its signal while it starts.
        if random.u8(..5) > 0 {
            node.await_log(" ready ");
        }
        nodes.push(node);
        std::thread::sleep(Duration::from_millis(random.u64(..60)));
        let victim = nodes.swap_remove(random.usize(..nodes.len()));
        victim.signal(if random.bool() { Signal::KILL } else { Signal::TERM });
        signalled.push(victim);
    }
    assert!(site.count("succeeded") > 0, "no node ran a job");
    signalled.into_iter().for_each(|node| drop(node.finish()));
    site.configure(SHORT_LEASE);
    nodes.push(site.node("last"));
    until("every job has ended", || site.count("succeeded") + site.count("dead") == accepted.len() as u64);

    let jobs = site.jobs(&[]);
    assert_eq!(jobs.len(), accepted.len());
    assert_eq!(jobs.iter().map(|job| job["id"].as_str().unwrap().to_owned()).collect::<BTreeSet<_>>(), accepted);
    for job in jobs {
        let was_unlucky = job["error"].as_str().is_some_and(|error| error.contains("nodes died"));
        assert!(job["state"] == "succeeded" && job["attempt"] == 1 || was_unlucky, "{job}");
    }
}

fn crashes_do_not_count_against_jobs_that_were_claimed_and_never_started(store: Store) {
    let site = site_with_probe(store, &format!("{SHORT_LEASE}[partition.default]\nconcurrency = 1"));
    site.enqueue_all(vec![json!({"task": "probe"}); 3]);
    // Six members in turn claim the jobs and die. Five crashes that count would make a job dead.
    block_on(async {
        let url = site.url.replace("sqlite:", &format!("sqlite:{}", site.path("").display()));
        let store = thallo_core::store::Store::open(&(*url).into(), IfMissing::Fail).await.unwrap();
        site.ok(&["queue", "pause", "default"]);
        let _reaper = site.node("reaper");
        let status = store.snapshot().await.unwrap().members.remove(0).status;
        for number in 1..=6 {
            let member = MemberId::new("lost", number);
            let beat =
                |lease| Heartbeat { member: member.clone(), lease, status: status.clone(), revoke: vec![], swap: None };
            store.heartbeat(&beat(LeaseAction::Take), None).await.unwrap();
            let holder = Holder { member: member.clone(), partition: Default::default() };
            let (queue, claim) = (Default::default(), Claim::UpTo { count: 3, tasks: Default::default() });
            let request = Exchange {
                holder,
                queue,
                sequence: 1,
                settlements: vec![],
                claim,
                leader: None,
                rate_period: None,
                per_tenant: Default::default(),
                turn_size: 1,
            };
            assert_eq!(store.exchange(&request).await.unwrap().claimed.len(), 3);
            store.heartbeat(&beat(LeaseAction::GiveUp), None).await.unwrap();
            site.await_count("running", 0);
        }
        site.ok(&["queue", "resume", "default"]);
        await_first_attempt_successes(&site, 3);
    });
}

on_every_store!(
    crashes_do_not_count_against_jobs_that_were_claimed_and_never_started,
    a_killed_nodes_jobs_run_elsewhere_with_no_attempt_spent,
    every_job_ends_though_nodes_are_stopped_or_killed_at_fifty_moments,
);

#[test]
fn a_settlement_that_arrives_after_another_node_took_the_job_is_refused() {
    let site = site_with_probe(Store::Redis, SHORT_LEASE);
    let proxy = Proxy::to(site.redis.as_ref().unwrap().port());
    make_work_quick(&site);
    let mut late = site.node_with("late", &["--store", &format!("redis://127.0.0.1:{}", proxy.port())]);
    proxy.delay_from("\"main\"");
    let id = site.enqueue(work());
    site.await_state(&id, "running");
    until("its lease has run out", || site.status()["nodes"] == json!([]));

    make_work_slow(&site);
    let _successor = site.node("successor");
    let taken =
        eventually("the successor holds the job", || Some(site.job(&id)).filter(|job| job["node"] == "successor"));
    proxy.set(Flow::Open);
    late.await_log("lease was revoked");
    until("it has joined again", || site.status()["nodes"].as_array().unwrap().len() == 2);
    assert_eq!(site.job(&id), taken);
}
