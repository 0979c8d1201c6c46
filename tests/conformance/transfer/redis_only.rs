//! What only Redis has: staged jobs, a limit of memory, ACLs, slots, and keys that can be damaged one by one.

use std::io;

use thallo_core::store::transfer::{export, import};
use thallo_core::store::{Claim, Transition};

use super::refusals::assert_is_closed;
use super::{KINDS, assert_fails_with, everything, exported, kinds};
use crate::harness::*;
use crate::redis_server::RedisServer;

#[tokio::test]
async fn follow_ups_that_a_dead_node_left_staged_are_exported() {
    let server = RedisServer::start(&[]);
    let shard = Shard::at(&server.url()).await;
    let mut node = shard.node("n").await;
    shard.add("parent").await;
    node.claim(1).await;
    let list = numbered("j", 7000);
    let children = ids(&list).iter().map(|id| shard.job(id, json!({}))).collect();
    let success = shard.followed(settlement(&name("parent"), Transition::Succeed), children, None);
    // Only the script that stores staged jobs calls LINDEX here, and it does so first.
    server.query::<()>(&["ACL", "SETUSER", "default", "-lindex"]);
    let _ = shard.exchange(&node.request(vec![success], Claim::Nothing)).await;
    server.query::<()>(&["ACL", "SETUSER", "default", "+lindex"]);
    node.die().await;
    assert!(server.query::<bool>(&["EXISTS", "{thallo}:staged:default"]));
    assert_eq!(KINDS[0].copy_of(&shard).await.node("n").await.drain().await, list);
}

#[tokio::test]
async fn an_import_that_fills_redis_goes_on_once_there_is_room() {
    let (original, server) = (Shard::memory().await, RedisServer::start(&["--maxmemory", "6mb"]));
    everything::fill(&original).await;
    original.on("large").add_with(&numbered("j", 5000), json!({"payload": "x".repeat(2000)})).await;
    let (file, shard) = (exported(&original).await, Shard::at(&server.url()).await);
    assert_fails_with(import(&shard, file.path()).await, "`maxmemory`");
    server.query::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_is_closed(&shard).await;
    import(&shard, file.path()).await.unwrap();
    assert_eq!(shard.on("large").census().await, "5000 ready");
    everything::check(&shard).await;
}

#[tokio::test]
async fn a_record_that_cannot_be_read_keeps_its_bytes_and_its_place_in_its_group() {
    let server = RedisServer::start(&[]);
    let mut shard = Shard::at(&server.url()).await;
    shard.add_to_group("g", "a b c").await;
    server.query::<()>(&["LSET", "{thallo}:page:1", "2", "math.add\n\u{9}from a later release"]);
    for kind in kinds() {
        shard = kind.copy_of(&shard).await;
        assert!(shard.get("b").await.spec.payload.ends_with(b"\x09from a later release"));
        assert_eq!(kind.copy_of(&shard).await.node("n").await.drain().await, "a b c");
    }
}

#[tokio::test]
async fn an_export_fails_if_a_queue_has_jobs_that_no_key_lists() {
    let server = RedisServer::start(&[]);
    let shard = Shard::at(&server.url()).await;
    shard.add("a b").await;
    server.query::<()>(&["LPOP", "{thallo}:ready:default"]);
    assert_fails_with(export(&shard, None, io::sink()).await, "counts 2 jobs, but 1 were found");
}

#[tokio::test]
async fn a_redis_cluster_takes_an_import_and_gives_an_export() {
    let server = RedisServer::start(&["--cluster-enabled", "yes", "--cluster-port", crate::redis_server::ANY_PORT]);
    server.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    eventually("the cluster is up", async || server.query::<String>(&["CLUSTER", "INFO"]).contains("state:ok")).await;
    let (original, shard) = (Shard::memory().await, Shard::at(&server.url().replace("redis:", "redis+cluster:")).await);
    everything::fill(&original).await;
    super::transfer(&original, &shard).await;
    everything::check(&KINDS[0].copy_of(&shard).await).await;
}

#[tokio::test]
async fn the_manuals_acl_user_may_import_and_export() {
    let manual = include_str!("../../../docs/reference/stores.md");
    let command = manual.lines().find(|line| line.starts_with("ACL SETUSER thallo ")).unwrap();
    let server = RedisServer::start(&[]);
    server.query::<()>(&Vec::from_iter(command.split(' ')));
    let (original, shard) = (Shard::memory().await, Shard::at(&server.url().replace("//", "//thallo:PASSWORD@")).await);
    everything::fill(&original).await;
    super::transfer(&original, &shard).await;
    everything::check(&KINDS[0].copy_of(&shard).await).await;
}
