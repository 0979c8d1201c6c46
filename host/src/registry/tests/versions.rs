//! Which version serves, through pushes, pins, restarts and new settings.

use std::fs;

use thallo_core::admin::{Admin, PluginOrder};
use thallo_core::cluster::KEPT_VERSIONS;

use super::node::{Node, broken, name};
use super::version;
use crate::config::PluginConfig;
use crate::sandbox::digest;
use crate::sandbox::tests::{call, guest, succeeded};

const ACCEPTS: &str = "accept_pushed = true";

fn archived(node: &Node, file: &str) -> std::path::PathBuf {
    node.config.loader.state_dir.join("node-..%2Fn/p").join(file)
}

#[tokio::test]
async fn the_later_arrival_wins_and_a_pin_beats_both() {
    let mut node = Node::with("accept_pushed = true\nauto_rollback = false", None).await;
    node.drop_in(&version(1)).await;
    node.push(&version(2)).await;
    node.drop_in(&version(1)).await;
    node.assert_serves(&version(2), None).await;
    node.drop_in(&version(3)).await;
    node.restart().await;
    node.assert_serves(&version(3), None).await;
    node.push(&version(2)).await;
    node.assert_serves(&version(2), None).await;

    node.pin(&version(1)).await;
    node.push(&version(4)).await;
    node.restart().await;
    node.assert_serves(&version(1), None).await;
    node.order(PluginOrder::Unpin).await;
    node.assert_serves(&version(4), None).await;
    node.order(PluginOrder::Withdraw).await;
    node.assert_serves(&version(3), None).await;
}

#[tokio::test]
async fn a_push_wins_when_both_are_new_to_a_starting_node() {
    let first = Node::start().await;
    let mut later = Node::with(ACCEPTS, Some(&first)).await;
    first.push(&version(2)).await;
    later.write(&version(1));
    later.restart().await;
    later.assert_serves(&version(2), Some(&version(1))).await;
}

#[tokio::test]
async fn a_refusal_outlives_restarts_until_it_is_unpinned_or_replaced() {
    let mut node = Node::start().await;
    node.drop_in(&version(1)).await;
    node.write(&broken(2));
    node.restart().await;
    node.run_jobs(3).await;
    node.restart().await;
    node.drop_in(&broken(2)).await;
    node.push(&broken(2)).await;
    node.assert_serves(&version(1), None).await;
    assert_eq!(node.scan().await.unwrap().refused.unwrap().digest, digest(&broken(2)));

    node.order(PluginOrder::Unpin).await;
    node.assert_serves(&broken(2), Some(&version(1))).await;
    node.run_jobs(3).await;
    node.assert_serves(&version(1), None).await;
    node.drop_in(&version(3)).await;
    node.assert_serves(&version(3), Some(&version(1))).await;
    node.drop_in(&broken(2)).await;
    node.assert_serves(&broken(2), Some(&version(1))).await;
}

#[tokio::test]
async fn a_node_that_cannot_write_rolls_back_from_memory() {
    let node = Node::with("state_dir = \"thallo.toml/state\"", None).await;
    node.drop_in(&version(1)).await;
    node.drop_in(&broken(2)).await;
    node.run_jobs(3).await;
    node.assert_serves(&version(1), None).await;
}

#[tokio::test]
async fn only_a_starting_node_goes_by_what_others_found() {
    let first = Node::with("accept_pushed = true\nprobation = { successes = 2, failures = 1 }", None).await;
    first.push(&version(1)).await;
    let running = Node::with(ACCEPTS, Some(&first)).await;
    first.push(&version(2)).await;
    first.run_jobs(2).await;
    running.assert_serves(&version(2), Some(&version(1))).await;
    for number in 3..10 {
        first.push(&broken(number)).await;
        first.run_jobs(1).await;
    }
    let later = Node::with(ACCEPTS, Some(&first)).await;
    later.assert_serves(&version(2), None).await;
    later.order(PluginOrder::Unpin).await;
    later.assert_serves(&broken(9), Some(&version(2))).await;
}

#[tokio::test]
async fn what_an_operator_went_back_from_is_no_fallback() {
    let node = Node::start().await;
    node.push(&version(1)).await;
    node.push(&version(2)).await;
    node.run_jobs(100).await;
    node.order(PluginOrder::Rollback { to: None }).await;
    node.push(&version(3)).await;
    node.assert_serves(&version(1), None).await;
    node.order(PluginOrder::Unpin).await;
    node.assert_serves(&version(3), Some(&version(1))).await;
    Node::with(ACCEPTS, Some(&node)).await.assert_serves(&version(3), Some(&version(1))).await;
}

#[tokio::test]
async fn no_code_comes_from_the_store_without_accept_pushed() {
    let mut node = Node::start().await;
    node.drop_in(&version(1)).await;
    node.push(&version(2)).await;
    node.config.loader.accept_pushed = false;
    node.restart().await;
    node.push(&version(3)).await;
    node.assert_serves(&version(1), None).await;
    node.pin(&version(3)).await;
    node.assert_serves(&version(1), None).await;
    assert!(node.scan().await.unwrap().error.unwrap().contains("no copy"));
}

#[tokio::test]
async fn a_damaged_copy_replaces_nothing() {
    let mut node = Node::start().await;
    node.push(&version(1)).await;
    let admin = Admin::from(node.shards.clone());
    admin.push_plugin(&name(), digest(&version(2)), Default::default(), version(3).into()).await.unwrap();
    fs::write(archived(&node, &format!("{}.wasm", digest(&version(1)))), version(4)).unwrap();
    fs::write(archived(&node, "history-1.json"), "{").unwrap();
    node.restart().await;
    node.assert_serves(&version(1), None).await;
    assert!(node.scan().await.unwrap().error.unwrap().contains("push it again"));
    node.push(&version(2)).await;
    node.assert_serves(&version(2), Some(&version(1))).await;
}

#[tokio::test]
async fn the_archive_keeps_to_its_bound_and_goes_with_its_plugin() {
    let mut node = Node::start().await;
    for number in 1..=12 {
        node.drop_in(&version(number)).await;
        node.run_jobs(1).await;
    }
    node.drop_in(b"junk").await;
    assert_eq!(fs::read_dir(archived(&node, "")).unwrap().count(), KEPT_VERSIONS + 1);
    fs::remove_file(node.root.path().join("plugins/p.wasm")).unwrap();
    node.restart().await;
    assert!(node.scan().await.is_none() && !archived(&node, "").exists());
}

#[tokio::test]
async fn new_settings_reach_later_jobs_or_change_nothing() {
    let node = Node::start().await;
    node.drop_in(&guest("probe-wasip1")).await;
    let granting = |value: &str, memory: &str| {
        let config: PluginConfig =
            toml::from_str(&format!("env = {{ KEY = {value:?} }}\nmemory = {memory:?}")).unwrap();
        node.registry.reconfigure([(name(), config)].into())
    };
    let key = async || node.run("env", r#""KEY""#).await.attempt.outcome;
    assert_eq!(key().await, succeeded("null"));
    let held = node.registry.find(&"p.env".parse().unwrap()).unwrap();
    granting("a", "64MiB").await.unwrap();
    assert_eq!(key().await, succeeded(r#""a""#));
    assert_eq!(held.run(&call("env", r#""KEY""#).into()).await.attempt.outcome, succeeded("null"));

    assert!(format!("{:#}", granting("b", "1KiB").await.unwrap_err()).contains("plugin.p.memory"));
    assert_eq!(key().await, succeeded(r#""a""#));
    node.registry.reconfigure([].into()).await.unwrap();
    assert_eq!(key().await, succeeded("null"));
}
