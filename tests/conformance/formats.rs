//! Stores written by an earlier release still open, and those of a later one are refused.
//!
//! A released fixture never changes. To write those of a new format, raise `FORMAT` and run
//! `cargo test -p thallo-core --all-features write_fixtures -- --ignored`.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use thallo_core::Error;
use thallo_core::cluster::{ClusterState, Event, EventKind, MemberId, Report, Term};
use thallo_core::job::{Digest, State};
use thallo_core::store::{EventCursor, Heartbeat, IfMissing, LeaseAction, StateSwap, Store, TenantChange, Transition};
use thallo_core::time::Timestamp;

use crate::amend::{EVERY_STATE, add_one_in_every_state, record};
use crate::harness::*;
use crate::redis_server::RedisServer;
use crate::transfer::everything::{check_waits, fill_waits};

const FORMAT: u8 = 2;

fn fixture(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../tests/fixtures/format-{file}"))
}

/// `kind` is the format, and whatever follows that in the file's name.
pub fn sqlite_fixture(kind: &str) -> (TempDir, PathBuf) {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("thallo.db");
    fs::copy(fixture(&format!("{kind}.sqlite")), &path).unwrap();
    (dir, path)
}

pub fn redis_fixture(kind: &str) -> RedisServer {
    let dir = TempDir::new().unwrap();
    fs::copy(fixture(&format!("{kind}.rdb")), dir.path().join("dump.rdb")).unwrap();
    let server = RedisServer::start_in(dir, &[]);
    // Only now, since a Redis that starts with an append-only file does not read its dump.
    server.query::<()>(&["CONFIG", "SET", "appendonly", "yes"]);
    server
}

async fn fill(shard: Shard) {
    let mut node = Node::join(&shard, "old", std::time::Duration::from_millis(1)).await;
    add_one_in_every_state(&mut node).await;
    shard.add_with("g0 g1", json!({"group": "g", "priority": 2, "payload": {"a": 1}, "headers": {"k": "v"}})).await;
    shard.add_with("alone", json!({"exclusive": "cluster"})).await;
    fill_with_effects(&shard.on("effects")).await;
    fill_with_tenants(&shard.on("tenants")).await;
    fill_waits(&mut node.on("waits")).await;
    let swap = Some(StateSwap {
        revision: 0,
        cluster: ClusterState { term: Term(3), leader: Some(node.id()), ..ClusterState::default() },
    });
    shard.heartbeat(&Heartbeat { swap, ..node.beat(LeaseAction::Renew) }, Some(Report::default())).await.unwrap();
    shard.publish(&[Event::new(Timestamp(0), EventKind::Node, "joined")]).await.unwrap();
    shard.admin().push_plugin(&name("p"), Digest([7; 32]), Default::default(), "code".into()).await.unwrap();
}

async fn fill_with_effects(shard: &Shard) {
    let mut node = shard.node("gone").await;
    shard.add("parent").await;
    node.claim(1).await;
    shard.save_step(&node.id(), &shard.queue, &name("parent"), &name("pay"), "7".into()).await.unwrap();
    let jobs = vec![shard.job("near", json!({"unique": "u"})), shard.on("far").job("far", json!({}))];
    let success = shard.writing("parent", "", &[("k", Some("v"))]).await;
    node.settle_all(vec![shard.followed(success, jobs, Some(shard.job("then", json!({}))))]).await;
    node.die().await;
    shard.forget(&node.id()).await.unwrap();
}

async fn fill_with_tenants(shard: &Shard) {
    shard.add_with(&numbered("long", 10), json!({"tenant": "a", "cost": 2})).await;
    shard.add_with("a_high", json!({"tenant": "a", "priority": 1})).await;
    shard.debounce(vec![shard.job("debounced", json!({"tenant": "b", "unique": "doc", "debounce": "0s"}))]).await;
    shard.add_with("expiring", json!({"tenant": "paused", "expires_at": Timestamp(7)})).await;
    shard.change_tenant(&shard.queue, &name("paused"), TenantChange::Pause(None)).await.unwrap();
}

