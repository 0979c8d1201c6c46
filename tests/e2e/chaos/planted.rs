//! Shows that the checker sees what it looks for. Each fault really happens, on real nodes, and is
//! recorded as in any run.

use serde_json::json;

use super::check::{self, Kind};
use super::history::History;
use super::rig::Rig;
use super::script::Script;
use super::workload::{Order, send};

#[test]
fn the_checker_catches_a_planted_fault_of_each_kind() {
    let lasting = |name: &str, ms| Order { script: Script { ms, ..Order::plain(name).script }, ..Order::plain(name) };
    let in_group = |name| Order { group: Some("g".into()), ..lasting(name, 1) };
    let (lost, twice, first, second) = (lasting("lost", 1), lasting("twice", 1), in_group("first"), in_group("second"));
    let (alone, intruder, mut parent) = (lasting("alone", 1500), lasting("intruder", 1500), lasting("parent", 1));
    parent.script.children = 3;
    let rig = Rig::new();
    let site = &rig.site;

    // The store gets the group's jobs in the wrong order, and is not told that one job is exclusive.
    let sent = [&lost, &twice, &second, &first, &alone, &intruder, &parent].map(Order::clone);
    send(&site.url, rig.outbox.config(), [&sent[..]]);
    site.ok(&["job", "delete", "lost"]);
    site.drain();
    // One job ends again under its id, and so counts twice. One follow-up gets a twin.
    site.ok(&["job", "delete", "twice"]);
    send(&site.url, rig.outbox.config(), [std::slice::from_ref(&twice)]);
    site.enqueue(json!({"task": "witness", "queue": "everyone", "payload": parent.script.follow_ups().next()}));
    site.drain();

    let orders = vec![lost, twice, first, second, Order { exclusive: Some("cluster"), ..alone }, intruder, parent];
    let violations = check::all(&History::read(&rig, orders));
    let mut caught: Vec<_> = violations.iter().map(|violation| (violation.kind, &*violation.subject)).collect();
    caught.dedup();
    // The twin may also make the `then` job look early.
    caught.retain(|(_, subject)| *subject != "parent/then");
    let planted = [
        (Kind::Lost, "lost"),
        (Kind::DoubleSettlement, "twice"),
        (Kind::GroupDisorder, "second"),
        (Kind::ExclusiveOverlap, "alone"),
        (Kind::Miscount, "twice"),
        (Kind::FollowUp, "parent/1"),
    ];
    assert_eq!(caught, planted, "{violations:#?}");
}
