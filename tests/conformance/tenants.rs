//! Tenants take turns, within their limits.

use std::collections::VecDeque;
use std::time::Duration;

use thallo_core::job::{JobId, State, Tenant};
use thallo_core::store::{
    Amendment, Claim, Exchange, MAX_REQUEST_BYTES, MAX_THROTTLE, PriorityClass, Settlement, TenantChange, TenantKey,
    TenantLimits, TenantOverrides, Transition,
};

use crate::harness::*;

on_every_store![
    tenants_and_jobs_with_none_take_turns_and_priority_orders_each_ones_own,
    a_new_tenant_is_in_the_next_claim_of_one_beside_a_flood,
    a_tenant_that_always_has_one_job_starves_nobody,
    a_turn_has_as_many_jobs_as_the_weight_also_across_claims,
    a_pool_that_fills_batches_gets_longer_turns,
    a_long_turn_ends_at_a_limit,
    concurrency_holds_over_all_nodes_and_a_dead_nodes_slots_come_back,
    a_rate_holds_only_its_tenant_for_as_long_as_the_cost,
    a_change_of_per_tenant_reaches_tenants_that_are_held,
    a_paused_tenants_jobs_wait_also_exclusive_ones,
    only_a_groups_head_takes_turns_and_a_held_head_holds_its_group,
    a_throttle_holds_its_tenant_for_at_most_an_hour_and_lifts_no_pause,
    a_throttle_with_no_tenant_holds_only_its_plugins_jobs_that_have_none,
    parked_jobs_obey_their_tenants_limits,
    a_parked_job_spends_no_rate_and_goes_to_the_claim_that_names_its_task,
    a_suspect_keeps_its_slot_while_it_waits_for_its_barrier,
    large_jobs_cost_no_tenant_its_turn,
    a_ready_job_that_an_update_has_enlarged_counts_with_its_new_size,
    a_long_line_keeps_its_order_whatever_leaves_it_and_comes_back,
    a_plugin_no_longer_stands_in_for_a_tenant_once_its_job_has_ended,
    thousands_of_tenants_each_get_one_job_before_any_gets_two,
    an_idle_tenant_leaves_nothing,
];

async fn add(shard: &Shard, tenant: &str, list: &str) {
    shard.add_with(list, json!({"tenant": tenant})).await;
}

async fn change(shard: &Shard, tenant: &str, change: TenantChange) {
    shard.change_tenant(&shard.queue, &name(tenant), change).await.unwrap();
}

fn at_once(count: u32) -> TenantLimits {
    TenantLimits { concurrency: count.try_into().ok(), rate: None }
}

fn rate(text: &str) -> TenantLimits {
    TenantLimits { concurrency: None, rate: Some(name(text)) }
}

async fn tenants_and_jobs_with_none_take_turns_and_priority_orders_each_ones_own(shard: Shard) {
    add(&shard, "a", "a1 a2 a3").await;
    shard.add_with("a_low", json!({"tenant": "a", "priority": -1})).await;
    shard.add_with("a_high", json!({"tenant": "a", "priority": 9})).await;
    shard.add("n1 n2").await;
    add(&shard, "b", "b1").await;
    assert_eq!(sorted(shard.list(State::Ready).await), "a1 a2 a3 a_high a_low b1 n1 n2");
    assert_eq!(shard.node("n").await.drain().await, "a_high b1 n1 a1 n2 a2 a3 a_low");
}

async fn a_new_tenant_is_in_the_next_claim_of_one_beside_a_flood(shard: Shard) {
    add(&shard, "flood", &numbered("f", 3000)).await;
    let mut node = shard.node("n").await;
    for round in 0..3 {
        assert_eq!(node.claim(1).await, format!("f{round}"));
        let (id, tenant) = (format!("small{round}"), (round != 1).then_some("small"));
        shard.add_with(&id, json!({"tenant": tenant})).await;
        assert_eq!(node.claim(1).await, id);
    }
}

