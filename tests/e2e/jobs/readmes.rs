//! Real input: the README of each crate in Cargo's cache goes through `markdown.render`.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use super::*;

/// Reads up to 600 READMEs. Building the tests has unpacked several hundred crates, and an old cache may hold many
/// more.
fn readmes() -> Vec<String> {
    let home = std::env::var_os("CARGO_HOME").map_or_else(|| dirs::home_dir().unwrap().join(".cargo"), PathBuf::from);
    let folders = |parent: PathBuf| fs::read_dir(parent).into_iter().flatten().map(|entry| entry.unwrap().path());
    let crates = folders(home.join("registry/src")).flat_map(folders);
    let readmes: Vec<_> = crates.filter_map(|dir| fs::read_to_string(dir.join("README.md")).ok()).take(600).collect();
    assert!(readmes.len() >= 200, "only {} READMEs are under {}", readmes.len(), home.display());
    readmes
}

fn every_result_equals_the_native_one_though_a_node_is_killed_midway(store: Store) {
    let (site, readmes) = (Site::new(store), readmes());
    site.configure(SHORT_LEASE);
    site.plugin("markdown", "markdown");
    let (victim, _survivor) = (site.node("victim"), site.node("survivor"));
    let mut sent = HashMap::new();
    // The jobs are quick, so it may take more than one round to catch the victim holding some.
    until("the victim is caught at work", || {
        victim.signal(Signal::CONT);
        let ids = site.enqueue_all(readmes.iter().map(|text| json!({"task": "markdown.render", "payload": text})));
        victim.signal(Signal::STOP);
        sent.extend(ids.into_iter().zip(&readmes));
        site.jobs(&["--state", "running"]).iter().any(|job| job["node"] == "victim")
    });
    victim.kill();
    for job in await_first_attempt_successes(&site, sent.len()) {
        assert_eq!(job["result"], markdown::to_html(sent[job["id"].as_str().unwrap()]));
    }
    println!("{} READMEs in {} jobs", readmes.len(), sent.len());
}

on_every_store!(every_result_equals_the_native_one_though_a_node_is_killed_midway);
