//! What a Redis server can do to its clients.

use thallo_core::Error;
use thallo_core::config::StoreConfig;
use thallo_core::job::{AttemptHistory, State};
use thallo_core::store::{Amendment, IfMissing, LeaseAction, MAX_REQUEST_JOBS, Retention, Store, Transition};

use crate::harness::*;
use crate::redis_server::RedisServer;

#[tokio::test]
async fn work_goes_on_after_script_flush() {
    let server = RedisServer::start(&[]);
    let shard = Shard::at(&server.url()).await;
    let mut node = shard.node("n").await;
    for id in ["a", "b", "c"] {
        shard.add(id).await;
        node.send(node.beat(LeaseAction::Renew)).await;
        assert_eq!(node.drain().await, id);
        server.query::<()>(&["SCRIPT", "FLUSH"]);
    }
}

#[tokio::test]
async fn a_claim_crosses_a_long_gap_in_a_tenants_line_at_once_and_leaves_no_chunk() {
    let server = RedisServer::start(&[]);
    let shard = Shard::at(&server.url()).await;
    let mut node = shard.node("n").await;
    let (middle, trailing) = (numbered("middle", 3000), numbered("trailing", 100));
    shard.add_with(&format!("first {middle} last {trailing}"), json!({"tenant": "a"})).await;
    let mut cancelled: Vec<_> =
        ids(&format!("{middle} {trailing}")).into_iter().map(|id| (id, Amendment::Cancel)).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut cancelled);
    for some in cancelled.chunks(MAX_REQUEST_JOBS) {
        shard.amend(&shard.queue, some).await.unwrap();
    }
    let chunks = || server.query::<usize>(&["HLEN", &format!("{{thallo}}:line_chunks:{}", shard.queue)]);
    assert_eq!(chunks(), 5, "the chunk of `last`, and the two ends of each gap");

    server.query::<()>(&["CONFIG", "RESETSTAT"]);
    assert_eq!(node.claim(9).await, "first last");
    let statistics: String = server.query(&["INFO", "commandstats"]);
    let reads = statistics.lines().find_map(|line| line.strip_prefix("cmdstat_hget:calls=")?.split(',').next());
    assert!(reads.unwrap().parse::<u32>().unwrap() < 30, "{statistics}");
    assert_eq!(chunks(), 0);
}

#[tokio::test]
async fn a_listing_goes_on_after_a_job_that_has_become_its_groups_head() {
    let shard = Shard::redis().await;
    let (mut node, group) = (shard.node("n").await, ids(&numbered("g", 40)));
    shard.add_to_group("g", &listed(&group)).await;
    let store: &Store = &shard;
    let page = store.list(&shard.queue, State::Ready, None).await.unwrap();
    // Of the jobs in the second half of the page, this one is the nearest to the head.
    let place = |id| group.iter().position(|member| member == id).unwrap();
    let last_read = (20..page.ids.len()).min_by_key(|index| place(&page.ids[*index])).unwrap();
    for id in &group[..place(&page.ids[last_read])] {
        assert_eq!(node.claim(1).await, **id);
        node.settle(id, Transition::Succeed).await;
    }
    let rest = store.list(&shard.queue, State::Ready, Some(page.after[last_read].clone())).await.unwrap();
    assert_eq!(rest.ids, page.ids[last_read + 1..]);
}

#[tokio::test]
async fn work_goes_on_after_a_persistent_server_is_killed() {
    let mut server = RedisServer::start(&["--appendonly", "yes", "--appendfsync", "always"]);
    let shard = Shard::at(&server.url()).await;
    let mut node = shard.node("n").await;
    assert_eq!(shard.risks().await.unwrap(), [""; 0]);
    shard.add_to_group("g", "a b c").await;
    node.claim(10).await;
    server.kill();
    assert!(matches!(shard.snapshot().await, Err(Error::Unavailable(_))));
    server.restart();
    eventually("the store answers", async || shard.snapshot().await.is_ok()).await;
    assert_eq!(node.resync().await, ids("a"));
    node.settle("a", Transition::Succeed).await;
    assert_eq!(node.drain().await, "b c");
}