async fn a_tenant_that_always_has_one_job_starves_nobody(shard: Shard) {
    shard.add("n0 n1").await;
    let (mut node, mut order) = (shard.node("n").await, Vec::new());
    for round in 0..4 {
        if round % 2 == 0 {
            add(&shard, "chain", &format!("c{round}")).await;
        }
        order.push(node.claim(1).await);
    }
    add(&shard, "chain", "c4").await;
    shard.add("n2").await;
    order.push(node.claim(1).await);
    add(&shard, "chain", "c5").await;
    order.push(node.claim(1).await);
    assert_eq!(order.join(" "), "c0 n0 c2 n1 c4 n2");
}

async fn a_turn_has_as_many_jobs_as_the_weight_also_across_claims(shard: Shard) {
    let overrides = TenantOverrides { weight: 3.try_into().ok(), ..TenantOverrides::default() };
    change(&shard, "a", TenantChange::Limit { overrides, reset: false }).await;
    add(&shard, "a", &numbered("a", 7)).await;
    add(&shard, "b", "b0 b1 b2").await;
    let mut node = shard.node("n").await;
    assert_eq!([node.claim(2).await, node.claim(3).await, node.drain().await], ["a0 a1", "a2 b0 a3", "a4 a5 b1 a6 b2"]);
}

async fn a_pool_that_fills_batches_gets_longer_turns(shard: Shard) {
    add(&shard, "a", "a1 a2 a3").await;
    add(&shard, "b", "b1 b2 b3").await;
    shard.add("n1 n2 n3").await;
    let request = Exchange { turn_size: 2, ..shard.node("n").await.request(vec![], up_to(9)) };
    let claimed = shard.exchange(&request).await.unwrap().claimed;
    assert_eq!(Vec::from_iter(claimed.iter().map(|job| &*job.id)).join(" "), "a1 a2 b1 b2 n1 n2 a3 b3 n3");
}

async fn a_long_turn_ends_at_a_limit(shard: Shard) {
    let overrides = TenantOverrides { limits: rate("1/h"), ..TenantOverrides::default() };
    change(&shard, "b", TenantChange::Limit { overrides, reset: false }).await;
    add(&shard, "a", "a1 a2 a3 a4 a5").await;
    let mut node = shard.node("n").await;
    node.per_tenant = at_once(3);
    assert_eq!(node.claim(1).await, "a1");
    add(&shard, "b", "b1 b2").await;
    let request = Exchange { turn_size: 8, ..node.request(vec![], up_to(9)) };
    assert_eq!(claimed(&shard.exchange(&request).await.unwrap()), "a2 a3 b1");
}

async fn concurrency_holds_over_all_nodes_and_a_dead_nodes_slots_come_back(shard: Shard) {
    let (mut first, mut second) = (shard.node("x").await, shard.node("y").await);
    (first.per_tenant, second.per_tenant) = (at_once(2), at_once(2));
    add(&shard, "a", "a1 a2 a3 a4").await;
    shard.add("n1 n2 n3").await;
    assert_eq!(first.claim(1).await, "a1");
    let reply = second.exchange(vec![], up_to(9)).await;
    assert_eq!((&*claimed(&reply), reply.exhausted), ("n1 a2 n2 n3", true));
    assert_eq!(shard.count_claimable(&shard.queue, 9).await.unwrap(), 0);
    first.die().await;
    assert_eq!(second.claim(9).await, "");
    second.reap(&first.id()).await;
    assert_eq!(second.claim(9).await, "a1");
    second.settle("a2", Transition::Retry(HOUR)).await;
    assert_eq!(second.claim(9).await, "a3");
}

async fn a_rate_holds_only_its_tenant_for_as_long_as_the_cost(shard: Shard) {
    let mut node = shard.node("n").await;
    node.per_tenant = rate("100/m");
    shard.add_with("dear next", json!({"tenant": "a", "cost": 6000})).await;
    shard.add("n1 n2").await;
    let reply = node.exchange(vec![], up_to(9)).await;
    assert_eq!((&*claimed(&reply), reply.exhausted), ("dear n1 n2", true));
    assert!(reply.next_due.is_some_and(|wait| wait > HOUR - PATIENCE && wait <= HOUR));
    // The rate outlasts the tenant's last job.
    node.settle("dear", Transition::Succeed).await;
    shard.apply("next", DELETE).await;
    add(&shard, "a", "later").await;
    assert_eq!(node.claim(9).await, "");
    let overrides = TenantOverrides { limits: rate("100000/s"), weight: None };
    change(&shard, "a", TenantChange::Limit { overrides, reset: false }).await;
    eventually("a faster rate frees it", async || node.claim(9).await == "later").await;
}

