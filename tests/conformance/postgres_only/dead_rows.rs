//! While an older transaction is open, PostgreSQL keeps every dead row. Requests must not read more as those pile up.

use thallo_core::shards::Shards;
use thallo_core::store::{IfMissing, Transition};

use super::*;

const ROUNDS: usize = 40;

/// How many entries of the store's indexes, and rows of its tables, have been read. A session reports that as it ends.
async fn rows_read(server: &PostgresServer) -> u64 {
    let sessions = "FROM pg_stat_activity WHERE application_name = 'thallo' AND backend_type = 'client backend'";
    server.query(&format!("SELECT pg_terminate_backend(pid, 10000) {sessions}"));
    let sum = "SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) + (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)";
    let mut last = u64::MAX;
    eventually("the statistics are in", async || {
        // Before PostgreSQL 15 they reach their collector a little later.
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        std::mem::replace(&mut last, number(server, sum)) == last
    })
    .await;
    last
}

#[tokio::test]
async fn a_job_reads_no_more_rows_after_many_have_died_behind_an_open_transaction() {
    let (server, shard) = start().await;
    let _open = server.begin("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()");
    let shards = Shards::open(server.url().as_str().into(), Vec::new(), IfMissing::Fail).await.unwrap();
    let (mut node, mut next_round) = (shard.node("n").await, 0..);
    let mut run_rounds = async |count| {
        let before = rows_read(&server).await;
        for round in next_round.by_ref().take(count) {
            let [plain, urgent, sent] = ["plain", "urgent", "sent"].map(|kind| format!("{kind}{round}"));
            shard.add(&plain).await;
            shard.add_with(&urgent, json!({"priority": 5})).await;
            server.query(&format!("SELECT thallo.enqueue('{}')", json!({"task": TASK, "id": sent})));
            assert_eq!(shards.take_in(&shards.main).await.unwrap().rows, 1);
            assert_eq!(node.claim(2).await, format!("{urgent} {plain}"));
            node.settle(&plain, Transition::Release).await;
            node.settle(&urgent, Transition::Retry(std::time::Duration::ZERO)).await;
            assert_eq!(node.drain().await, format!("{plain} {sent} {urgent}"));
            shard.trim_all(FORGET_ALL_BUT_ONE).await;
        }
        rows_read(&server).await - before
    };
    let (early, _, late) = (run_rounds(ROUNDS).await, run_rounds(2 * ROUNDS).await, run_rounds(ROUNDS).await);
    // A search that passed the dead rows would read seven times as many.
    assert!(late < early * 3 / 2, "{early} rows, and then {late}");
}

const FORGET_ALL_BUT_ONE: thallo_core::store::Retention = thallo_core::store::Retention { count: 1, age: HOUR };
