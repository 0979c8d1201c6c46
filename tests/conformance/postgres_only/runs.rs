//! How many rows jobs take, and that they leave none behind.

use thallo_core::store::Transition;

use super::*;

#[tokio::test]
async fn jobs_that_move_together_share_rows_and_one_that_moves_alone_rewrites_few() {
    let (server, shard) = start().await;
    let (mut node, runs) = (shard.node("n").await, || number(&server, "SELECT count(*) FROM thallo.run"));
    shard.add(&numbered("j", 1000)).await;
    let packed = runs();
    assert!(packed < 20, "{packed}");
    assert_eq!(node.claim(500).await, numbered("j", 500));
    assert!(runs() <= packed + 2);

    assert_eq!(node.claim(1).await, "j500");
    let written_last = "SELECT sum(length) FROM thallo.run WHERE xmin = (SELECT xmin FROM thallo.run ORDER BY xmin::text::bigint DESC LIMIT 1)";
    assert_eq!(node.claim(1).await, "j501");
    assert_eq!(number(&server, written_last), 1);
}

#[tokio::test]
async fn a_group_whose_jobs_came_one_at_a_time_is_measured_in_few_round_trips() {
    let (_server, shard) = start().await;
    shard.add_to_group("packed", &numbered("p", 900)).await;
    for id in ids(&numbered("s", 400)) {
        shard.add_to_group("scattered", &id).await;
    }
    let measure = async |group| shard.summarize_group(&shard.queue, &name(group), 1000).await.unwrap();
    let (packed, scattered) = (measure("packed").await, measure("scattered").await);
    assert_eq!((packed.length, packed.head), (900, Some(name("p0"))));
    assert!(scattered.head.is_none() && (100..400).contains(&scattered.length), "{scattered:?}");
}

#[tokio::test]
async fn deleted_jobs_leave_no_row() {
    let (server, shard) = start().await;
    let mut node = shard.node("n").await;
    shard.add_with(&numbered("large", 3), json!({"payload": "x".repeat(5000), "group": "g"})).await;
    shard.add(&numbered("small", 300)).await;
    node.claim(1).await;
    shard.save_step(&node.id(), &shard.queue, &name("large0"), &name("pay"), "7".into()).await.unwrap();
    node.settle("large0", Transition::Release).await;
    node.drain().await;
    shard.apply(&format!("{} {}", numbered("large", 3), numbered("small", 300)), DELETE).await;
    for table in ["run", "job_id", "large_part", "step", "group_tails", "queue"] {
        assert_eq!(number(&server, &format!("SELECT count(*) FROM thallo.{table}")), 0, "{table}");
    }
}

#[tokio::test]
async fn a_queue_goes_on_in_order_past_the_end_of_its_block_of_keys() {
    let (server, shard) = start().await;
    shard.add("first").await;
    server.query("UPDATE thallo.queue SET next_job = next_job + 65530");
    shard.on("other").add("between").await;
    shard.add(&numbered("j", 10)).await;
    assert_eq!(shard.node("n").await.drain().await, format!("first {}", numbered("j", 10)));
    assert_eq!(shard.on("other").states("between").await, "ready");
}