async fn a_change_of_per_tenant_reaches_tenants_that_are_held(shard: Shard) {
    let mut node = shard.node("n").await;
    add(&shard, "a", "a1 a2 a3 a4").await;
    for (limits, expected) in [(at_once(1), "a1"), (at_once(1), ""), (at_once(2), "a2"), (at_once(0), "a3 a4")] {
        node.per_tenant = limits;
        assert_eq!(node.claim(9).await, expected);
    }
}

async fn a_paused_tenants_jobs_wait_also_exclusive_ones(shard: Shard) {
    let mut node = shard.node("n").await;
    node.per_tenant = at_once(1);
    add(&shard, "a", "a1 a2").await;
    shard.add_with("alone", json!({"tenant": "a", "exclusive": "cluster"})).await;
    shard.add_with("other", json!({"tenant": "b", "exclusive": "cluster"})).await;
    change(&shard, "a", TenantChange::Pause(None)).await;
    let reply = node.exchange(vec![], up_to(9)).await;
    assert_eq!((&*claimed(&reply), reply.first_exclusive, reply.next_due), ("", Some(name("other")), None));
    assert_eq!(claimed(&node.exchange(vec![], Claim::Exclusive(name("alone"))).await), "");
    change(&shard, "a", TenantChange::Resume).await;
    assert_eq!(node.claim(9).await, "a1");
    assert_eq!(claimed(&node.exchange(vec![], Claim::Exclusive(name("alone"))).await), "alone");
    node.settle("a1 alone", Transition::Succeed).await;
    change(&shard, "a", TenantChange::Pause(Some(Duration::from_millis(50)))).await;
    eventually("the pause ends", async || node.claim(9).await == "a2").await;
}

async fn only_a_groups_head_takes_turns_and_a_held_head_holds_its_group(shard: Shard) {
    shard.add_with("a1", json!({"tenant": "a", "group": "g"})).await;
    shard.add_with("b1", json!({"tenant": "b", "group": "g"})).await;
    add(&shard, "b", "b2").await;
    change(&shard, "a", TenantChange::Pause(None)).await;
    let mut node = shard.node("n").await;
    assert_eq!(node.drain().await, "b2");
    change(&shard, "a", TenantChange::Resume).await;
    assert_eq!(node.drain().await, "a1 b1");
}

async fn a_throttle_holds_its_tenant_for_at_most_an_hour_and_lifts_no_pause(shard: Shard) {
    let (mut node, key) = (shard.node("n").await, TenantKey::from(&name::<Tenant>("a")));
    add(&shard, "a", "a1 a2 a3").await;
    assert_eq!(node.claim(2).await, "a1 a2");
    change(&shard, "a", TenantChange::Pause(Some(5 * HOUR))).await;
    node.settle("a1", Transition::Throttle(9 * HOUR, name(PLUGIN))).await;
    node.settle("a2", Transition::Throttle(Duration::ZERO, name(PLUGIN))).await;
    let controls = shard.load_tenants(&shard.queue, &[key]).await.unwrap().remove(0).unwrap().tenant.controls;
    assert!((MAX_THROTTLE - PATIENCE..MAX_THROTTLE + PATIENCE).contains(&(controls.throttled_until - shard.now())));
    assert!(controls.paused_until > shard.now() + 4 * HOUR);
    change(&shard, "a", TenantChange::Resume).await;
    add(&shard, "b", "b1").await;
    assert_eq!(shard.node("other").await.drain().await, "b1");
    assert_eq!(shard.states("a1 a2 a3").await, "scheduled ready ready");
}