#[tokio::test]
async fn a_full_server_refuses_new_jobs_and_can_be_drained() {
    let server = RedisServer::start(&[]);
    let shard = Shard::at(&server.url()).await;
    shard.add_to_group("g", "a b c").await;
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let refusal = shard.enqueue(&shard.request(vec![shard.job("d", json!({}))])).await;
    assert!(matches!(&refusal, Err(Error::Refused(why)) if why.contains("maxmemory")), "{refusal:?}");
    assert_eq!(shard.node("n").await.drain().await, "a b c");
    shard.trim_all(KEEP_NONE).await;
    assert_eq!(shard.census().await, "");
}

#[tokio::test]
async fn only_a_policy_that_can_evict_jobs_is_refused_and_config_is_not_needed_to_tell() {
    for (policy, is_refused) in [("allkeys-lfu", true), ("allkeys-random", true), ("volatile-lru", false)] {
        let server = RedisServer::start(&["--maxmemory-policy", policy, "--rename-command", "CONFIG", ""]);
        let shard = Shard::at(&server.url()).await;
        let enqueued = shard.enqueue(&shard.request(vec![shard.job("a", json!({}))])).await;
        let risks = shard.risks().await;
        assert_eq!((matches!(enqueued, Err(Error::Refused(_))), risks.is_err()), (is_refused, is_refused), "{policy}");
        let said = risks.map_or_else(|error| error.to_string(), |warnings| warnings.concat());
        assert!(said.contains(policy) && said.contains("noeviction"), "{said}");
    }
}

#[tokio::test]
async fn a_full_server_deletes_its_oldest_finished_jobs_for_a_new_one_but_no_dead_or_awaited_one() {
    let server = RedisServer::start(&[]);
    let shard = Shard::at(&server.url()).await;
    let mut node = shard.node("n").await;
    shard.add("dead").await;
    node.claim(1).await;
    node.settle("dead", Transition::Die { halt: false }).await;
    shard.watch(&ids("j0"), HOUR).await.unwrap();
    let large = |id: &str| shard.job(id, json!({"payload": "x".repeat(100_000)}));
    for number in 0..80 {
        shard.add_all(vec![large(&format!("j{number}"))]).await;
        node.drain().await;
    }
    let used: u64 = server.query::<redis::InfoDict>(&["INFO", "memory"]).get("used_memory").unwrap();
    server.query::<()>(&["CONFIG", "SET", "maxmemory", &(used - 2_000_000).to_string()]);
    shard.add_all(vec![large("new")]).await;
    assert_eq!(shard.states("dead j0 j1 j79 new").await, "dead succeeded gone succeeded ready");
}

#[tokio::test]
async fn keys_and_memory_level_off_with_many_distinct_groups() {
    let server = RedisServer::start(&[]);
    let shard = Shard::at(&server.url()).await;
    let mut node = shard.node("n").await;
    let mut sizes = Vec::new();
    for round in 0..3 {
        let ids = ids(&numbered(&format!("r{round}-"), 3000));
        shard.add_all(ids.iter().map(|id| shard.job(id, json!({"group": id}))).collect()).await;
        node.drain().await;
        assert_eq!(shard.count(State::Succeeded).await, ids.len());
        let mut keys: Vec<String> = Vec::new();
        // The ids are remembered for as long as the retention's age.
        eventually("next to nothing is left", async || {
            shard.trim_all(Retention { count: 0, age: std::time::Duration::from_secs(2) }).await;
            keys = server.query(&["KEYS", "*"]);
            keys.retain(|key| server.query::<i64>(&["PTTL", key]) == -1);
            keys.iter().map(|key| server.query::<u64>(&["MEMORY", "USAGE", key])).sum::<u64>() < 10_000
        })
        .await;
        sizes.push(keys.len());
    }
    assert_eq!(sizes, [sizes[0]; 3]);
}

fn largest_key(server: &RedisServer) -> u64 {
    let keys: Vec<String> = server.query(&["KEYS", "*"]);
    keys.iter().map(|key| server.query::<u64>(&["MEMORY", "USAGE", key, "SAMPLES", "0"])).max().unwrap()
}

