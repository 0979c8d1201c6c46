//! Shows that the checker can find each kind of violation. Each is really caused, on a real node, and is recorded as in
//! any chaos run.

use serde_json::json;

use super::check;
use super::cluster::Cluster;
use super::history::History;
use super::redis::Replication;
use super::script::Script;
use super::violation::Kind;
use super::workload::{PlannedJob, send};

#[test]
fn the_checker_catches_a_planted_fault_of_each_kind() {
    let lasting = |name: &str, ms| PlannedJob {
        script: Script { ms, ..PlannedJob::plain(name).script },
        ..PlannedJob::plain(name)
    };
    let in_group = |name| PlannedJob { group: Some("g".into()), ..lasting(name, 1) };
    let (lost, twice, first, second) = (lasting("lost", 1), lasting("twice", 1), in_group("first"), in_group("second"));
    let (exclusive_job, intruder, mut parent) =
        (lasting("exclusive", 1500), lasting("intruder", 1500), lasting("parent", 1));
    parent.script.children = 3;
    let (holder, rival, blamed) = (lasting("holder", 1), lasting("rival", 1), lasting("blamed", 1));
    let cluster = Cluster::<Replication>::new();
    let site = &cluster.site;

    // The store gets the group's jobs in the wrong order, and is not told that one job is exclusive, or that two
    // share a unique key.
    let sent =
        [&lost, &twice, &second, &first, &exclusive_job, &intruder, &parent, &holder, &rival].map(PlannedJob::clone);
    send(&site.url, cluster.outbox.config(), [&sent[..]]);
    site.ok(&["job", "delete", "lost"]);
    site.drain();
    // One job is run again under the same id, and so counts twice. One follow-up gets a duplicate.
    site.ok(&["job", "delete", "twice"]);
    send(&site.url, cluster.outbox.config(), [std::slice::from_ref(&twice)]);
    site.enqueue(json!({"task": "witness", "queue": "everyone", "payload": parent.script.follow_ups().next()}));
    // One job is given three crashes and nine conflicts before it has ever been claimed.
    send(&site.url, cluster.outbox.config(), [std::slice::from_ref(&blamed)]);
    let (redis, status) = (&cluster.store.primary, format!("-{}\u{3}\u{9}", "\0".repeat(12)));
    let number: u64 =
        redis.query::<String>(&["HGET", "{thallo}:index", "blamed"]).lines().next().unwrap().parse().unwrap();
    redis.query::<()>(&["HSET", &format!("{{thallo}}:statuses:{}", number / 256), "blamed", &status]);
    site.drain();

    let mut planned_jobs = vec![
        lost,
        twice,
        first,
        second,
        PlannedJob { exclusive: Some("cluster"), ..exclusive_job },
        intruder,
        parent,
        blamed,
    ];
    planned_jobs.extend([holder, rival].map(|planned| PlannedJob { unique: Some("k".into()), ..planned }));
    let violations = check::all(&History::read(site, &cluster.store, planned_jobs));
    let mut caught: Vec<_> = violations.iter().map(|violation| (violation.kind, &*violation.subject)).collect();
    caught.dedup();
    // The duplicate may also make the `then` job look early.
    caught.retain(|(_, subject)| *subject != "parent/then");
    let planted = [
        (Kind::Lost, "lost"),
        (Kind::DoubleSettlement, "twice"),
        (Kind::GroupDisorder, "second"),
        (Kind::ExclusiveOverlap, "exclusive"),
        (Kind::Miscount, "twice"),
        (Kind::FollowUp, "parent/1"),
        (Kind::UniqueOverlap, "rival"),
        (Kind::UnfairCrash, "blamed"),
        (Kind::Starvation, "blamed"),
    ];
    assert_eq!(caught, planted, "{violations:#?}");
}

#[test]
fn the_checker_catches_a_tenant_that_passes_its_limits_and_takes_every_turn() {
    let of = |tenant: &str, name: String| PlannedJob {
        script: Script { ms: 100, ..PlannedJob::plain(&name).script },
        tenant: Some(tenant.into()),
        ..PlannedJob::plain(&name)
    };
    let mut planned_jobs: Vec<_> = (0..40).map(|number| of("greedy", format!("g{number}"))).collect();
    planned_jobs.push(of("starved", "s".into()));
    let cluster = Cluster::<Replication>::new();
    let site = &cluster.site;
    // The checker knows only `per_tenant`.
    site.ok(&["tenant", "limit", "everyone", "greedy", "--concurrency", "99", "--rate", "9999/s", "--weight", "99"]);
    send(&site.url, cluster.outbox.config(), [&planned_jobs[..]]);
    site.drain();
    let violations = check::all(&History::read(site, &cluster.store, planned_jobs));
    let caught: Vec<_> = violations.iter().map(|violation| (violation.kind, &*violation.subject)).collect();
    let planted =
        [(Kind::TenantConcurrency, "greedy"), (Kind::TenantRate, "greedy"), (Kind::TenantStarvation, "starved")];
    assert_eq!(caught, planted, "{violations:#?}");
}

#[test]
fn the_checker_catches_a_lost_signal_a_doubled_one_and_a_doubled_child() {
    let waiting = |name: &str, signals, calls| PlannedJob {
        script: Script { signals, calls, ..PlannedJob::plain(name).script },
        ..PlannedJob::plain(name)
    };
    let planned_jobs =
        vec![waiting("lost", 2, 0), waiting("doubled", 2, 0), waiting("caller", 0, 1), waiting("sound", 3, 3)];
    let cluster = Cluster::<Replication>::new();
    let site = &cluster.site;
    for (PlannedJob { script, .. }, signals) in planned_jobs.iter().zip([1, 2]) {
        site.enqueue(json!({"task": "witness", "queue": "everyone", "id": script.name, "payload": script}));
        (0..signals).for_each(|_| drop(site.ok(&["job", "signal", &script.name, "go", "0"])));
    }
    send(&site.url, cluster.outbox.config(), [&planned_jobs[2..]]);
    site.enqueue(json!({"task": "witness", "queue": "everyone", "payload": planned_jobs[2].script.called().next()}));
    site.drain();
    let violations = check::all(&History::read(site, &cluster.store, planned_jobs));
    let mut caught: Vec<_> = violations.iter().map(|violation| (violation.kind, &*violation.subject)).collect();
    caught.sort();
    let planted =
        [(Kind::Lost, "lost"), (Kind::Signal, "doubled"), (Kind::Signal, "lost"), (Kind::Call, "caller/called-1")];
    assert_eq!(caught, planted, "{violations:#?}");
}