async fn a_throttle_with_no_tenant_holds_only_its_plugins_jobs_that_have_none(shard: Shard) {
    let (mut node, held) = (shard.node("n").await, numbered("j", 2500));
    shard.add("first").await;
    shard.add(&held).await;
    shard.add_with("mail", json!({"task": "mail.send"})).await;
    assert_eq!(node.claim(1).await, "first");
    node.settle("first", Transition::Throttle(HOUR, name("math"))).await;
    add(&shard, "a", "a1").await;
    assert_eq!(node.drain().await, "a1 mail");
    assert_eq!((shard.count(State::Ready).await, shard.count_claimable(&shard.queue, 9).await.unwrap()), (2500, 0));
    assert_eq!(shard.list(State::Ready).await.len(), 2500);
}

async fn parked_jobs_obey_their_tenants_limits(shard: Shard) {
    let mut node = shard.node("n").await;
    add(&shard, "a", "a1 a2 a3").await;
    assert_eq!(node.claim(9).await, "a1 a2 a3");
    node.settle("a1 a2 a3", Transition::Park(name("not.here"))).await;
    node.per_tenant = at_once(1);
    assert_eq!(node.claim(9).await, "");
    let reply = node.exchange(vec![], Claim::UpTo { count: 9, tasks: tasks(&["not.here"]) }).await;
    assert_eq!((&*claimed(&reply), reply.took_all_parked), ("a1", true));
}

async fn a_parked_job_spends_no_rate_and_goes_to_the_claim_that_names_its_task(shard: Shard) {
    let mut node = shard.node("n").await;
    change(
        &shard,
        "a",
        TenantChange::Limit { overrides: TenantOverrides { limits: rate("1/h"), weight: None }, reset: false },
    )
    .await;
    add(&shard, "a", "rare").await;
    add(&shard, "flood", &numbered("f", 9)).await;
    assert_eq!(node.claim(1).await, "rare");
    node.settle("rare", Transition::Park(name("not.here"))).await;
    let reply = node.exchange(vec![], Claim::UpTo { count: 1, tasks: tasks(&["not.here"]) }).await;
    assert_eq!(claimed(&reply), "rare");
}

async fn a_suspect_keeps_its_slot_while_it_waits_for_its_barrier(shard: Shard) {
    let mut node = shard.node("n").await;
    node.per_tenant = at_once(1);
    add(&shard, "a", "suspect next").await;
    assert_eq!(node.claim(9).await, "suspect");
    let class = PriorityClass { priority: 0, exclusive: true };
    let release = Settlement { class, ..settlement(&name("suspect"), Transition::Release) };
    let reply = node.exchange(vec![release], up_to(9)).await;
    assert_eq!((&*claimed(&reply), reply.first_exclusive), ("", Some(name("suspect"))));
    shard.apply("suspect", Amendment::Cancel).await;
    assert_eq!(node.claim(9).await, "next");
}

async fn large_jobs_cost_no_tenant_its_turn(shard: Shard) {
    let payload = "x".repeat(MAX_REQUEST_BYTES / 4);
    for (tenant, list) in [("a", "a1 a2"), ("b", "b1"), ("c", "c1"), ("d", "d1"), ("e", "e1")] {
        shard.add_with(list, json!({"tenant": tenant, "payload_text": payload})).await;
    }
    let mut node = shard.node("n").await;
    assert_eq!([node.claim(9).await, node.claim(9).await], ["a1 b1 c1 d1", "e1 a2"]);
}

async fn a_ready_job_that_an_update_has_enlarged_counts_with_its_new_size(shard: Shard) {
    let job = |id: &str, key: &str, payload: &str| {
        shard.job(id, json!({"tenant": "a", "unique": key, "debounce": "0s", "payload_text": payload}))
    };
    let (keys, large) = (["a", "b", "c", "d", "e"], "x".repeat(MAX_REQUEST_BYTES / 4));
    shard.debounce(keys.map(|key| job(key, key, "small")).into()).await;
    for key in keys {
        assert_eq!(shard.debounce(vec![job("update", key, &large)]).await, [(0, name(key))]);
    }
    let mut node = shard.node("n").await;
    assert_eq!([node.claim(9).await, node.claim(9).await], ["a b c d", "e"]);
}