/// The first release had no tenants, signals, calls or run-time schedules.
async fn carry_on_from(format: u8, shard: Shard) {
    carry_on(shard.clone()).await;
    if format == 1 {
        return;
    }
    check_waits(shard.on("waits").node("waits").await).await;
    let shard = shard.on("tenants");
    assert_eq!(shard.expired_jobs().await.unwrap().jobs, [(shard.queue.clone(), name("expiring"))]);
    let update = shard.job("update", json!({"tenant": "b", "unique": "doc", "debounce": "0s"}));
    assert_eq!(shard.debounce(vec![update]).await, [(0, name("debounced"))]);
    assert_eq!(shard.node("turns").await.drain().await, format!("a_high debounced {}", numbered("long", 10)));
}

async fn carry_on_with_effects(shard: &Shard) {
    assert_eq!(shard.state("k").await.as_deref(), Some("v"));
    assert_eq!(shard.read_step(&name("parent"), &name("pay")).await.unwrap(), Some("7".into()));
    let twin = shard.request(vec![shard.job("twin", json!({"unique": "u"}))]);
    assert_eq!(shard.enqueue(&twin).await.unwrap().duplicates, [(0, name("near"))]);
    for (number, (queue, ran)) in [("effects", "near"), ("far", "far"), ("effects", "then")].into_iter().enumerate() {
        relay(shard, shard).await;
        assert_eq!(shard.on(queue).node(&number.to_string()).await.drain().await, ran);
    }
}

