//! The dashboard in headless Chromium, against a live node. The steps are in the scripts beside this file.

use std::process::Command;

use serde_json::json;

use crate::harness::*;

/// Runs a script, whose arguments are the node's address, the site's folder and the folder of built guests.
#[track_caller]
fn browse(script: &str, site: &Site, api: &Api) {
    let mut node = Command::new("node");
    node.arg(root().join("tests/e2e/dashboard").join(script)).arg(format!("http://{}", api.address));
    let ran = Process::start(node.arg(site.path("")).arg(root().join("target/guests"))).finish();
    assert_eq!(ran.code, Some(0), "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn an_operator_finds_what_is_wrong_and_mends_it() {
    let site = Site::new(Store::Sqlite);
    site.configure(
        "[loader]\nauto_rollback = false\n[partition.default]\non_dead = \"halt\"\n\
         [schedule.nightly]\ncron = \"30 2 * * *\"\njob = { task = \"probe\" }",
    );
    site.plugin("probe", "probe-wasip2");
    site.plugin("effects", "effects");
    let (_node, api) = site.serve("a");
    browse("incident.mjs", &site, &api);
}

#[test]
fn it_asks_for_the_token_and_says_when_the_node_is_gone() {
    let site = Site::new(Store::Sqlite);
    site.configure("[http]\ntoken = \"hunter2\"");
    let (node, api) = site.serve("a");
    browse("access.mjs", &site, &api);
    assert_eq!(node.finish().code, Some(0));
    assert_eq!(site.status()["nodes"], json!([]));
}

#[test]
fn a_bulk_action_changes_only_the_jobs_that_its_question_counted() {
    let site = Site::new(Store::Sqlite);
    let (_node, api) = site.serve("a");
    browse("bulk.mjs", &site, &api);
}