/// Redis keeps a line in chunks, and the differential test has too few jobs to fill one.
async fn a_long_line_keeps_its_order_whatever_leaves_it_and_comes_back(shard: Shard) {
    let (mut rng, mut node) = (fastrand::Rng::with_seed(1), shard.node("n").await);
    let (mut line, mut added) = (VecDeque::<JobId>::new(), 0);
    for _ in 0..250 {
        let count = rng.usize(1..30);
        match rng.u8(..6) {
            0 | 1 => {
                let new: Vec<JobId> = (added..added + count).map(|number| name(&format!("j{number}"))).collect();
                add(&shard, "a", &listed(&new)).await;
                line.extend(new);
                added += count;
            }
            2 => {
                let first = rng.usize(..=line.len());
                let amendment = if rng.bool() { Amendment::Cancel } else { Amendment::Delete { unique: None } };
                let mut leaving: Vec<_> = line.drain(first..line.len().min(first + count)).collect();
                rng.shuffle(&mut leaving);
                let amendments: Vec<_> = leaving.into_iter().map(|id| (id, amendment.clone())).collect();
                shard.amend(&shard.queue, &amendments).await.unwrap();
            }
            3 => {
                let claimed = node.claim(count).await;
                assert_eq!(claimed, listed(line.iter().take(count)));
                node.settle(&claimed, Transition::Release).await;
            }
            4 => {
                let claimed = node.claim(count).await;
                assert_eq!(claimed, listed(&Vec::from_iter(line.drain(..count.min(line.len())))));
                node.settle(&claimed, Transition::Succeed).await;
            }
            _ => {
                assert_eq!(sorted(shard.list(State::Ready).await), sorted(line.clone().into()));
                let details = shard.load_tenants(&shard.queue, &[TenantKey::from("a".to_owned())]).await.unwrap();
                let first_jobs = details.into_iter().flatten().flat_map(|details| details.first_jobs);
                assert_eq!(listed(&Vec::from_iter(first_jobs)), listed(line.front()));
            }
        }
    }
    let copy = Shard::sqlite().await;
    node.die().await;
    crate::transfer::transfer(&shard, &copy).await;
    assert_eq!(copy.node("copy").await.drain().await, listed(&line));
    assert_eq!(shard.node("last").await.drain().await, listed(&line));
}

async fn a_plugin_no_longer_stands_in_for_a_tenant_once_its_job_has_ended(shard: Shard) {
    shard.add("first second").await;
    let mut node = shard.node("n").await;
    assert_eq!(node.claim(1).await, "first");
    node.settle("first", Transition::Throttle(HOUR, name(PLUGIN))).await;
    assert_eq!(node.claim(1).await, "");
    let stand_in = async || shard.load(&shard.queue, &ids("second")).await.unwrap().remove(0).unwrap().flow.tenant;
    assert_eq!(stand_in().await, Some(TenantKey::of_plugin(PLUGIN)));
    for amendment in [Amendment::Cancel, retry_in(None)] {
        shard.amend(&shard.queue, &[(name("second"), amendment)]).await.unwrap();
        assert_eq!(stand_in().await, None);
    }
}

async fn thousands_of_tenants_each_get_one_job_before_any_gets_two(shard: Shard) {
    let job = |(tenant, round)| shard.job(&format!("j{}", round * 2500 + tenant), json!({"tenant": tenant}));
    shard.add_all((0..2500).flat_map(|tenant| [(tenant, 0), (tenant, 1)]).map(job).collect()).await;
    let (mut listed, mut from) = (0, None);
    loop {
        let page = shard.list_tenants(&shard.queue, from).await.unwrap();
        (listed, from) = (listed + page.tenants.len(), page.next);
        if from.is_none() {
            break;
        }
    }
    assert_eq!(listed, 2500);
    assert_eq!(shard.node("n").await.drain().await, numbered("j", 5000));
}

async fn an_idle_tenant_leaves_nothing(shard: Shard) {
    let mut node = shard.node("n").await;
    node.per_tenant = rate("20/s");
    add(&shard, "a", "a1").await;
    assert_eq!(node.drain().await, "a1");
    eventually("its rate has run out", async || {
        shard.trim_all(FORGET_ALL).await;
        shard.queues_with_tenants().await.unwrap().is_empty()
    })
    .await;
}