pub async fn carry_on(shard: Shard) {
    assert_eq!(shard.states(EVERY_STATE).await, EVERY_STATE);
    assert_eq!(shard.count(State::Ready).await, 4);
    let (done, grouped) = (shard.get("succeeded").await, shard.get("g1").await.spec);
    assert_eq!((done.counts, done.history), record());
    assert_eq!((&grouped.payload[..], &*grouped.options.headers["k"]), (&br#"{"a":1}"#[..], "v"));
    assert_eq!(shard.listen(HOUR).await.unwrap(), EventCursor(1));

    let (old, mut node) = (MemberId::new("old", 1), shard.node("new").await);
    assert_eq!(shard.reports().await.unwrap(), [(old.clone(), Report::default())]);
    // A migration has revoked the lease already.
    let lease = shard.snapshot().await.unwrap().member(&old).and_then(|member| Some((old.clone(), member.expires?)));
    let snapshot = node.send(Heartbeat { revoke: Vec::from_iter(lease), ..node.beat(LeaseAction::Renew) }).await;
    assert_eq!((snapshot.revision, snapshot.cluster.term), (2, Term(3)));
    let pushed = snapshot.cluster.controls.plugins["p"].find(Digest([7; 32])).unwrap();
    assert_eq!(shard.admin().fetch_plugin(pushed).await.unwrap(), b"code");
    node.reap(&old).await;
    assert_eq!(node.drain().await, "g0 running ready g1");
    assert_eq!(node.look().await.first_exclusive, Some(name("alone")));
    shard.trim_all(KEEP_NONE).await;
    assert_eq!(shard.census().await, "1 scheduled, 1 ready, 1 retrying, 1 parked, 1 dead");
    carry_on_with_effects(&shard.on("effects")).await;
}

/// In this fixture the member `old.1` died while it held whole runs of three groups, and not only their heads. It holds
/// `a b c` of `a b c d`, and all of `x y z` and `p q r`. An operator has cancelled `y` and `p`.
async fn recover_claimed_groups(shard: Shard) {
    let (old, mut node) = (MemberId::new("old", 1), shard.node("new").await);
    node.reap(&old).await;
    assert_eq!(shard.states("p y").await, "cancelled cancelled");
    for heads in ["a q x", "b r z", "c", "d", ""] {
        let claimed = ids(&node.claim(10).await);
        assert_eq!(sorted(claimed), heads);
        node.settle(heads, Transition::Succeed).await;
    }
}

#[tokio::test]
async fn groups_that_a_dead_node_held_whole_keep_their_order_in_sqlite() {
    let (_dir, path) = sqlite_fixture("1-claimed-groups");
    recover_claimed_groups(Shard::migrated(&format!("sqlite:{}", path.display())).await).await;
}

#[tokio::test]
async fn groups_that_a_dead_node_held_whole_keep_their_order_in_redis() {
    let server = redis_fixture("1-claimed-groups");
    recover_claimed_groups(Shard::migrated(&server.url()).await).await;
}

async fn assert_refused_as_newer(url: &str) {
    match Store::open(&url.into(), IfMissing::Create).await.err() {
        Some(Error::Unreadable(why)) => {
            assert!(why.contains(&format!("format {}", FORMAT + 1)) && why.contains("upgrade"), "{why}")
        }
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn work_goes_on_in_a_sqlite_file_of_each_format() {
    for format in 1..=FORMAT {
        let (_dir, path) = sqlite_fixture(&format.to_string());
        carry_on_from(format, Shard::migrated(&format!("sqlite:{}", path.display())).await).await;
    }
}

#[tokio::test]
async fn work_goes_on_in_a_redis_dump_of_each_format() {
    for format in 1..=FORMAT {
        let server = redis_fixture(&format.to_string());
        carry_on_from(format, Shard::migrated(&server.url()).await).await;
    }
}

/// The first release had no store on PostgreSQL.
#[cfg(feature = "postgres")]
#[tokio::test]
async fn work_goes_on_in_a_postgres_dump_of_each_format() {
    for format in 2..=FORMAT {
        let server = crate::postgres::PostgresServer::start();
        server.query(&fs::read_to_string(fixture(&format!("{format}.sql"))).unwrap());
        carry_on_from(format, Shard::migrated(&server.url()).await).await;
    }
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_newer_postgres_schema_is_refused_even_by_a_process_that_has_it_open() {
    let server = crate::postgres::PostgresServer::start();
    let shard = Shard::at(&server.url()).await;
    let newer = format!("'SELECT {}'", FORMAT + 1);
    server.query(&format!("CREATE OR REPLACE FUNCTION thallo.store_format() RETURNS integer LANGUAGE sql AS {newer}"));
    assert!(matches!(shard.counts().await, Err(Error::Unreadable(why)) if why.contains("upgrade")));
    assert_refused_as_newer(&server.url()).await;
}

#[tokio::test]
async fn a_newer_sqlite_file_is_refused_untouched() {
    let (_dir, path) = sqlite_fixture("1");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", FORMAT + 1).unwrap();
    let before = fs::read(&path).unwrap();
    assert_refused_as_newer(&format!("sqlite:{}", path.display())).await;
    assert!(fs::read(&path).unwrap() == before);
}

#[tokio::test]
async fn a_newer_redis_layout_is_refused() {
    let server = redis_fixture("1");
    server.query::<()>(&["HSET", "{thallo}:meta", "format", &(FORMAT + 1).to_string()]);
    assert_refused_as_newer(&server.url()).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "it overwrites the fixture"]
async fn write_fixtures_of_postgres() {
    let server = crate::postgres::PostgresServer::start();
    fill(Shard::at(&server.url()).await).await;
    // These lines are comments, psql's own commands, and settings that an older server may lack.
    let is_needed = |line: &&str| !["--", "\\", "SET "].iter().any(|start| line.starts_with(start)) && !line.is_empty();
    let dump = server.dump();
    let lines: Vec<_> =
        ["SET check_function_bodies = false;"].into_iter().chain(dump.lines().filter(is_needed)).collect();
    fs::write(fixture(&format!("{FORMAT}.sql")), lines.join("\n") + "\n").unwrap();
}

#[tokio::test]
#[ignore = "it overwrites the fixtures"]
async fn write_fixtures() {
    let dir = TempDir::new().unwrap();
    let (path, copy) = (dir.path().join("thallo.db"), dir.path().join("copy.db"));
    fill(Shard::at(&format!("sqlite:{}", path.display())).await).await;
    let file = rusqlite::Connection::open(&path).unwrap();
    file.execute_batch(&format!("PRAGMA page_size = 512; VACUUM INTO '{}'", copy.display())).unwrap();
    fs::copy(copy, fixture(&format!("{FORMAT}.sqlite"))).unwrap();

    // Use the oldest Redis that Thallo supports: none reads a later one's dump.
    let server = RedisServer::start(&[]);
    fill(Shard::at(&server.url()).await).await;
    server.query::<()>(&["SAVE"]);
    fs::copy(server.dir().join("dump.rdb"), fixture(&format!("{FORMAT}.rdb"))).unwrap();
}
