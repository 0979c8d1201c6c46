//! Large jobs on a network that is just fast enough, while another process wants the same queue.

use thallo_core::job::NewJob;
use thallo_core::store::{Heartbeat, LeaseAction};

use super::*;
use crate::proxy::{Flow, Proxy};

/// Gives the same store, behind the proxy.
async fn behind_slow_proxy(server: &PostgresServer) -> (Proxy, Shard) {
    let proxy = Proxy::to(server.port());
    proxy.set(Flow::Slow(340 << 10));
    let shard = Shard::at(&server.url().replace(&format!(":{}/", server.port()), &format!(":{}/", proxy.port()))).await;
    (proxy, shard)
}

fn large_job(shard: &Shard, bytes: usize) -> NewJob {
    shard.job("large", json!({"payload_text": "x".repeat(bytes)}))
}

/// Once another request has the queue's lock, keeps asking for it until it gets it.
async fn compete(server: &PostgresServer, shard: &Shard) {
    let transfers = "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'thallo transfer%'";
    eventually("a transfer is under way", async || number(server, transfers) == 1).await;
    let request = shard.request(vec![shard.job("small", json!({}))]);
    eventually("the queue is free", async || shard.enqueue(&request).await.is_ok()).await;
}

#[tokio::test]
async fn a_job_that_takes_seconds_to_send_is_stored() {
    let (server, near) = start().await;
    let (_proxy, far) = behind_slow_proxy(&server).await;
    tokio::join!(far.add_all(vec![large_job(&far, 1_500_000)]), compete(&server, &near));
    assert_eq!(near.node("n").await.drain().await, "large small");
}

#[tokio::test]
async fn a_job_that_takes_longer_to_receive_than_a_silent_server_gets_is_claimed() {
    let (server, near) = start().await;
    let (_proxy, far) = behind_slow_proxy(&server).await;
    near.add_all(vec![large_job(&near, 4_000_000)]).await;
    let mut node = far.node("far").await;
    assert_eq!(tokio::join!(node.claim(1), compete(&server, &near)).0, "large");
}

#[tokio::test]
async fn a_member_whose_lease_has_ended_gets_no_time_to_finish_a_transfer() {
    let (server, shard) = start().await;
    let (frozen, reaper) = (shard.node("frozen").await, shard.node("reaper").await);
    let _transfer = server.begin(&format!(
        "SET LOCAL application_name = 'thallo transfer of 500 s';
        SELECT pg_advisory_xact_lock_shared(thallo.lock_class(), hashtext('lease {}'))",
        frozen.id()
    ));
    let beat = Heartbeat { revoke: vec![shard.lease_of(&frozen.id()).await], ..reaper.beat(LeaseAction::Renew) };
    shard.heartbeat(&beat, None).await.unwrap_err();
    assert_eq!(reaper.send(beat).await.member(&frozen.id()).and_then(|member| member.expires), None);
}
