//! Every store gives the same replies to the same random requests, and ends in the same state.
//!
//! A seed makes a trace: requests, with the replies of the state machine in memory. The trace is then replayed on
//! SQLite, PostgreSQL and Redis. All stores go by one clock that the test moves, so even times and rates are compared exactly.

mod faults;
pub mod generator;
pub mod proxy;
pub mod request;
pub mod stores;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use self::faults::{FAULTS, FLOW_FAULTS, WORKFLOW_FAULTS};
use self::generator::{FIRST_FLOW_SEED, FIRST_WORKFLOW_SEED, Step, trace};
use self::stores::Cluster;
use crate::redis_server::RedisServer;

const SEEDS: u64 = 32;

/// `THALLO_TEST_SEEDS` sets another number of seeds.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("THALLO_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

/// Each of these seeds of plain jobs, and after it one with flow control and one with workflows.
pub fn with_feature_seeds(plain: std::ops::Range<u64>) -> impl Iterator<Item = u64> {
    plain.flat_map(|seed| [seed, FIRST_FLOW_SEED + seed, FIRST_WORKFLOW_SEED + seed])
}

/// The tests share the traces of the usual seeds.
async fn trace_of(seed: u64) -> std::borrow::Cow<'static, [Step]> {
    static TRACES: OnceLock<BTreeMap<u64, tokio::sync::OnceCell<Vec<Step>>>> = OnceLock::new();
    match TRACES
        .get_or_init(|| with_feature_seeds(0..SEEDS).map(|seed| (seed, Default::default())).collect())
        .get(&seed)
    {
        Some(shared) => shared.get_or_init(|| trace(seed)).await.into(),
        None => trace(seed).await.into(),
    }
}

/// Describes the first step at which the cluster differs from the trace.
async fn first_difference(cluster: Cluster, seed: u64) -> Option<String> {
    for (number, Step { now, request, reply }) in trace_of(seed).await.iter().enumerate() {
        cluster.set_clock(*now);
        let actual = request.send(&cluster).await;
        if actual != *reply {
            let differing = reply.lines().zip(actual.lines().chain([""])).find(|(expected, actual)| expected != actual);
            let (expected, actual) = differing.unwrap_or((reply, &actual));
            return Some(format!(
                "seed {seed}, step {number}, at {now}: {request:?}\nin memory: {expected}\n     here: {actual}"
            ));
        }
    }
    None
}

#[tokio::test]
async fn sqlite_answers_as_the_machine_in_memory_does() {
    for seed in with_feature_seeds(seeds(SEEDS)) {
        if let Some(difference) = first_difference(Cluster::sqlite().await, seed).await {
            panic!("{difference}");
        }
    }
}

/// Every fourth trace goes through a pooler, where statements are planned anew each time.
#[cfg(feature = "postgres")]
#[tokio::test]
async fn postgres_answers_as_the_machine_in_memory_does() {
    let server = crate::postgres::PostgresServer::start();
    let pooler = crate::pgbouncer::PgBouncer::start(&server);
    for seed in with_feature_seeds(seeds(8)) {
        let url = if seed % 4 == 3 { pooler.url() } else { server.url() };
        if let Some(difference) = first_difference(Cluster::postgres(&server, &url).await, seed).await {
            panic!("{difference}");
        }
    }
}

#[tokio::test]
async fn redis_answers_as_the_machine_does() {
    let server = RedisServer::start(&[]);
    let proxy = proxy::start(&server, None);
    for seed in with_feature_seeds(seeds(SEEDS)) {
        if let Some(difference) = first_difference(Cluster::redis(&server, &proxy).await, seed).await {
            panic!("{difference}");
        }
    }
}

#[tokio::test]
async fn each_fault_planted_in_the_lua_is_caught() {
    let (server, mut missed) = (RedisServer::start(&[]), Vec::new());
    let kinds = [(FAULTS, 0), (FLOW_FAULTS, FIRST_FLOW_SEED), (WORKFLOW_FAULTS, FIRST_WORKFLOW_SEED)];
    for (fault, first_seed) in kinds.into_iter().flat_map(|(faults, seed)| faults.iter().map(move |it| (it, seed))) {
        let (proxy, mut caught) = (proxy::start(&server, Some(fault)), None);
        for seed in first_seed..first_seed + SEEDS {
            caught = first_difference(Cluster::redis(&server, &proxy).await, seed).await;
            if caught.is_some() {
                break;
            }
        }
        assert!(proxy.has_planted(), "no script has the text of this fault any more: {}", fault.name);
        match caught {
            Some(difference) => println!("{}: {}", fault.name, difference.split(", at").next().unwrap()),
            None => missed.push(fault.name),
        }
    }
    assert!(missed.is_empty(), "these went unnoticed: {missed:#?}");
}