#[tokio::test]
async fn no_key_grows_with_the_payloads_results_or_state_of_all_jobs() {
    let server = RedisServer::start(&[]);
    let shard = Shard::at(&server.url()).await;
    let (mut node, large) = (shard.node("n").await, "x".repeat(200_000));
    for id in ids(&numbered("j", 100)) {
        shard.add_with(&id, json!({"payload": large})).await;
        node.claim(1).await;
        shard.save_step(&node.id(), &shard.queue, &id, &name("step"), large.clone().into()).await.unwrap();
        let far = vec![shard.on("far").job(&format!("{id}-far"), json!({"payload": large}))];
        let mut success = shard.followed(shard.writing(&id, "", &[(&id, Some(&large))]).await, far, None);
        let history = AttemptHistory { result: Some(large.clone().into()), ..AttemptHistory::default() };
        success.record = Some((Default::default(), history).into());
        node.settle_all(vec![success]).await;
    }
    assert!(largest_key(&server) < 2 << 20, "{} bytes", largest_key(&server));
    assert_eq!(shard.get("j7").await.history.result.unwrap(), large);
}

/// It counts records in the append-only file, where the writes of each script follow a `MULTI`.
fn most_jobs_stored_by_one_script(server: &RedisServer) -> usize {
    let files = std::fs::read_dir(server.dir().join("appendonlydir")).unwrap().map(|file| file.unwrap().path());
    let log =
        files.filter(|path| path.to_string_lossy().ends_with("incr.aof")).flat_map(|path| std::fs::read(path).unwrap());
    let log = String::from_utf8_lossy(&log.collect::<Vec<_>>()).into_owned();
    log.to_lowercase().split("\r\nmulti\r\n").map(|script| script.matches("\r\nmath.add\n\u{1}").count()).max().unwrap()
}

#[tokio::test]
async fn many_follow_ups_appear_all_at_once_although_short_scripts_store_them() {
    const FOLLOW_UPS: usize = 30_000;
    let server = RedisServer::start(&["--appendonly", "yes"]);
    let shard = Shard::at(&server.url()).await;
    let (mut node, observer) = (shard.node("n").await, shard.reopened().await);
    shard.add("parent").await;
    node.claim(1).await;
    let children = numbered("j", FOLLOW_UPS);
    let jobs = ids(&children).iter().map(|id| shard.job(id, json!({}))).collect();
    let success = shard.followed(settlement(&name("parent"), Transition::Succeed), jobs, None);
    let observe = eventually("the parent has succeeded", async || {
        let census = observer.census().await;
        assert!(census == "1 running" || census == format!("{FOLLOW_UPS} ready, 1 succeeded"), "{census}");
        census != "1 running"
    });
    tokio::join!(node.settle_all(vec![success]), observe);
    let most = most_jobs_stored_by_one_script(&server);
    assert!((1..=6 * MAX_REQUEST_JOBS).contains(&most), "{most}");
    assert!(node.drain().await == children);
}

#[tokio::test]
async fn an_error_in_a_script_is_reported_as_thallos_own_and_not_as_an_outage() {
    let server = RedisServer::start(&[]);
    let shard = Shard::at(&server.url()).await;
    shard.add("a").await;
    server.query::<()>(&["HSET", "{thallo}:counts:default", "total", "many"]);
    let failure = shard.counts().await;
    assert!(matches!(&failure, Err(Error::Internal(why)) if why.contains("not an outage")), "{failure:?}");
}

#[tokio::test]
async fn namespaces_share_nothing() {
    let server = RedisServer::start(&[]);
    let shard = Shard::at(&server.url()).await;
    shard.add("a").await;
    shard.node("n").await;
    let mut config = StoreConfig::from(&*server.url());
    config.namespace = Some("other".into());
    let other = Store::open(&config, IfMissing::Fail).await.unwrap();
    assert_eq!(other.locate(&name("a")).await.unwrap(), None);
    assert!(other.counts().await.unwrap().is_empty() && other.snapshot().await.unwrap().members.is_empty());
}
