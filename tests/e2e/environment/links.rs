//! A node that is started in a symbolic link, which each deployment points at a new folder.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::harness::*;

/// Makes the folder of a release, and points the link `current` at it.
fn deploy(site: &Site, release: &str, plugin: &str, settings: &str) {
    for folder in ["plugins", "templates"] {
        fs::create_dir_all(site.path(release).join(folder)).unwrap();
    }
    fs::copy(guest("reach"), site.path(&format!("{release}/plugins/reach.wasm"))).unwrap();
    fs::copy(guest("math"), site.path(&format!("{release}/plugins/{plugin}.wasm"))).unwrap();
    site.write(&format!("{release}/templates/name"), release);
    let grant = "[plugin.reach]\ndirs = [{ host = 'templates', guest = '/templates' }]";
    site.write(&format!("{release}/thallo.toml"), format!("store.url = 'sqlite:../thallo.db'\n{settings}\n{grant}"));
    symlink(release, site.path("next")).unwrap();
    fs::rename(site.path("next"), site.path("current")).unwrap();
}

fn result(site: &Site, task: &str, payload: Value) -> Value {
    site.await_state(&site.enqueue(json!({"task": task, "payload": payload})), "succeeded")["result"].take()
}

#[test]
fn a_reload_follows_the_link_that_the_node_was_started_in() {
    let site = Site::new(Store::Sqlite);
    deploy(&site, "one", "first", "");
    let mut run = site.command(&["run"]);
    let mut node = Process::start(run.current_dir(site.path("current")).env("PWD", site.path("current")));
    node.await_log(" ready ");
    let template = || result(&site, "reach.files", json!([["read", "/templates/name"]]));
    assert_eq!(template(), json!(["one"]));

    deploy(&site, "broken", "second", "mistake = 1");
    node.signal(Signal::HUP);
    node.await_log("the configuration stays as it was");
    assert_eq!(result(&site, "first.add", json!({"a": 1, "b": 1})), 2);

    deploy(&site, "two", "second", "partition.default.concurrency = 3");
    node.signal(Signal::HUP);
    node.await_log("the configuration is reloaded");
    assert_eq!(template(), json!(["two"]));
    assert_eq!(result(&site, "second.add", json!({"a": 1, "b": 2})), 3);
    until("it obeys the new file", || site.status()["nodes"][0]["pools"][0]["concurrency"] == 3);
    assert!(!node.log().contains("only a restart"), "{}", node.log());
}

#[test]
fn a_store_that_stays_behind_in_an_old_release_is_protected_and_takes_no_job_once_deleted() {
    let site = Site::new(Store::Sqlite);
    let release = |name: &str, settings: &str| {
        deploy(&site, name, "math", "");
        site.write(&format!("{name}/thallo.toml"), format!("loader.state_dir = {:?}\n{settings}", site.path("state")));
    };
    release("one", "");
    let mut run = site.command(&["run", "--listen", "127.0.0.1:0"]);
    let mut node = Process::start(run.current_dir(site.path("current")).env("PWD", site.path("current")));
    let api = Api::of(&mut node);

    release("greedy", "[plugin.reach]\ndirs = [{ host = '../one', guest = '/old', write = true }]");
    node.signal(Signal::HUP);
    node.await_log("holds the store");

    release("two", "");
    node.signal(Signal::HUP);
    node.await_log("only a restart applies `store.url`");
    api.post("/v1/jobs", json!({"task": "math.add"})).json(202);
    fs::remove_dir_all(site.path("one")).unwrap();
    let refusal = api.post("/v1/jobs", json!({"task": "math.add"})).json(503);
    assert!(refusal.to_string().contains("was deleted or moved"), "{refusal}");
}
